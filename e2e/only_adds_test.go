package e2e_test

import (
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/flow"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine/learn"
)

func TestWhateverCannotGrowIsFlytes(t *testing.T) {
	t.Parallel()
	for shape, workflow := range shapes {
		s := newSite(t, "plugins: {oom: {default: retries=3, unschedulable-timeout: 2s}}")
		lucky := inTurn(kubelet.OOMKilled, kubelet.OOMKilled, kubelet.OOMKilled, kubelet.Succeeded)
		e := s.launch(t, cluster.Run{Workflow: workflow(flow.Task{Retries: 2}), PlatformLimit: "200Mi", Script: lucky})
		assert.Equal(t, []string{"100Mi", "200Mi", "200Mi", "200Mi"}, e.succeeds().sizes(), shape)
		assert.Regexp(t, `stops_total\{ceiling="platform".*"memory"\} 1\n`, s.metrics(t), shape)

		e = s.launch(t, cluster.Run{Workflow: workflow(flow.Task{Retries: 2}), Script: nodesOf("150Mi", kubelet.OOMKilled)})
		assert.Contains(t, e.fails().GetMessage(), "the cluster did not run 200Mi, so it grows no further. To go further, "+
			"ask an operator to add larger nodes", shape)
		assert.Equal(t, []string{"100Mi", "200Mi", "100Mi", "100Mi"}, e.sizes(), shape)
		assert.Regexp(t, `stops_total\{ceiling="unschedulable".*"memory"\} 1\n`, s.metrics(t), shape)

		// The kubelet only samples a pod's disk, so it can miss a brief overshoot in the next attempt.
		e = s.launch(t, cluster.Run{
			Workflow:     workflow(flow.Task{Disk: "10Gi"}),
			PlatformDisk: "10Gi",
			Script:       inTurn(kubelet.OutOfDisk, kubelet.Succeeded),
		})
		assert.Equal(t, []string{"100Mi+10Gi", "100Mi+10Gi"}, e.succeeds().disks(), shape)
	}
}

// Growth from the learnt 4Gi would go on to 8Gi, which no node holds.
func TestAnEvictionAtALearntSizeReachesWhatLearnOffDoes(t *testing.T) {
	t.Parallel()
	s := newSite(t, "plugins: {oom: {unschedulable-timeout: 5s}}")
	s.writeHistory(
		t,
		"task",
		2<<30,
		learn.Observation{
			Outcome: learn.Succeeded,
			Size:    4 << 30,
			Peak:    sizing.Peak{Bytes: 2 << 30, Source: sizing.Reported},
		},
	)
	task := flow.Task{Memory: "2Gi", Request: "1Gi", Retries: 4, Policy: "factor=4,learn=raise"}
	s.launch(t, cluster.Run{
		Workflow: task.Workflow(), Script: nodesOf("6Gi", inTurn(kubelet.Evicted("1843Mi"), kubelet.Needs("2400Mi"))),
	}).succeeds()
}

// evictedCleanly is a pod that traps SIGTERM. The kubelet then gives it no reason, and only the condition tells.
func evictedCleanly(pod *v1.Pod) *v1.PodStatus {
	status := kubelet.Succeeded(pod)
	status.Conditions = kubelet.Evicted("300Mi")(pod).Conditions
	return status
}

func TestAnEvictedPodThatExitsWithZero(t *testing.T) {
	t.Parallel()
	s := newSite(t, shipped)
	withOutput := flow.Task{Edit: func(template *core.TaskTemplate) {
		template.Interface.Outputs.Variables = map[string]*core.Variable{
			"o0": {Type: &core.LiteralType{Type: &core.LiteralType_Simple{Simple: core.SimpleType_INTEGER}}},
		}
	}}
	writes := func(then kubelet.Script) kubelet.Script {
		return func(pod *v1.Pod) *v1.PodStatus {
			s.writeOutput(pod, "outputs.pb", literals(map[string]any{"o0": 1}))
			return then(pod)
		}
	}
	run := func(task flow.Task, script kubelet.Script) execution {
		return s.launch(t, cluster.Run{Workflow: task.Workflow(), Script: script}).succeeds()
	}
	assert.Equal(t, []string{"100Mi", "300Mi"}, run(withOutput, inTurn(evictedCleanly, writes(kubelet.Succeeded))).sizes(),
		"with no outputs, it grows")
	assert.Equal(t, []string{"100Mi"}, run(withOutput, writes(evictedCleanly)).sizes(), "a stock success stays one")

	learning := flow.Task{Name: "learning", Memory: "2Gi", Policy: "learn=fit"}
	for range 3 {
		e := run(learning, func(pod *v1.Pod) *v1.PodStatus {
			status := peaksAt(100)(pod)
			status.Conditions = evictedCleanly(pod).Conditions
			return status
		})
		assert.Equal(t, []string{"2Gi"}, e.sizes(), "a run that was cut short teaches nothing")
	}
}
