package dask

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
)

func TestAnErrorFromAWorkerBlamesTheWorkers(t *testing.T) {
	content, err := os.ReadFile("testdata/killed-worker.txt")
	require.NoError(t, err)
	group, evidence := daskJob{}.Testify(nil, string(content))
	assert.Equal(t, []any{worker, diagnose.LostWorker}, []any{group, evidence})

	raised := strings.ReplaceAll(string(content), "KilledWorker", "MemoryError")
	_, evidence = daskJob{}.Testify(nil, raised)
	assert.Empty(t, evidence)
	assert.Equal(t, worker, daskJob{}.Blame(raised, nil))
	assert.Equal(t, runner, daskJob{}.Blame("Message:\n\n    MemoryError", nil))
}
