package e2e_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/flow"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine/learn"
)

// Flyte hands an attempt the checkpoint folder of the attempt just before it. A guess that was taken back never
// ran, so its folder is empty.
//
// The task needs more than one timeout in all: it finishes only if it resumes from its checkpoint.
func TestAWithdrawnGuessKeepsTheCheckpoint(t *testing.T) {
	t.Parallel()
	s := newSite(t, bothPlugins, "plugins: {oom: {default: retries=3, unschedulable-timeout: 1s}}")
	for name, shape := range shapes {
		for _, plugin := range []string{"container", "oom-pod"} {
			t.Run(name+"/"+plugin, func(t *testing.T) {
				script := nodesOf("200Mi", func(pod *v1.Pod) *v1.PodStatus {
					if attemptOf(pod) == 0 {
						dir := s.Path(argument(pod, checkpoint))
						_ = os.MkdirAll(dir, 0o700)
						_ = os.WriteFile(filepath.Join(dir, "epoch"), []byte("80"), 0o600)
						return evicted(pod)
					}
					if _, err := os.Stat(filepath.Join(s.Path(argument(pod, previousCheckpoint)), "epoch")); err == nil {
						return kubelet.Succeeded(pod)
					}
					return kubelet.Running(pod) // From scratch, it outruns its timeout.
				})
				task := flow.Task{Memory: "1Gi", Request: "100Mi", Timeout: 15 * time.Second}
				e := s.launch(t, cluster.Run{Workflow: shape(task), Plugin: plugin, Script: script})
				end := e.end()
				assert.Equal(t, core.WorkflowExecution_SUCCEEDED.String(), end.GetPhase().String(), "%.200s",
					end.GetError().GetMessage())
			})
		}
	}
}

// writesCheckpoint comes before a script.
func (s site) writesCheckpoint(then kubelet.Script) kubelet.Script {
	return func(pod *v1.Pod) *v1.PodStatus {
		dir := s.Path(argument(pod, checkpoint))
		_ = os.MkdirAll(dir, 0o700)
		_ = os.WriteFile(filepath.Join(dir, "epoch"), []byte("80"), 0o600)
		return then(pod)
	}
}

func TestARetryGetsTheNewestCheckpointThatWasWritten(t *testing.T) {
	inEachShape(t, "{}", func(t *testing.T, s site, _ trial, shape func(flow.Task) flow.Workflow) {
		script := inTurn(kubelet.OOMKilled, s.writesCheckpoint(kubelet.OOMKilled), kubelet.OOMKilled, kubelet.Succeeded)
		e := s.launch(t, cluster.Run{Workflow: shape(flow.Task{Policy: "retries=3"}), Script: script}).succeeds()
		none, written := argument(e.pod(0), previousCheckpoint), argument(e.pod(1), checkpoint)
		assert.Contains(t, written, "checkpoints")
		for attempt, want := range []string{none, none, written, written} {
			assert.Equal(t, want, argument(e.pod(attempt), previousCheckpoint), attempt)
		}
	})
}

func TestAFlytekitTaskThatReadsItsCheckpointSurvives(t *testing.T) {
	t.Parallel()
	workflow := packageExamples(t, "resuming")["resuming.trained"]
	s := idleSite(t, pythonEnv(t)...)
	s.restart(t)
	run := func(t *testing.T, policyText string, loading, training int) (any, []string) {
		inputs := literals(map[string]any{"loading_mebibytes": loading, "training_mebibytes": training})
		e := s.launch(t, cluster.Run{Workflow: workflow, Inputs: inputs, Annotations: policy(policyText)})
		return e.outputs(), e.sizes()
	}
	t.Run("an OOM before its first checkpoint and one after", func(t *testing.T) {
		resumedAt, sizes := run(t, "", 300, 600)
		assert.Equal(t, []string{"300Mi", "600Mi", "1200Mi"}, sizes)
		assert.Equal(t, map[string]any{"o0": int64(1)}, resumedAt)
	})
	t.Run("a failed start below the declared size", func(t *testing.T) {
		s.writeHistory(
			t,
			"resuming.train",
			300*idl.Mi,
			slices.Repeat(
				[]learn.Observation{
					{Outcome: learn.Succeeded, Size: 300 * idl.Mi, Peak: sizing.Peak{Bytes: 20 * idl.Mi, Source: sizing.Reported}},
				},
				9,
			)...)
		resumedAt, sizes := run(t, "learn=fit", 130, 1)
		require.Len(t, sizes, 2)
		assert.Equal(t, "300Mi", sizes[1])
		assert.Equal(t, map[string]any{"o0": int64(0)}, resumedAt)
	})
}
