package kind

import (
	"context"
	"maps"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-oom/flyte-oom/internal/engine/wall"
	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
)

// settleTime is how long a failed job waits for evidence. A peer's crash can fail the job before the
// kubelet of the pod that died first has reported.
const settleTime = 3 * time.Second

// Jobs is the Kind of a task whose pods an operator makes from a job.
type Jobs struct {
	Sets  func(job client.Object) []workload.PodSet
	Watch *JobWatch
}

// Draft copies the job, since its sets may share parts of their templates.
func (j Jobs) Draft(built client.Object, _ func() []string) (client.Object, workload.Workload) {
	job := built.DeepCopyObject().(client.Object)
	return job, workload.Workload{Sets: j.Sets(job)}
}

// View implements Kind.
func (j Jobs) View(ctx context.Context, job client.Object, _ func() []string) workload.Workload {
	view := workload.Workload{Sets: j.Sets(job)}
	add := func(pod jobPod, fate workload.Fate) {
		if i := slices.IndexFunc(view.Sets, func(set workload.PodSet) bool { return set.Name == pod.group }); i >= 0 {
			member := diagnose.Attempt{Pod: pod.Pod, Group: pod.group, Primary: view.Sets[i].Primary}
			view.Pods = append(view.Pods, workload.Pod{Attempt: member, Fate: fate})
		}
	}
	live := j.Watch.livePods(ctx, job)
	for _, pod := range j.Watch.failedPods(job) {
		add(pod, fateOf(pod, live))
	}
	for _, pod := range live {
		add(pod, workload.Live)
	}
	return view
}

func fateOf(failed jobPod, live []jobPod) workload.Fate {
	switch i := slices.IndexFunc(live, func(pod jobPod) bool { return pod.Name == failed.Name }); {
	case i < 0:
		return workload.Deleted
	case live[i].UID != failed.UID:
		return workload.Replaced
	default:
		return workload.Failed
	}
}

// Rehearse returns nil unless a set's size is refused for good. The job's operator would meet that refusal
// again and again, and tell nobody.
func (Jobs) Rehearse(ctx context.Context, dryRun DryRun, changed, declared workload.Workload) *wall.Refusal {
	for _, after := range changed.Sets {
		for _, before := range declared.Sets {
			if before.Name != after.Name || maps.Equal(before.Sizes(), after.Sizes()) {
				continue
			}
			// The operator adds to the template, so ours may be refused for more than its size.
			if refusal := dryRun.refusalOf(ctx, after); refusal != nil && dryRun.refusalOf(ctx, before) == nil {
				return refusal
			}
		}
	}
	return nil
}

// Settling implements Kind.
func (j Jobs) Settling(job client.Object, now time.Time) time.Duration {
	return max(j.Watch.firstFailed(job, now).Add(settleTime).Sub(now), 0)
}
