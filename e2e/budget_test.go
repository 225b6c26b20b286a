package e2e_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/flow"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
)

const operatorBudget = `plugins: {oom: {default: retries=3, overrides: [{task: "billing.*", default: retries=0}]}}`

// Flyte gives all attempts together twice the timeout, which four long runs exceed. One leaves a busy host time to
// spare.
const (
	longRun         = 7 * time.Second
	fourRunsTimeout = 13 * time.Second
)

// runsFor is a Script that runs the pod for a while before it ends.
func (s site) runsFor(t *testing.T, duration time.Duration, then kubelet.Script) kubelet.Script {
	return func(pod *v1.Pod) *v1.PodStatus {
		started := kubelet.Running(pod)
		_ = s.Node.SetStatus(t.Context(), pod, started)
		time.Sleep(duration)
		ended := then(pod)
		ended.ContainerStatuses[0].State.Terminated.StartedAt = *started.StartTime
		return ended
	}
}

func TestTheOperatorsBudgetRescuesUneditedTasks(t *testing.T) {
	t.Parallel()
	s := newSite(t, operatorBudget)
	plain, grown := flow.Task{}, []string{"100Mi", "200Mi", "400Mi"}
	flaky := s.raises("ValueError: try again", core.ContainerError_RECOVERABLE)

	for kind, workflow := range map[string]flow.Workflow{
		"a node": plain.Workflow(), "a subworkflow": flow.Sequence(plain.Workflow().Step()),
		"a conditional": flow.Sequence(flow.If(plain.Step())), "a map": shapes["element"](plain),
	} {
		t.Run("in "+kind, func(t *testing.T) {
			e := s.launch(t, cluster.Run{
				Workflow: workflow, Script: inTurn(kubelet.OOMKilled, s.raises("MemoryError", core.ContainerError_NON_RECOVERABLE),
					kubelet.Succeeded),
			})
			assert.Equal(t, grown, e.succeeds().sizes())

			e = s.launch(t, cluster.Run{Workflow: workflow, Script: inTurn(kubelet.OOMKilled, flaky, kubelet.Succeeded)})
			assert.Contains(t, e.fails().GetMessage(), "try again")
			assert.Equal(t, grown[:2], e.sizes(), "another error after an OOM is not retried")
		})
	}
	t.Run("as a dynamic parent and as its child", func(t *testing.T) {
		child := flow.Task{Name: "child"}.Workflow()
		parent := inTurn(kubelet.OOMKilled, func(pod *v1.Pod) *v1.PodStatus {
			s.writeOutput(pod, "futures.pb",
				&core.DynamicJobSpec{Nodes: child.Template.GetNodes(), Tasks: child.Tasks, MinSuccesses: 1})
			return kubelet.Succeeded(pod)
		})
		e := s.launch(t, cluster.Run{
			Workflow: plain.Workflow(),
			Script:   byNode(map[string]kubelet.Script{"n0": parent, "n0-1-n0": kubelet.Needs("400Mi")}),
		})
		assert.Equal(t, map[string][]string{"n0": grown[:2], "n0-1-n0": grown}, e.succeeds().sizesByNode())
	})
	t.Run("beside a node's own retries", func(t *testing.T) {
		step := flow.Task{Retries: 5}.Step()
		step.Node.Metadata.Retries = &core.RetryStrategy{Retries: 1}
		e := s.launch(t, cluster.Run{
			Workflow: flow.Sequence(step), Script: inTurn(kubelet.OOMKilled, flaky, kubelet.OOMKilled, flaky, kubelet.Succeeded),
		})
		e.fails()
		assert.Equal(t, []string{"100Mi", "200Mi", "200Mi", "400Mi"}, e.sizes())

		e = s.launch(t, cluster.Run{Workflow: flow.Sequence(step), Script: kubelet.OOMKilled})
		assert.Contains(t, e.fails().GetMessage(), "no retries are left")
		assert.Len(t, e.pods(), 1+3+1)
	})
	t.Run("but not those that the operator names", func(t *testing.T) {
		e := s.launch(t, cluster.Run{Workflow: flow.Task{Name: "billing.charge"}.Workflow(), Script: kubelet.OOMKilled})
		e.fails()
		assert.Len(t, e.pods(), 1)
	})
	t.Run("with time of its own", func(t *testing.T) {
		e := s.launch(t, cluster.Run{
			Workflow: flow.Task{Timeout: fourRunsTimeout}.Workflow(), Script: s.runsFor(t, longRun, kubelet.Needs("800Mi")),
		})
		assert.Len(t, e.succeeds().pods(), 4)
	})
	t.Run("and a grown attempt still times out", func(t *testing.T) {
		e := s.launch(t, cluster.Run{
			Workflow: flow.Task{Timeout: 8 * time.Second}.Workflow(), Script: inTurn(kubelet.OOMKilled, kubelet.Running),
		})
		assert.Equal(t, "RetriesExhausted|TimeoutExpired", e.fails().GetCode())
		assert.Equal(t, grown[:2], e.sizes())
	})
}

