package e2e_test

import (
	"testing"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/flow"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/engine/learn"
)

// nodesOf makes a pod whose request is above size unschedulable.
func nodesOf(size string, then kubelet.Script) kubelet.Script {
	return func(pod *v1.Pod) *v1.PodStatus {
		if pod.Spec.Containers[0].Resources.Requests.Memory().Cmp(resource.MustParse(size)) > 0 {
			return unschedulable(pod)
		}
		return then(pod)
	}
}

// trial runs a task in one of its shapes, and returns the sizes of a run that succeeded.
type trial func(task flow.Task, script kubelet.Script) []string

// inEachShape gives each shape a site of its own.
func inEachShape(t *testing.T, config string, test func(*testing.T, site, trial, func(flow.Task) flow.Workflow)) {
	t.Parallel()
	for name, shape := range shapes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, config)
			test(t, s, func(task flow.Task, script kubelet.Script) []string {
				t.Helper()
				return s.launch(t, cluster.Run{Workflow: shape(task), Script: script}).succeeds().sizes()
			}, shape)
		})
	}
}

// Stock Flyte finishes each run here, or else learn=off does. Most tasks have 4 retries, which leaves an
// element's counter room for a free try.
func TestFitLosesNoRun(t *testing.T) {
	inEachShape(t, impatient, func(t *testing.T, s site, run trial, shape func(flow.Task) flow.Workflow) {
		taught := func(task flow.Task) flow.Task {
			s.teach(t, task, peaksAt300Mi)
			return task
		}
		bothTries := []string{"341Mi", "2Gi"}

		task := taught(flow.Task{Name: "burstable", Memory: "16Gi", Request: "1Gi", Retries: 1, Policy: "learn=fit"})
		assert.Equal(t, []string{"341Mi", "16Gi"}, run(task, nodesOf("8Gi", kubelet.Needs("500Mi"))),
			"the request is not inflated")

		task = taught(flow.Task{Name: "full", Memory: "2Gi", Retries: 4, Policy: "learn=fit"})
		assert.Equal(t, bothTries, run(task, func(pod *v1.Pod) *v1.PodStatus {
			if limit(pod.Spec.Containers[0]) == "341Mi" {
				_ = s.Node.SetStatus(t.Context(), pod, unschedulable(pod))
				time.Sleep(3 * time.Second)
			}
			return kubelet.Needs("500Mi")(pod)
		}), "a full cluster is no wall below the declared size")

		s.restart(t)
		task = taught(flow.Task{Name: "slow", Memory: "2Gi", Retries: 4, Timeout: fourRunsTimeout, Policy: "learn=fit"})
		assert.Equal(t, []string{"341Mi", "2Gi", "4Gi", "8Gi"}, run(task, s.runsFor(t, longRun, kubelet.Needs("5Gi"))),
			"kills near the end cost no time")

		task = taught(flow.Task{
			Name: "delayed", Memory: "2Gi", Retries: 4, Timeout: 30 * time.Second, Policy: "learn=fit,delay=1h",
		})
		assert.Equal(t, bothTries, run(task, kubelet.Needs("1500Mi")), "a free try has no delay")

		task = taught(flow.Task{Name: "thrashing", Memory: "2Gi", Timeout: 8 * time.Second, Policy: "learn=fit,retries=1"})
		assert.Equal(t, []string{"341Mi", "2Gi"}, run(task, inTurn(kubelet.Running, kubelet.Succeeded)),
			"a timeout costs no retry")

		task = taught(flow.Task{Name: "drained", Memory: "2Gi", Retries: 4, Policy: "learn=fit"})
		deleted := func(pod *v1.Pod) *v1.PodStatus {
			_ = s.Kube.CoreV1().Pods(s.Namespace).Delete(t.Context(), pod.Name, metav1.DeleteOptions{})
			return nil
		}
		assert.Equal(t, []string{"341Mi", "2Gi", "2Gi", "2Gi", "2Gi"},
			run(task, inTurn(deleted, kubelet.Preempted, kubelet.Preempted, kubelet.Preempted, kubelet.Succeeded)),
			"a deleted pod costs no system retry")

		task = flow.Task{Name: "outgrown", Memory: "400Mi", Retries: 2, Policy: "learn=fit"}
		s.teach(t, task, peaksAt(88))
		assert.Equal(t, []string{"123Mi", "400Mi", "800Mi"}, run(task, kubelet.Needs("500Mi")))

		task = withSidecar(t, "learn=fit", func(spec *v1.PodSpec) {
			spec.Containers = spec.Containers[1:]
			spec.Containers[0].Resources = memoryOf("1Gi")
			spec.InitContainers = []v1.Container{
				{
					Name: "proxy", Image: "example/proxy:1", Resources: memoryOf("1Gi"),
					RestartPolicy: ptr.To(v1.ContainerRestartPolicyAlways),
				},
			}
		})
		task.Name, task.Retries = "sidecar", 4
		s.teach(t, task, peaksAt300Mi)
		// The sidecar is restarted once at the ceiling, which does no harm. Below 1Gi the task exits 1.
		assert.Equal(t, []string{"341Mi", "1Gi"},
			s.launch(t, cluster.Run{Workflow: shape(task), PlatformLimit: "1Gi", Script: func(pod *v1.Pod) *v1.PodStatus {
				status := peaksAt300Mi(pod)
				if limit(pod.Spec.Containers[0]) != "1Gi" {
					status = kubelet.Crashed(pod)
				}
				status.InitContainerStatuses[0].LastTerminationState = kubelet.OOMKilled(pod).ContainerStatuses[0].State
				return status
			}}).succeeds().sizes())

		s.limitContainersTo(t, "2Gi")
		task = taught(flow.Task{Name: "bounded", Memory: "2Gi", Retries: 4, Policy: "learn=fit"})
		assert.Equal(t, bothTries, run(task, kubelet.Needs("1500Mi")), "growth does not pass over the declared size")
	})
}

