package e2e_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/flow"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
	"github.com/flyte-oom/flyte-oom/idl"
)

func TestAFlytekitTaskStartsAtTheSizeForItsFile(t *testing.T) {
	t.Parallel()
	workflow := packageExamples(t, "scaling")["scaling.scaled"]
	s := idleSite(t, pythonEnv(t)...)
	s.restart(t)
	// flytekit opens a file:// input as a relative path, scheme and all.
	require.NoError(t, os.Symlink(".", s.Path("file:")))
	run := func(megabytes int) execution {
		uri := fmt.Sprint("file://flyte/reads", megabytes)
		require.NoError(t, os.WriteFile(s.Path(uri), make([]byte, megabytes*1e6), 0o600))
		reads := &core.Literal{Value: &core.Literal_Scalar{Scalar: &core.Scalar{Value: &core.Scalar_Blob{
			Blob: &core.Blob{Uri: uri, Metadata: &core.BlobMetadata{Type: &core.BlobType{}}},
		}}}}
		e := s.launch(t, cluster.Run{
			Workflow: workflow, Inputs: &core.LiteralMap{Literals: map[string]*core.Literal{"reads": reads}},
		})
		assert.Equal(t, map[string]any{"o0": int64(megabytes * 1e6)}, e.outputs())
		t.Logf("%d MB ran at %v", megabytes, e.sizes())
		return e
	}
	var largest int64
	for _, megabytes := range []int{1, 4, 2, 3} {
		largest = idl.MemoryBytes(run(megabytes).sizes()[0])
	}
	assert.Less(t, largest, 400*idl.Mi)

	e := run(40)
	require.Len(t, e.sizes(), 1)
	assert.Regexp(t, `Starting with \d+Mi, learnt from 4 runs, for 40 MB of reads`, e.reasons())
	assert.Equal(t, "40 MB of reads", s.awaitPeaks(t, 5).Grounds)
}

func TestScalesWithSaysWhenItHasNoSize(t *testing.T) {
	t.Parallel()
	task := flow.Task{Policy: "retries=1,learn=fit,scales-with=reads"}
	e := newSite(t).launch(t, cluster.Run{Workflow: task.Workflow(), Script: kubelet.Succeeded}).succeeds()
	assert.Contains(t, e.reasons(),
		"with no less than it declares, since the size of reads is unknown: the task has no input reads")
}
