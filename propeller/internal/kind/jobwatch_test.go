package kind

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
)

func TestTheCopyOfADeletedPodStillPointsToItsErrorFile(t *testing.T) {
	for name, c := range map[string]struct {
		container v1.Container
		want      bool
	}{
		"the variable": {
			container: v1.Container{
				Env: []v1.EnvVar{{Name: "TOKEN", Value: "secret"}, {Name: "FLYTE_FAIL_ON_ERROR", Value: "true"}},
			}, want: true,
		},
		"a ConfigMap": {
			container: v1.Container{EnvFrom: []v1.EnvFromSource{{ConfigMapRef: &v1.ConfigMapEnvSource{}}}}, want: true,
		},
		"other variables": {container: v1.Container{Env: []v1.EnvVar{{Name: "TOKEN", Value: "secret"}}}, want: false},
	} {
		c.container.Name = "main"
		kept := essentials(&v1.Pod{
			Spec: v1.PodSpec{Containers: []v1.Container{c.container}},
			Status: v1.PodStatus{ContainerStatuses: []v1.ContainerStatus{{
				Name: "main", State: v1.ContainerState{Terminated: &v1.ContainerStateTerminated{ExitCode: 1}},
			}}},
		})
		assert.Equal(t, c.want, MayHaveLeftErrorFile(workload.Member{Attempt: diagnose.Attempt{Pod: kept, Primary: "main"}}),
			name)
		assert.NotContains(t, kept.String(), "secret", name)
	}
}

func TestAJobThatLosesPodsForEverTakesBoundedMemory(t *testing.T) {
	watch := &JobWatch{past: newPast(), locate: func(*v1.Pod) (string, string, bool) { return "job", "workers", true }}
	const lost = 2 * mostAddresses
	for i := range lost {
		running := &v1.Pod{
			Spec:   v1.PodSpec{Containers: []v1.Container{{Name: "main"}}},
			Status: v1.PodStatus{PodIPs: []v1.PodIP{{IP: fmt.Sprint(i)}}},
		}
		running.UID = types.UID(fmt.Sprint(i))
		killed := running.DeepCopy()
		killed.Status.ContainerStatuses = []v1.ContainerStatus{{
			Name: "main", State: v1.ContainerState{Terminated: &v1.ContainerStateTerminated{ExitCode: 137, Reason: "OOMKilled"}},
		}}
		watch.see(nil, running)
		watch.see(running, killed)
		watch.see(killed, killed)
	}
	job := &v1.ConfigMap{}
	job.Name = "job"
	failed, losses := watch.past.of(job)
	assert.Len(t, failed, podsPerVerdict)
	assert.Equal(t, map[string]int{"workers": lost}, losses)
	assert.Equal(t, mostAddresses, watch.past.groups.Len())
	assert.Equal(t, "workers", watch.past.groupAt(job, fmt.Sprint(lost-1)))
}
