package e2e_test

import (
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/flow"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
)

func (s site) limitContainersTo(t *testing.T, size string) {
	_, err := s.Kube.CoreV1().LimitRanges(s.Namespace).Create(t.Context(), &v1.LimitRange{
		ObjectMeta: metav1.ObjectMeta{Name: "memory"},
		Spec:       v1.LimitRangeSpec{Limits: []v1.LimitRangeItem{{Type: v1.LimitTypeContainer, Max: memory(size).Limits}}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
}

// setQuota also does the work of the quota controller, which the local cluster lacks.
func (s site) setQuota(t *testing.T, hard, used string) {
	quotas := s.Kube.CoreV1().ResourceQuotas(s.Namespace)
	limit := v1.ResourceList{v1.ResourceLimitsMemory: resource.MustParse(hard)}
	quota := &v1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "memory"}, Spec: v1.ResourceQuotaSpec{Hard: limit}}
	if _, err := quotas.Get(t.Context(), quota.Name, metav1.GetOptions{}); err != nil {
		_, err = quotas.Create(t.Context(), quota, metav1.CreateOptions{})
		require.NoError(t, err)
	}
	quota.Status = v1.ResourceQuotaStatus{Hard: limit, Used: v1.ResourceList{v1.ResourceLimitsMemory: resource.MustParse(used)}}
	_, err := quotas.UpdateStatus(t.Context(), quota, metav1.UpdateOptions{})
	require.NoError(t, err)
}

func unschedulable(*v1.Pod) *v1.PodStatus {
	return &v1.PodStatus{Phase: v1.PodPending, Conditions: []v1.PodCondition{{
		Type: v1.PodScheduled, Status: v1.ConditionFalse, Reason: v1.PodReasonUnschedulable, LastTransitionTime: metav1.Now(),
		Message: "0/3 nodes are available: 3 Insufficient memory.",
	}}}
}

func TestAWallFailsTheTaskAtOnce(t *testing.T) {
	t.Parallel()
	task := flow.Task{Retries: 8, Policy: "factor=4"}
	for wall, c := range map[string]struct {
		build  func(*testing.T, site)
		script kubelet.Script
	}{
		"LimitRange":    {func(t *testing.T, s site) { s.limitContainersTo(t, "300Mi") }, kubelet.OOMKilled},
		"ResourceQuota": {func(t *testing.T, s site) { s.setQuota(t, "300Mi", "0") }, kubelet.OOMKilled},
		"no node could hold that size for 2s": {func(*testing.T, site) {}, func(pod *v1.Pod) *v1.PodStatus {
			if limit(pod.Spec.Containers[0]) == "100Mi" {
				return kubelet.OOMKilled(pod)
			}
			return unschedulable(pod)
		}},
	} {
		t.Run(wall, func(t *testing.T) {
			s := idleSite(t)
			c.build(t, s)
			s.restart(t, "plugins: {oom: {unschedulable-timeout: 2s}}")
			plain := s.launch(t, cluster.Run{Workflow: task.Workflow(), Script: c.script})
			assert.Equal(t, "OOMKilled", plain.fails().GetCode())
			assert.Len(t, plain.events(core.TaskExecution_FAILED), 2)

			element := s.launch(t, cluster.Run{Workflow: flow.Sequence(flow.Map(task, 1)), Script: c.script})
			for _, e := range []execution{plain, element} {
				message := e.fails().GetMessage()
				assert.Contains(t, message, "OOMKilled at 100Mi; the retry needs 400Mi")
				assert.Contains(t, message, wall)
			}
			left, err := s.Kube.CoreV1().Pods(s.Namespace).List(t.Context(), metav1.ListOptions{FieldSelector: "status.phase=Pending"})
			require.NoError(t, err)
			assert.Empty(t, left.Items)
		})
	}
}

func TestAQuotaThatIsFullForNowWaits(t *testing.T) {
	t.Parallel()
	s := idleSite(t)
	s.setQuota(t, "1Gi", "800Mi")
	s.restart(t)
	e := s.launch(t, cluster.Run{Workflow: flow.Task{Retries: 1, Policy: "factor=4"}.Workflow(), Script: kubelet.Needs("400Mi")})
	s.await(t, "the task to wait", func() bool { return len(e.events(core.TaskExecution_WAITING_FOR_RESOURCES)) > 0 })
	s.setQuota(t, "1Gi", "0")
	assert.Equal(t, []string{"100Mi", "400Mi"}, e.succeeds().sizes())
}