func TestRaiseLosesNoRun(t *testing.T) {
	inEachShape(t, "{}", func(t *testing.T, s site, run trial, shape func(flow.Task) flow.Workflow) {
		runaway := flow.Task{Name: "runaway", Memory: "1Gi", Retries: 3, Timeout: 12 * time.Second, Policy: "learn=raise"}
		s.launch(t, cluster.Run{Workflow: shape(runaway), Script: nodesOf("12Gi", kubelet.OOMKilled)}).fails()
		assert.Equal(t, []string{"16Gi", "1Gi"}, run(runaway, nodesOf("12Gi", kubelet.Succeeded)),
			"it falls back before its timeout")
		assert.Equal(t, []string{"1Gi"}, run(runaway, nodesOf("12Gi", kubelet.Succeeded)), "later runs remember")

		flaky := flow.Task{Name: "flaky", Retries: 1, Policy: "learn=raise"}
		s.writeHistory(t, flaky.Name, 100*idl.Mi, learn.Observation{Outcome: learn.Killed, Size: 800 * idl.Mi})
		assert.Equal(t, []string{"1600Mi", "1600Mi"},
			run(flaky, inTurn(s.raises("ValueError: flaky", core.ContainerError_RECOVERABLE), kubelet.Needs("1600Mi"))))

		task := flow.Task{Retries: 1, Policy: "learn=raise,factor=10"}
		run(task, kubelet.Needs("1000Mi"))
		for _, name := range []v1.ResourceName{v1.ResourceLimitsMemory, v1.ResourceRequestsMemory, v1.ResourceMemory} {
			t.Run(string(name), func(t *testing.T) {
				s.limitPodsTo(t, name, "900Mi")
				assert.Equal(t, []string{"100Mi"}, run(task, kubelet.Succeeded))
				walled := s.launch(t, cluster.Run{
					Workflow: shape(flow.Task{Name: "grown", Retries: 3, Policy: "factor=10"}), Script: kubelet.OOMKilled,
				})
				assert.Contains(t, walled.fails().GetMessage(), "OOMKilled at 900Mi; the cluster did not run 9000Mi")
			})
			assert.NoError(t, s.Kube.CoreV1().ResourceQuotas(s.Namespace).Delete(t.Context(), "memory", metav1.DeleteOptions{}))
		}
	})
}

func TestGrowthSpendsSystemRetriesWhereStockDoes(t *testing.T) {
	const config = "plugins: {oom: {default: factor=2}}"
	inEachShape(t, config, func(t *testing.T, s site, run trial, _ func(flow.Task) flow.Workflow) {
		flaky := s.raises("ValueError: flaky", core.ContainerError_RECOVERABLE)
		assert.Len(t, run(flow.Task{Retries: 1, Memory: "1Gi", Request: "100Mi"}, inTurn(evicted, flaky, kubelet.Succeeded)),
			3)

		logsMemoryError := func(pod *v1.Pod) *v1.PodStatus {
			status := kubelet.Crashed(pod)
			status.ContainerStatuses[0].State.Terminated.Message = "Traceback (most recent call last):\n  File \"t.py\", line " +
				"1, in t\nMemoryError\n"
			return status
		}
		assert.Equal(t, []string{"100Mi", "200Mi"}, run(flow.Task{}, inTurn(logsMemoryError, kubelet.Succeeded)))

		task := flow.Task{Name: "evicted", Retries: 4, Policy: "learn=raise", Memory: "320Mi", Request: "250Mi"}
		assert.Equal(t, []string{"320Mi", "500Mi"}, run(task, inTurn(evicted, kubelet.Succeeded)))
		assert.Equal(t, []string{"320Mi"}, run(task, kubelet.Succeeded), "an eviction teaches nothing")

		s.restart(t, config, impatient)
		assert.Equal(t, []string{"100Mi", "300Mi", "100Mi"},
			run(flow.Task{}, nodesOf("200Mi", inTurn(evicted, kubelet.Succeeded))), "a guess is taken back")
	})
}
