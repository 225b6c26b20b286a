package kind

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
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

// workers is a kind whose jobs have one group, with a primary container that its pods have renamed.
type workers struct{}

func (workers) ReplicaGroups(client.Object) []workload.PodSet {
	template := &v1.PodSpec{Containers: []v1.Container{{Name: "usual"}}}
	return []workload.PodSet{{Name: "workers", Replicas: 1, Primary: "usual", Template: template}}
}

func (workers) Locate(pod *v1.Pod) (job, group string, found bool) {
	return pod.Labels["job"], "workers", true
}

// noPods is a cache from which the operator has deleted them all.
type noPods struct{ cache.Cache }

func (noPods) List(context.Context, client.ObjectList, ...client.ListOption) error { return nil }

func TestADeletedPodsKillOutlastsThousandsOfHealthyJobs(t *testing.T) {
	jobs := Jobs{JobKind: workers{}, Watch: &JobWatch{past: newPast(), locate: workers{}.Locate, cache: noPods{}}}
	view := func(number int) workload.Workload {
		name := fmt.Sprint("job", number)
		return jobs.View(t.Context(), &v1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}}, nil)
	}
	jobs.Watch.see(nil, &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"job": "job0"}},
		Spec:       v1.PodSpec{Containers: []v1.Container{{Name: "renamed"}}},
		Status: v1.PodStatus{Phase: v1.PodFailed, ContainerStatuses: []v1.ContainerStatus{
			{
				Name:  "renamed",
				State: v1.ContainerState{Terminated: &v1.ContainerStateTerminated{ExitCode: 137, Reason: "OOMKilled"}},
			},
		}},
	})
	for number := range 2 * mostJobs {
		view(number + 1)
	}
	diagnosis := view(0).Diagnose(nil, nil, nil)
	require.Len(t, diagnosis.Kills, 1)
	assert.Equal(t, sizing.ContainerID{Group: "workers"}, diagnosis.Kills[0].ID)
}
