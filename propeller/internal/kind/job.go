package kind

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine/placement"
	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
)

// evidenceWait is how long a failed job waits for evidence. A peer's crash can fail the job before the
// kubelet of the pod that died first has reported.
const evidenceWait = 3 * time.Second

// Jobs is the Kind of a task whose pods an operator makes from a job.
type Jobs struct {
	JobKind
	Watch *JobWatch
}

// identity is the job's metadata, under the name that its pods give it.
func (j Jobs) identity(job client.Object) metav1.Object {
	namer, renames := j.JobKind.(Namer)
	if !renames {
		return job
	}
	return &metav1.ObjectMeta{
		Namespace: job.GetNamespace(), Name: cmp.Or(namer.NameInPods(job), job.GetName()), UID: job.GetUID(),
		CreationTimestamp: job.GetCreationTimestamp(),
	}
}

// Validate implements Kind.
func (j Jobs) Validate(job client.Object) error {
	if storer, ok := j.JobKind.(Storer); ok {
		return storer.Validate(job)
	}
	return nil
}

// Draft copies the job, since its sets may share parts of their templates.
func (j Jobs) Draft(built client.Object, _ func() []string) (client.Object, workload.Workload) {
	job := built.DeepCopyObject().(client.Object)
	return job, workload.Workload{Sets: j.ReplicaGroups(job)}
}

// View implements Kind.
func (j Jobs) View(ctx context.Context, job client.Object, _ func() []string) workload.Workload {
	view := workload.Workload{Sets: j.ReplicaGroups(job)}
	add := func(pod jobPod, state workload.MemberState) {
		if i := slices.IndexFunc(view.Sets, func(set workload.PodSet) bool { return set.Name == pod.group }); i >= 0 {
			primary := primaryName(pod.Spec.Containers, func() []string { return []string{view.Sets[i].Primary} })
			member := diagnose.Attempt{Pod: pod.Pod, Group: pod.group, Primary: primary}
			view.Pods = append(view.Pods, workload.Member{Attempt: member, MemberState: state})
		}
	}
	identity := j.identity(job)
	live := j.Watch.livePods(ctx, identity)
	failed, losses := j.Watch.past.of(identity)
	view.Losses = losses
	for _, pod := range failed {
		add(pod.jobPod, stateOf(pod, live))
	}
	for _, pod := range live {
		add(pod, workload.Live)
	}
	for _, set := range view.Sets {
		j.markStarted(identity, set, &view)
	}
	if blamer, ok := j.JobKind.(Blamer); ok {
		view.Blame = func(message string) string {
			return blamer.Blame(message, func(ip string) string { return j.Watch.past.groupAt(identity, ip) })
		}
	}
	if witness, ok := j.JobKind.(Witness); ok {
		view.OwnEvidence = func(message string) (string, diagnose.Evidence) { return witness.Testify(job, message) }
	}
	return view
}

func stateOf(failed failedPod, live []jobPod) workload.MemberState {
	switch {
	case failed.replaced:
		return workload.Replaced
	case slices.ContainsFunc(live, func(pod jobPod) bool { return pod.UID == failed.UID }):
		return workload.Failed
	case slices.ContainsFunc(live, func(pod jobPod) bool { return pod.Name == failed.Name }):
		return workload.Replaced
	default:
		return workload.Deleted
	}
}

// markStarted finds out whether enough of a set's pods have started. From then on, the job does not count as waiting
// for it.
func (j Jobs) markStarted(job metav1.Object, set workload.PodSet, view *workload.Workload) {
	needed := set.Replicas - set.Optional
	created, started := map[string]bool{}, map[string]bool{}
	for _, pod := range view.Pods {
		if pod.Group == set.Name {
			created[pod.Pod.Name] = true
			if !placement.ReadWait(pod.Pod).Started.IsZero() {
				started[pod.Pod.Name] = true
			}
		}
	}
	hasStarted := j.Watch.past.hasStarted(job, set.Name, len(started) >= max(needed, 1))
	for i, pod := range view.Pods {
		if pod.Group == set.Name && hasStarted {
			view.Pods[i].NotNeeded = placement.ReadWait(pod.Pod).Started.IsZero()
		}
	}
	// A job with no pod at all may be in a queue.
	if !hasStarted && len(created) < needed && len(view.Pods) > 0 {
		view.Short = set.Name
	}
}

// Restate implements Kind.
func (j Jobs) Restate(job client.Object, changed, declared workload.Workload) (notes []string) {
	if storer, ok := j.JobKind.(Storer); ok {
		storer.Store(job, changed.Sets)
	}
	restater, ok := j.JobKind.(Restater)
	if !ok {
		return nil
	}
	before, after := declared.Sizes(), changed.Sizes()
	for _, set := range changed.Sets {
		if id := (sizing.ContainerID{Group: set.Name}); before[id].Limit > 0 && after[id].Limit != before[id].Limit {
			notes = append(notes, restater.Restate(job, set.Name, before[id].Limit, after[id].Limit))
		}
	}
	return notes
}

// DryRunPods returns nil unless a set's size is refused for good. The job's operator would meet that rejection
// again and again, and never fail the job.
func (Jobs) DryRunPods(ctx context.Context, dryRun DryRun, changed, declared workload.Workload) *placement.Rejection {
	for _, after := range changed.Sets {
		for _, before := range declared.Sets {
			if before.Name != after.Name || maps.Equal(before.Sizes(), after.Sizes()) {
				continue
			}
			// The operator adds to the template, so ours may be refused for more than its size.
			if rejection := dryRun.rejectionOf(ctx, after); rejection != nil && dryRun.rejectionOf(ctx, before) == nil {
				return rejection
			}
		}
	}
	return nil
}

// EvidenceWait implements Kind.
func (j Jobs) EvidenceWait(job client.Object, now time.Time) time.Duration {
	return max(j.Watch.past.firstFailed(j.identity(job), now).Add(evidenceWait).Sub(now), 0)
}
