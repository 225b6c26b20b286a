package kind

import (
	"cmp"
	"context"
	"slices"

	compiler "github.com/flyteorg/flyte/flytepropeller/pkg/compiler/transformers/k8s"
	"github.com/flyteorg/flyte/flytestdlib/logger"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine"
	"github.com/flyte-oom/flyte-oom/internal/safely"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
)

// JobWatch finds the pods of jobs in propeller's own pod cache, and remembers what a round may come too late for.
type JobWatch struct {
	locate Locate
	cache  cache.Cache
	index  string
	wake   func(types.NamespacedName)
	past   *past
}

type jobPod struct {
	*v1.Pod
	group string
}

// Locate is propeller.JobKind's method of that name.
type Locate func(pod *v1.Pod) (job, group string, found bool)

// WatchJobs starts to watch. It calls wake with the workflow of a pod that was killed.
func WatchJobs(ctx context.Context, id string, locate Locate, pods cache.Cache,
	wake func(types.NamespacedName)) (*JobWatch, error) {
	w := &JobWatch{locate: locate, cache: pods, index: "flyte-oom/" + id, wake: wake, past: newPast()}
	err := pods.IndexField(ctx, &v1.Pod{}, w.index, func(object client.Object) (keys []string) {
		safely.Run(ctx, "indexing a pod", func() {
			if job, _, found := locate(object.(*v1.Pod)); found {
				keys = []string{job}
			}
		})
		return keys
	})
	if err != nil {
		return nil, err
	}
	informer, err := pods.GetInformer(ctx, &v1.Pod{})
	if err != nil {
		return nil, err
	}
	see := func(before, now any) {
		if gone, ok := now.(toolscache.DeletedFinalStateUnknown); ok {
			now = gone.Obj
		}
		earlier, _ := before.(*v1.Pod)
		if pod, ok := now.(*v1.Pod); ok {
			safely.Run(ctx, "watching a pod", func() { w.see(earlier, pod) })
		}
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { see(nil, object) },
		UpdateFunc: see,
		DeleteFunc: func(object any) { see(object, object) },
	})
	return w, err
}

// see takes a nil before for a pod that is new to the cache.
func (w *JobWatch) see(before, pod *v1.Pod) {
	name, group, found := w.locate(pod)
	if !found {
		return
	}
	job := types.NamespacedName{Namespace: pod.Namespace, Name: name}
	w.past.seeAddress(job, jobPod{pod, group})
	if before == nil {
		w.past.seeNew(job, jobPod{pod, group})
	}
	if !showsFailure(pod) {
		return
	}
	kills := killsIn(pod)
	w.past.seeFailure(job, failedPod{jobPod: jobPod{essentials(pod), group}, killed: len(kills) > 0})
	if !hasOOM(kills) || (before != nil && hasOOM(killsIn(before)) && sameEnds(before, pod)) {
		return
	}
	w.past.seeLoss(job, group)
	if execution := pod.Labels[compiler.ExecutionIDLabel]; execution != "" {
		w.wake(types.NamespacedName{Namespace: pod.Namespace, Name: execution})
	}
}

func killsIn(pod *v1.Pod) []diagnose.Kill {
	if !showsFailure(pod) {
		return nil
	}
	// Any container will do as the primary one, since only the kernel's and the kubelet's words are read.
	attempt := diagnose.Attempt{Pod: pod}
	if len(pod.Spec.Containers) > 0 {
		attempt.Primary = pod.Spec.Containers[0].Name
	}
	return diagnose.Diagnose(attempt, nil).Kills
}

func hasOOM(kills []diagnose.Kill) bool { return len(diagnose.KillsOf(sizing.Memory, kills)) > 0 }

// sameEnds reports whether no container has been killed between two states of a pod.
func sameEnds(before, now *v1.Pod) bool {
	latestKill := func(status v1.ContainerStatus) *v1.ContainerStateTerminated {
		ended := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
		if ended == nil || ended.Reason != engine.OOMCode {
			return nil
		}
		return ended
	}
	return !slices.ContainsFunc(slices.Concat(now.Status.ContainerStatuses, now.Status.InitContainerStatuses),
		func(status v1.ContainerStatus) bool {
			kill, earlier := latestKill(status), latestKill(*sizing.StatusOf(before, status.Name))
			return kill != nil && (earlier == nil || kill.ContainerID != earlier.ContainerID ||
				!kill.FinishedAt.Equal(&earlier.FinishedAt))
		})
}

// livePods returns the cache's own objects, which must not be changed.
func (w *JobWatch) livePods(ctx context.Context, job metav1.Object) []jobPod {
	var list v1.PodList
	err := w.cache.List(ctx, &list, client.InNamespace(job.GetNamespace()), client.MatchingFields{w.index: job.GetName()},
		client.UnsafeDisableDeepCopy)
	if err != nil {
		logger.Warnf(ctx, "flyte-oom: cannot list the pods of %s: %v", job.GetName(), err)
	}
	pods := make([]jobPod, len(list.Items))
	for i := range list.Items {
		pods[i].Pod = &list.Items[i]
		_, pods[i].group, _ = w.locate(pods[i].Pod)
	}
	return pods
}

func showsFailure(pod *v1.Pod) bool {
	endedBadly := func(ended *v1.ContainerStateTerminated) bool {
		return ended != nil && (ended.ExitCode != 0 || ended.Reason == engine.OOMCode)
	}
	failed := func(s v1.ContainerStatus) bool {
		return endedBadly(s.State.Terminated) || endedBadly(s.LastTerminationState.Terminated)
	}
	return pod.Status.Phase == v1.PodFailed ||
		slices.ContainsFunc(pod.Status.ContainerStatuses, failed) ||
		slices.ContainsFunc(pod.Status.InitContainerStatuses, failed)
}

// essentials keeps what a diagnosis reads.
func essentials(pod *v1.Pod) *v1.Pod {
	strip := func(containers []v1.Container) []v1.Container {
		stripped := make([]v1.Container, len(containers))
		for i, c := range containers {
			stripped[i] = v1.Container{Name: c.Name, Resources: c.Resources, RestartPolicy: c.RestartPolicy, EnvFrom: c.EnvFrom}
			for _, variable := range c.Env {
				if variable.Name == envFailOnError {
					stripped[i].Env = append(stripped[i].Env, variable)
				}
			}
		}
		return stripped
	}
	return &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: pod.Name, UID: pod.UID, CreationTimestamp: pod.CreationTimestamp, DeletionTimestamp: pod.DeletionTimestamp,
		},
		Spec: v1.PodSpec{
			NodeName: pod.Spec.NodeName, RestartPolicy: pod.Spec.RestartPolicy, Resources: pod.Spec.Resources,
			Containers: strip(pod.Spec.Containers), InitContainers: strip(pod.Spec.InitContainers),
		},
		Status: pod.Status,
	}
}
