package e2e_test

import (
	"testing"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/flow"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
)

func TestExceptionsAndOnlyOOM(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	memoryError := s.raises("MemoryError", core.ContainerError_NON_RECOVERABLE)

	t.Run("an exception in the set grows", func(t *testing.T) {
		e := s.launch(t, cluster.Run{
			Workflow: flow.Task{Retries: 3, Policy: "exceptions=TooBig"}.Workflow(),
			Script:   inTurn(memoryError, s.raises("app.TooBig: no", core.ContainerError_NON_RECOVERABLE), kubelet.Succeeded),
		}).succeeds()
		assert.Equal(t, []string{"100Mi", "200Mi", "400Mi"}, e.sizes())
		assert.Equal(t, "app.TooBig at 200Mi; retrying with 400Mi", reportIn(e.events(core.TaskExecution_FAILED)[1]).Reason)
	})
	t.Run("also with FLYTE_FAIL_ON_ERROR", func(t *testing.T) {
		task := flow.Task{Retries: 3, Policy: "factor=2", Edit: func(template *core.TaskTemplate) {
			template.GetContainer().Env = []*core.KeyValuePair{{Key: "FLYTE_FAIL_ON_ERROR", Value: "true"}}
		}}
		exits1 := func(pod *v1.Pod) *v1.PodStatus {
			memoryError(pod)
			return kubelet.Crashed(pod)
		}
		assert.Equal(t, []string{"100Mi", "200Mi"},
			s.launch(t, cluster.Run{Workflow: task.Workflow(), Script: inTurn(exits1, kubelet.Succeeded)}).succeeds().sizes())
	})
	for name, failure := range map[string]kubelet.Script{
		"exit 1": kubelet.Crashed, "a recoverable error": s.raises("ValueError: no", core.ContainerError_RECOVERABLE),
	} {
		t.Run("only-oom does not retry "+name, func(t *testing.T) {
			e := s.launch(t, cluster.Run{
				Workflow: flow.Task{Retries: 3, Policy: "only-oom=true"}.Workflow(), Script: inTurn(kubelet.OOMKilled, failure),
			})
			assert.Contains(t, e.fails().GetMessage(), "only-oom=true")
			assert.Equal(t, []string{"100Mi", "200Mi"}, e.sizes())
		})
	}
}

func TestDelayDoublesAndWakesTheWorkflow(t *testing.T) {
	t.Parallel()
	// With no periodic pass, only the plugin's own alarm can end the wait.
	s := newSite(t, "propeller: {workflow-reeval-duration: 1h, downstream-eval-duration: 1h}")
	task := flow.Task{Retries: 3, Policy: "delay=1s,max-delay=3s"}
	plain := s.launch(t, cluster.Run{Workflow: task.Workflow(), Script: kubelet.Needs("800Mi")})
	element := s.launch(t, cluster.Run{Workflow: flow.Sequence(flow.Map(task, 1)), Script: kubelet.Needs("800Mi")})
	for _, e := range []execution{plain, element} {
		pods := e.succeeds().pods()
		assert.Equal(t, []string{"100Mi", "200Mi", "400Mi", "800Mi"}, e.sizes())
		for i, wait := range []time.Duration{time.Second, 2 * time.Second, 3 * time.Second} {
			assert.GreaterOrEqual(t, pods[i+1].Seen.Sub(pods[i].Reported), wait)
		}
	}
	assert.Contains(t, plain.reasons(), "Waiting 3s before the retry after an OOM")
}

func TestOperatorsCanRescueTasksWithNoRetries(t *testing.T) {
	t.Parallel()
	s := newSite(t, "propeller: {node-config: {default-max-attempts: 3, ignore-retry-cause: true}}")
	e := s.launch(t, cluster.Run{
		Workflow: flow.Task{Policy: "factor=2"}.Workflow(),
		Script:   inTurn(kubelet.OOMKilled, kubelet.Preempted, kubelet.OOMKilled),
	})
	assert.Contains(t, e.fails().GetMessage(), "no retries are left")
	assert.Equal(t, []string{"100Mi", "200Mi", "200Mi"}, e.sizes())
}
