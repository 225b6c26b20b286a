package e2e_test

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/flow"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine/learn"
)

var mapSize = flag.Int("map-size", 30, "the elements of the map whose requests are lowered")

func request(pod *v1.Pod) string { return pod.Spec.Containers[0].Resources.Requests.Memory().String() }

// requests has "request/limit" of each pod as it was created.
func (e execution) requests() (all []string) {
	for _, pod := range e.pods() {
		all = append(all, request(pod.Pod)+"/"+limit(pod.Spec.Containers[0]))
	}
	return all
}

func (e execution) podsNow() []v1.Pod {
	list, err := e.Kube.CoreV1().Pods(e.Namespace).List(e.t.Context(),
		metav1.ListOptions{LabelSelector: "execution-id=" + e.name})
	require.NoError(e.t, err)
	return list.Items
}

func (s site) knows(t *testing.T, task flow.Task, peak int64) flow.Task {
	declared := idl.MemoryBytes(task.Memory)
	s.writeHistory(
		t,
		task.Name,
		declared,
		slices.Repeat(
			[]learn.Observation{
				{Outcome: learn.Succeeded, Size: declared, Peak: sizing.Peak{Bytes: peak * idl.Mi, Source: sizing.Reported}},
			},
			learn.MaxObservations,
		)...)
	return task
}

func TestALoweredRequestLosesNoRun(t *testing.T) {
	inEachShape(t, "{}", func(t *testing.T, s site, _ trial, shape func(flow.Task) flow.Workflow) {
		launch := func(name, policy string, script kubelet.Script, edit func(*core.TaskTemplate)) execution {
			task := s.knows(t, flow.Task{Name: name, Memory: "2Gi", Policy: "learn=request," + policy, Edit: edit}, 200)
			return s.launch(t, cluster.Run{Workflow: shape(task), Script: script})
		}
		const lowered, declared = "216Mi/2Gi", "2Gi/2Gi"

		e := launch("evicted", "retries=1",
			inTurn(evicted, kubelet.Preempted, kubelet.Preempted, kubelet.Preempted, kubelet.OOMKilled, kubelet.Succeeded), nil)
		assert.Equal(t, []string{lowered, declared, declared, declared, declared, "4Gi/4Gi"}, e.succeeds().requests(),
			"it keeps all its retries")

		e = launch("killed", "retries=1,limit=2Gi", inTurn(kubelet.OOMKilled, kubelet.Succeeded), nil)
		assert.Equal(t, []string{lowered, declared}, e.succeeds().requests(), "the node's kill looks like one at the limit")

		e = launch("bug", "retries=1", s.raises("ValueError: no", core.ContainerError_RECOVERABLE), nil)
		e.fails()
		assert.Equal(t, []string{lowered}, e.requests())

		assert.Equal(t, []string{declared}, launch("once", "retries=0", kubelet.Succeeded, nil).succeeds().requests())
		e = launch("gpu", "retries=1", kubelet.Succeeded, func(template *core.TaskTemplate) {
			resources := template.GetContainer().GetResources()
			resources.Limits = append(resources.Limits, &core.Resources_ResourceEntry{Name: core.Resources_GPU, Value: "1"})
		})
		assert.Equal(t, []string{declared}, e.succeeds().requests())

		ratio := v1.LimitRangeItem{
			Type: v1.LimitTypeContainer, MaxLimitRequestRatio: v1.ResourceList{v1.ResourceMemory: resource.MustParse("2.5")},
		}
		_, err := s.Kube.CoreV1().LimitRanges(s.Namespace).Create(t.Context(),
			&v1.LimitRange{
				ObjectMeta: metav1.ObjectMeta{Name: "ratio"}, Spec: v1.LimitRangeSpec{Limits: []v1.LimitRangeItem{ratio}},
			}, metav1.CreateOptions{})
		require.NoError(t, err)
		s.restart(t)
		assert.Equal(t, []string{"820Mi/2Gi"}, launch("ratio", "retries=1", kubelet.Succeeded, nil).succeeds().requests())

		s.restart(t, "plugins: {oom: {mode: observe}}")
		e = launch("observed", "retries=1", kubelet.Succeeded, nil).succeeds()
		assert.Equal(t, []string{declared}, e.requests())
	})
}

func TestEventsTellOfALearntRequest(t *testing.T) {
	t.Parallel()
	s := newSite(t, "plugins: {oom: {overrides: [{task: observed, mode: observe}]}}")
	const told = "Starting with a request of 216Mi and a limit of 2Gi, learnt from 100 runs, for a typical peak of 200Mi"
	for name, want := range map[string]string{"enforced": told, "observed": "If enforced: " + told} {
		task := s.knows(t, flow.Task{Name: name, Memory: "2Gi", Policy: "learn=request,retries=1"}, 200)
		assert.Contains(t, s.launch(t,
			cluster.Run{Workflow: task.Workflow(), Script: kubelet.Succeeded}).succeeds().reasons(), want)
	}
}

