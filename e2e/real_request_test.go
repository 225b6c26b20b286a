//go:build node

package e2e_test

import (
	"fmt"
	"regexp"
	"slices"
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/flow"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
	"github.com/flyte-oom/flyte-oom/idl"
)

// reportsPeak ends a script as the Python package would.
func reportsPeak(mebibytes int) string {
	return fmt.Sprintf("echo flyte-oom/peak-bytes=%d > $FLYTE_OOM_PEAK_FILE", mebibytes<<20)
}

func TestOnARealNodeRequestsAreLearnt(t *testing.T) {
	s := newRealSite(t)
	task := func(name, policy, size, script string) flow.Task {
		return flow.Task{Name: name, Memory: size, Policy: policy + ",retries=1", Command: []string{"sh", "-c", script}}
	}

	t.Run("a map runs wider after its first success", func(t *testing.T) {
		// The node holds two as declared, in any order. With no lowering, no more than two ever run at once.
		script := `hog 20 30; ` + reportsPeak(25)
		wide := flow.Map(task("wide", "learn=request", "700Mi", script), 6)
		e := s.launch(t, cluster.Run{Workflow: flow.Sequence(wide), Script: kubelet.Pending})
		s.await(t, "four elements to run at once", func() bool { return e.runsAtOnce() >= 4 })
		assert.Equal(t, slices.Repeat([]string{"699Mi/700Mi"}, 6), e.succeeds().requests())
		for _, pod := range e.podsNow() {
			assert.Zero(t, pod.Status.ContainerStatuses[0].RestartCount)
		}
	})
	t.Run("a run far above its learnt request finishes in one attempt", func(t *testing.T) {
		e := s.run(t, s.knows(t, task("large", "learn=request", "700Mi", "hog 600"), 50))
		assert.Equal(t, []string{"66Mi/700Mi"}, e.succeeds().requests())
	})
	t.Run("an evicted one is retried at no cost", func(t *testing.T) {
		// Its neighbour stays within its own request, and the two together fill the node.
		neighbour := s.run(t, flow.Task{Name: "neighbour", Memory: "900Mi", Command: []string{"hog", "850", "600"}})
		s.await(t, "the neighbour", func() bool { return len(neighbour.events(core.TaskExecution_RUNNING)) > 0 })
		e := s.run(t, s.knows(t, task("evicted", "learn=request", "750Mi", firstAttempt+"exec hog 720 300 20"), 50))
		e.pod(1)
		require.NoError(t, s.Flyte.FlyteworkflowV1alpha1().FlyteWorkflows(s.Namespace).Delete(t.Context(), neighbour.name,
			metav1.DeleteOptions{}))
		_ = s.Kube.CoreV1().Pods(s.Namespace).Delete(t.Context(), neighbour.pod(0).Name,
			metav1.DeleteOptions{GracePeriodSeconds: ptr.To[int64](1)})
		assert.Equal(t, []string{"66Mi/750Mi", "750Mi/750Mi"}, e.succeeds().requests()[:2])
		assert.Contains(t, e.reasons(), "retrying with a request of 750Mi, at no cost to the task's retries")
		require.NoError(t, s.guest.AwaitCondition(patient(t), v1.NodeMemoryPressure, v1.ConditionFalse))
	})
	t.Run("learn=fit starts below the declared size", func(t *testing.T) {
		fitted := task("fitted", "learn=fit", "700Mi", "hog 40; "+reportsPeak(45))
		assert.Equal(t, []string{"700Mi"}, s.run(t, fitted).succeeds().sizes())
		sizes := s.run(t, fitted).succeeds().sizes()
		require.Len(t, sizes, 1)
		assert.Less(t, idl.MemoryBytes(sizes[0]), 300*idl.Mi)
	})
}

func (e execution) runsAtOnce() (count int) {
	for _, pod := range e.podsNow() {
		if pod.Status.Phase == v1.PodRunning {
			count++
		}
	}
	return count
}

// No Prometheus is set, and no task reports its own peak.
func TestOnARealNodeTheMetricsAPITeaches(t *testing.T) {
	s := newRealSite(t, "plugins: {oom: {default: 'retries=3,learn=request,learn-cpu=true'}}")
	stop, err := s.guest.StartMetricsServer(patient(t))
	require.NoError(t, err)
	t.Cleanup(stop)
	task := func(name, cpu string) flow.Task {
		return flow.Task{Name: name, Memory: "700Mi", Command: []string{"hog", "20", "75"},
			Edit: func(template *core.TaskTemplate) { template.GetContainer().GetResources().GetRequests()[1].Value = cpu }}
	}

	t.Run("a task that does not learn is told what it held", func(t *testing.T) {
		plain := flow.Task{Name: "plain", Policy: "learn=off", Memory: "700Mi", Command: []string{"hog", "300", "75"}}
		e := s.run(t, plain).succeeds()
		said := regexp.MustCompile(`Used about (\d+)Mi of 700Mi`).FindStringSubmatch(e.reasons())
		require.NotNil(t, said, e.reasons())
		t.Log(said[0])
		assert.InDelta(t, 300*idl.Mi, idl.MemoryBytes(said[1]+"Mi"), float64(10*idl.Mi))
	})
	t.Run("a second run requests less memory and less CPU", func(t *testing.T) {
		first := s.run(t, task("single", "800m")).succeeds()
		second := s.run(t, task("single", "800m"))
		before, after := first.pod(0).Spec.Containers[0].Resources, second.pod(0).Spec.Containers[0].Resources
		t.Logf("requests: %s and %s, then %s and %s", before.Requests.Memory(), before.Requests.Cpu(),
			after.Requests.Memory(), after.Requests.Cpu())
		assert.Less(t, after.Requests.Memory().Value(), 350*idl.Mi)
		assert.Less(t, after.Requests.Cpu().MilliValue(), int64(400))
		assert.Equal(t, before.Limits, after.Limits)
		second.succeeds()
	})
	t.Run("a map runs wider after its first success", func(t *testing.T) {
		// As declared, the node's memory and its CPU each hold two.
		e := s.launch(t, cluster.Run{Workflow: flow.Sequence(flow.Map(task("wide", "450m"), 6)), Script: kubelet.Pending})
		// On a slow guest, the first success and the next starts together outlast one wait.
		s.await(t, "the first success", func() bool {
			return slices.ContainsFunc(e.podsNow(), func(pod v1.Pod) bool { return pod.Status.Phase == v1.PodSucceeded })
		})
		s.await(t, "four elements to run at once", func() bool { return e.runsAtOnce() >= 4 })
		assert.Len(t, e.succeeds().pods(), 6)
	})
}
