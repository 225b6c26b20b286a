//go:build node

package e2e_test

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
	"github.com/flyte-oom/flyte-oom/idl"
)

// Such a task exits with 241 on SIGTERM, so Flyte blames the eviction on it, and gives it no system retry.
func TestOnARealNodeAnEvictedFastRegisteredTaskGrows(t *testing.T) {
	s := newRealSite(t, shipped)
	code := filepath.Join(s.Path(""), "code.tar.gz")
	workflows := packageIn(t, "testdata", "evicted", code)
	for _, workflow := range workflows {
		for _, task := range s.inGuest(t, workflow).Tasks {
			args := task.GetContainer().GetArgs()
			require.Equal(t, "pyflyte-fast-execute", args[0])
			args[slices.Index(args, "--additional-distribution")+1] = code
		}
	}
	run := func(t *testing.T, workflow string, exitCodes ...int32) execution {
		changes, err := s.Kube.CoreV1().Pods(s.Namespace).Watch(patient(t), metav1.ListOptions{ResourceVersion: "0"})
		require.NoError(t, err)
		defer changes.Stop()
		e := s.launch(t, cluster.Run{Workflow: workflows[workflow], Script: kubelet.Pending})
		// Flyte deletes the pod at once, so only a watch can record it for the cases in plugin/diagnose.
		for change := range changes.ResultChan() {
			if pod, ok := change.Object.(*v1.Pod); ok && pod.Labels["execution-id"] == e.name &&
				pod.Status.Phase == v1.PodFailed {
				recorded, err := yaml.Marshal(v1.Pod{Spec: v1.PodSpec{Containers: []v1.Container{{
					Name: pod.Spec.Containers[0].Name, Resources: pod.Spec.Containers[0].Resources,
				}}}, ObjectMeta: metav1.ObjectMeta{Annotations: pod.Annotations}, Status: pod.Status})
				require.NoError(t, err)
				t.Logf("the evicted pod:\n%s", recorded)
				// The kubelet may remove the container before it has read its exit.
				ended := pod.Status.ContainerStatuses[0].State.Terminated
				if ended != nil && ended.Reason != "ContainerStatusUnknown" {
					assert.Contains(t, exitCodes, ended.ExitCode)
				}
				break
			}
		}
		require.Len(t, e.succeeds().pods(), 2, e.reasons())
		return e
	}
	t.Run("for disk", func(t *testing.T) {
		assert.Equal(t, []string{"600Mi+20Mi", "600Mi+40Mi"}, run(t, "evicted.disk", 241).disks())
	})
	t.Run("for memory", func(t *testing.T) {
		e := run(t, "evicted.memory", 241, 137) // A hard threshold may leave it no time to exit by itself.
		assert.Contains(t, e.reasons(), "Evicted while using")
		assert.Greater(t, idl.MemoryBytes(request(e.pod(1))), 600*idl.Mi)
		require.NoError(t, s.guest.AwaitCondition(patient(t), v1.NodeMemoryPressure, v1.ConditionFalse))
	})
}