func TestSiblingsAreLoweredInPlace(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	task := flow.Task{Memory: "4Gi", Policy: "learn=request,retries=1"}
	wide := flow.Map(task, *mapSize)
	wide.Node.GetArrayNode().ParallelismOption = &core.ArrayNode_Parallelism{Parallelism: uint32(*mapSize)}
	e := s.launch(t, cluster.Run{Workflow: flow.Sequence(wide), Script: inTurn(kubelet.Pending, kubelet.Running)})
	elsewhere := s.launch(t, cluster.Run{Workflow: task.Workflow(), Script: kubelet.Running})
	e.pod(*mapSize - 1)
	elsewhere.pod(0)
	s.await(t, "the pods to run", func() bool {
		return len(slices.DeleteFunc(e.podsNow(), func(pod v1.Pod) bool { return pod.Status.Phase == v1.PodRunning })) == 1
	})
	assert.Equal(t, []string{"4095Mi/4Gi"}, slices.Compact(e.requests()))

	left := e.pods()
	succeed := func(count int) {
		for _, pod := range left[len(left)-count:] {
			e.report(pod.Pod, peaksAt(100))
		}
		left = left[:len(left)-count]
	}
	awaitRequests := func(most string) {
		s.await(t, "requests of at most "+most, func() bool {
			time.Sleep(time.Duration(*mapSize) * time.Millisecond)
			return !slices.ContainsFunc(append(e.podsNow(), elsewhere.podsNow()...), func(pod v1.Pod) bool {
				return pod.Status.Phase != v1.PodSucceeded && idl.MemoryBytes(request(&pod)) > idl.MemoryBytes(most)
			})
		})
	}
	succeed(1)
	awaitRequests("1400Mi")
	succeed(4)
	s.await(t, "the history", func() bool { return s.storedSuccesses() == 5 })
	s.restart(t)
	awaitRequests("300Mi")
	succeed(15)
	awaitRequests("170Mi")
	s.restart(t)
	succeed(len(left))

	assert.Len(t, e.succeeds().pods(), *mapSize)
	for _, pod := range e.podsNow() {
		assert.LessOrEqual(t, pod.Generation, int64(1+3), pod.Name)
		assert.Equal(t, "4Gi", limit(pod.Spec.Containers[0]))
	}
}

func TestCPUIsLearntFromPrometheusWithinALimitRange(t *testing.T) {
	t.Parallel()
	s := idleSite(t)
	s.restart(t, usePrometheus(s.prometheus(t).URL))
	_, err := s.Kube.CoreV1().LimitRanges(s.Namespace).Create(t.Context(), &v1.LimitRange{
		ObjectMeta: metav1.ObjectMeta{Name: "cpu"},
		Spec: v1.LimitRangeSpec{Limits: []v1.LimitRangeItem{
			{Type: v1.LimitTypeContainer, Min: v1.ResourceList{v1.ResourceCPU: resource.MustParse("2500m")}},
		}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	task := flow.Task{Memory: "1Gi", Policy: "retries=3,learn=request,learn-cpu=true"}
	task.Edit = func(template *core.TaskTemplate) { template.GetContainer().GetResources().GetRequests()[1].Value = "4" }
	cpuOf := func(pod *v1.Pod) string {
		return fmt.Sprint(pod.Spec.Containers[0].Resources.Requests.Cpu(), "/", pod.Spec.Containers[0].Resources.Limits.Cpu())
	}

	waiting := s.launch(t, cluster.Run{Workflow: task.Workflow(), Script: kubelet.Pending})
	first := s.launch(t, cluster.Run{Workflow: task.Workflow(), Script: kubelet.Running})
	pod := first.pod(0)
	assert.Equal(t, "4/4", cpuOf(pod))
	s.Node.Metrics.Set(pod, pod.Spec.Containers[0].Name, 100*idl.Mi, 0)
	s.Node.Metrics.SetCPU(pod, pod.Spec.Containers[0].Name, 0.1)
	time.Sleep(3 * time.Second)
	first.report(pod, kubelet.Succeeded)
	first.succeeds()
	s.await(t, "the waiting pod to be lowered", func() bool { return cpuOf(&waiting.podsNow()[0]) == "2500m/4" })

	second := s.launch(t, cluster.Run{Workflow: task.Workflow(), Script: inTurn(kubelet.OOMKilled, kubelet.Succeeded)})
	assert.Equal(t, []string{"2500m/4", "4/4"}, []string{cpuOf(second.succeeds().pod(0)), cpuOf(second.pod(1))})
	assert.Equal(t, "true", second.pod(0).Annotations["karpenter.sh/do-not-disrupt"])
	s.await(t, "the history", func() bool {
		tasks := s.history(t, "--policy", task.Policy)
		return len(tasks) > 0 && tasks[0].NextCPU != "" && tasks[0].NextCPU != "4"
	})
	assert.NotEmpty(t, s.history(t)[0].Assumes)
}