func TestTheBudgetIsExactThroughRestarts(t *testing.T) {
	t.Parallel()
	s := newSite(t, operatorBudget)
	var runs []execution
	for _, workflow := range shapes {
		runs = append(runs, s.launch(t, cluster.Run{Workflow: workflow(flow.Task{}), Script: func(pod *v1.Pod) *v1.PodStatus {
			time.Sleep(700 * time.Millisecond)
			return kubelet.OOMKilled(pod)
		}}))
	}
	// The kills fall at another point of each attempt.
	for i := 0; s.Admin.End(runs[0].name) == nil || s.Admin.End(runs[1].name) == nil; i++ {
		time.Sleep(time.Duration(300+170*i) * time.Millisecond)
		s.restart(t, operatorBudget)
	}
	for _, e := range runs {
		assert.Contains(t, e.fails().GetMessage(), "no retries are left")
		assert.Equal(t, []string{"100Mi", "200Mi", "400Mi", "800Mi"}, slices.Compact(e.sizes()))
	}
}

func TestStockFinishesARunOnTheBudgetAfterARollBack(t *testing.T) {
	t.Parallel()
	s := newSite(t, operatorBudget)
	var runs []execution
	for _, workflow := range shapes {
		e := s.launch(t, cluster.Run{
			Workflow: workflow(flow.Task{Timeout: time.Hour}),
			Script:   inTurn(kubelet.OOMKilled, kubelet.OOMKilled, kubelet.Running),
		})
		e.pod(2)
		runs = append(runs, e)
	}
	s.restart(t, stockOnly)
	for _, e := range runs {
		e.report(e.pod(2), kubelet.Succeeded)
		assert.Equal(t, []string{"100Mi", "200Mi", "400Mi"}, e.succeeds().sizes())
	}
}

func TestAnElementNeverOverflowsItsCounter(t *testing.T) {
	t.Parallel()
	for config, wantPods := range map[string]map[uint32]int{
		"{}": {0: 14, 3: 17, 4: 18},
		"propeller: {node-config: {ignore-retry-cause: true}}": {0: 1, 3: 8},
	} {
		s := newSite(t, config)
		for retries, want := range wantPods {
			// It spends all its system retries too.
			e := s.launch(t, cluster.Run{
				Workflow: shapes["element"](flow.Task{Retries: retries, Policy: "retries=10,factor=1.1"}),
				Script:   inTurn(kubelet.Preempted, kubelet.Preempted, kubelet.Preempted, kubelet.OOMKilled),
			})
			assert.Contains(t, e.fails().GetMessage(), "currentAttempt done")
			assert.Len(t, e.pods(), want, "retries=%d with %s", retries, config)
			isNarrow := strings.Contains(e.comparable(e.Admin.TaskEvents(e.name)), "of the policy's retries=10 can be used")
			assert.Equal(t, config != "{}", isNarrow)
		}
		assert.NotContains(t, s.Propeller.Log(), "is too big")
	}
}

func TestAMapIsWideInsideOtherNodes(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	inner := shapes["element"](flow.Task{Name: "inner", Policy: "retries=10,factor=1.1"})
	dynamic := func(pod *v1.Pod) *v1.PodStatus {
		if limit(pod.Spec.Containers[0]) != "50Mi" {
			return kubelet.OOMKilled(pod)
		}
		spec := &core.DynamicJobSpec{Nodes: inner.Template.GetNodes(), Tasks: inner.Tasks, MinSuccesses: 1}
		s.writeOutput(pod, "futures.pb", spec)
		return kubelet.Succeeded(pod)
	}
	inSubworkflow := s.launch(t, cluster.Run{Workflow: flow.Sequence(inner.Step()), Script: kubelet.OOMKilled})
	inDynamic := s.launch(t, cluster.Run{Workflow: flow.Task{Name: "outer", Memory: "50Mi"}.Workflow(), Script: dynamic})
	inSubworkflow.fails()
	assert.Len(t, inSubworkflow.pods(), 11)
	inDynamic.fails()
	assert.Len(t, inDynamic.pods(), 1+11)
}
