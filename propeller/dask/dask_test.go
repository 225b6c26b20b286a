package dask

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
)

func TestAnErrorFromAWorkerBlamesTheWorkers(t *testing.T) {
	sample := func(name string) string {
		content, err := os.ReadFile("testdata/" + name + ".txt")
		require.NoError(t, err)
		return string(content)
	}
	group, evidence := daskJob{}.Testify(nil, sample("killed-worker"))
	assert.Equal(t, []any{worker, diagnose.LostWorker}, []any{group, evidence})

	for name, want := range map[string]string{
		"worker-memory-error": worker, "worker-memory-error-gather": worker, "worker-memory-error-compute": worker,
		"runner-memory-error": runner,
		// A compute on the runner's own threads leaves the same frames as one on the workers.
		"runner-memory-error-compute": worker,
	} {
		_, evidence = daskJob{}.Testify(nil, sample(name))
		assert.Empty(t, evidence, name)
		assert.Equal(t, want, daskJob{}.Blame(sample(name), nil), name)
	}
}
