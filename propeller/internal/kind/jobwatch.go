package kind

import (
	"context"
	"slices"
	"sync"
	"time"

	compiler "github.com/flyteorg/flyte/flytepropeller/pkg/compiler/transformers/k8s"
	"github.com/flyteorg/flyte/flytestdlib/logger"
	lru "github.com/hashicorp/golang-lru/v2"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-oom/flyte-oom/internal/engine"
	"github.com/flyte-oom/flyte-oom/internal/safely"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
)

const (
	watchedJobs = 1024
	// podsPerVerdict bounds the pods kept for each group with a kill, and again for those without,
	// so that a thousand crashing peers cannot push out the pod that died first.
	podsPerVerdict = 4
)

// JobWatch finds the pods of jobs in propeller's own pod cache. It also keeps a copy of each pod that
// fails, since an operator may delete that pod before any round has seen it.
type JobWatch struct {
	locate Locate
	cache  cache.Cache
	index  string
	wake   func(types.NamespacedName)

	mu   sync.Mutex
	jobs *lru.Cache[types.NamespacedName, *watchedJob]
}

type watchedJob struct {
	failed []failedPod
	// failedAt is when a round first saw the job itself as failed.
	failedAt time.Time
}

type jobPod struct {
	*v1.Pod
	group string
}

type failedPod struct {
	jobPod
	killed bool
}

// Locate is propeller.JobKind's method of that name.
type Locate func(pod *v1.Pod) (job, group string, found bool)

// WatchJobs starts to watch. It calls wake with the workflow of a pod that was killed.
func WatchJobs(ctx context.Context, id string, locate Locate, pods cache.Cache, wake func(types.NamespacedName)) (*JobWatch, error) {
	jobs, _ := lru.New[types.NamespacedName, *watchedJob](watchedJobs) // It fails only for a size below one.
	w := &JobWatch{locate: locate, cache: pods, index: "flyte-oom/" + id, wake: wake, jobs: jobs}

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
	see := func(object any) {
		if gone, ok := object.(toolscache.DeletedFinalStateUnknown); ok {
			object = gone.Obj
		}
		if pod, ok := object.(*v1.Pod); ok {
			safely.Run(ctx, "watching a pod", func() { w.see(pod) })
		}
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: see, UpdateFunc: func(_, object any) { see(object) }, DeleteFunc: see,
	})
	return w, err
}

func (w *JobWatch) see(pod *v1.Pod) {
	job, group, found := w.locate(pod)
	if !found || !showsFailure(pod) {
		return
	}
	killed := len(diagnose.Diagnose(diagnose.Attempt{Pod: pod}, nil).Kills) > 0
	if !w.keep(types.NamespacedName{Namespace: pod.Namespace, Name: job}, failedPod{jobPod{essentials(pod), group}, killed}) {
		return
	}
	if execution := pod.Labels[compiler.ExecutionIDLabel]; killed && execution != "" {
		w.wake(types.NamespacedName{Namespace: pod.Namespace, Name: execution})
	}
}

// keep reports whether the pod is news.
func (w *JobWatch) keep(name types.NamespacedName, pod failedPod) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	job := w.job(name)
	alike := 0
	for i, known := range job.failed {
		if known.group != pod.group || known.killed != pod.killed {
			continue
		}
		if known.UID == pod.UID && known.Name == pod.Name {
			// Its deletion would hide that a SIGKILL came first.
			if pod.DeletionTimestamp == nil {
				job.failed[i] = pod
			}
			return false
		}
		alike++
	}
	if alike < podsPerVerdict {
		job.failed = append(job.failed, pod)
	}
	return alike < podsPerVerdict
}

func (w *JobWatch) job(name types.NamespacedName) *watchedJob {
	job, found := w.jobs.Get(name)
	if !found {
		job = &watchedJob{}
		w.jobs.Add(name, job)
	}
	return job
}

// failedPods returns the copies. It makes no call and scans nothing.
func (w *JobWatch) failedPods(job client.Object) []jobPod {
	w.mu.Lock()
	defer w.mu.Unlock()
	watched, found := w.jobs.Get(client.ObjectKeyFromObject(job))
	if !found {
		return nil
	}
	var pods []jobPod
	for _, pod := range watched.failed {
		// An execution's name can be used again, and with it the job's.
		if !pod.CreationTimestamp.Time.Before(job.GetCreationTimestamp().Time) {
			pods = append(pods, pod.jobPod)
		}
	}
	return pods
}

// livePods returns the cache's own objects, which must not be changed.
func (w *JobWatch) livePods(ctx context.Context, job client.Object) []jobPod {
	var list v1.PodList
	err := w.cache.List(ctx, &list, client.InNamespace(job.GetNamespace()), client.MatchingFields{w.index: job.GetName()}, client.UnsafeDisableDeepCopy)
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

// firstFailed returns when a round first saw the job as failed, which is now for the first caller.
func (w *JobWatch) firstFailed(job client.Object, now time.Time) time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	watched := w.job(client.ObjectKeyFromObject(job))
	if watched.failedAt.IsZero() {
		watched.failedAt = now
	}
	return watched.failedAt
}

func showsFailure(pod *v1.Pod) bool {
	endedBadly := func(ended *v1.ContainerStateTerminated) bool {
		return ended != nil && (ended.ExitCode != 0 || ended.Reason == engine.OOMCode)
	}
	failed := func(s v1.ContainerStatus) bool {
		return endedBadly(s.State.Terminated) || endedBadly(s.LastTerminationState.Terminated)
	}
	return pod.Status.Phase == v1.PodFailed ||
		slices.ContainsFunc(pod.Status.ContainerStatuses, failed) || slices.ContainsFunc(pod.Status.InitContainerStatuses, failed)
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
		Spec:   v1.PodSpec{NodeName: pod.Spec.NodeName, Resources: pod.Spec.Resources, Containers: strip(pod.Spec.Containers), InitContainers: strip(pod.Spec.InitContainers)},
		Status: pod.Status,
	}
}
