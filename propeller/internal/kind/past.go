package kind

import (
	"maps"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// mostJobs counts only those in which something has failed.
	mostJobs      = 1 << 13
	mostAddresses = 1 << 16
	// podsPerVerdict bounds the pods kept for each group with a kill, and again for those without,
	// so that a thousand crashing peers cannot push out the pod that died first.
	podsPerVerdict = 4
)

// past is what the pods of jobs have shown. An operator may delete a pod before any round has seen it. A restart
// of propeller forgets all this, but not the kills that a round has put into the task's record.
type past struct {
	mu     sync.Mutex
	jobs   *lru.Cache[types.NamespacedName, *jobPast]
	groups *lru.Cache[address, string]
	// started has the groups of which enough pods have started.
	started *lru.Cache[groupOfJob, struct{}]
}

type groupOfJob struct {
	job   types.UID
	group string
}

type address struct {
	job types.NamespacedName
	ip  string
}

type jobPast struct {
	// uid is empty until a round has seen the job.
	uid    types.UID
	failed []failedPod
	// losses is keyed by group.
	losses map[string]int
	// failedAt is when a round first saw the job itself as failed.
	failedAt time.Time
}

type failedPod struct {
	jobPod
	killed, replaced bool
}

func newPast() *past {
	// These fail only for a size below one.
	jobs, _ := lru.New[types.NamespacedName, *jobPast](mostJobs)
	groups, _ := lru.New[address, string](mostAddresses)
	started, _ := lru.New[groupOfJob, struct{}](mostAddresses)
	return &past{jobs: jobs, groups: groups, started: started}
}

func keyOf(job metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: job.GetNamespace(), Name: job.GetName()}
}

func (p *past) named(name types.NamespacedName) *jobPast {
	job, found := p.jobs.Get(name)
	if !found {
		job = &jobPast{losses: map[string]int{}}
		p.jobs.Add(name, job)
	}
	return job
}

// job starts anew if an execution's name has been used again, and with it the job's.
func (p *past) job(object metav1.Object) *jobPast {
	name := keyOf(object)
	if known := p.named(name).uid; known != "" && object.GetUID() != "" && known != object.GetUID() {
		p.jobs.Remove(name)
	}
	job := p.named(name)
	if object.GetUID() != "" {
		job.uid = object.GetUID()
	}
	return job
}

func (p *past) seeAddress(job types.NamespacedName, pod jobPod) {
	for _, ip := range pod.Status.PodIPs {
		p.groups.Add(address{job, ip.IP}, pod.group)
	}
}

// groupAt is empty for an address that no pod of the job is known to have had.
func (p *past) groupAt(job metav1.Object, ip string) string {
	group, _ := p.groups.Get(address{keyOf(job), ip})
	return group
}

// seeNew takes a pod to replace those of its group that have failed before it, whatever its name.
func (p *past) seeNew(name types.NamespacedName, pod jobPod) {
	p.mu.Lock()
	defer p.mu.Unlock()
	job, found := p.jobs.Peek(name)
	if !found {
		return
	}
	for i, failed := range job.failed {
		if failed.group == pod.group && failed.CreationTimestamp.Before(&pod.CreationTimestamp) {
			job.failed[i].replaced = true
		}
	}
}

func (p *past) seeFailure(name types.NamespacedName, pod failedPod) {
	p.mu.Lock()
	defer p.mu.Unlock()
	job := p.named(name)
	alike := 0
	for i, known := range job.failed {
		if known.group != pod.group || known.killed != pod.killed {
			continue
		}
		if known.UID == pod.UID {
			// Its deletion would hide that a SIGKILL came first.
			if pod.DeletionTimestamp == nil {
				job.failed[i].jobPod = pod.jobPod
			}
			return
		}
		alike++
	}
	if alike < podsPerVerdict {
		job.failed = append(job.failed, pod)
	}
}

func (p *past) seeLoss(name types.NamespacedName, group string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.named(name).losses[group]++
}

// of returns the copies of a job's failed pods, and each group's number of kills.
func (p *past) of(object metav1.Object) (failed []failedPod, losses map[string]int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.jobs.Contains(keyOf(object)) {
		return nil, map[string]int{}
	}
	job := p.job(object)
	for _, pod := range job.failed {
		if !pod.CreationTimestamp.Time.Before(object.GetCreationTimestamp().Time) {
			failed = append(failed, pod)
		}
	}
	return failed, maps.Clone(job.losses)
}

// hasStarted reports whether a group has started, now or earlier.
func (p *past) hasStarted(object metav1.Object, group string, startedNow bool) bool {
	key := groupOfJob{object.GetUID(), group}
	if startedNow {
		p.started.Add(key, struct{}{})
	}
	_, started := p.started.Get(key)
	return started
}

// firstFailed returns when a round first saw the job as failed, which is now for the first caller.
func (p *past) firstFailed(object metav1.Object, now time.Time) time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	job := p.job(object)
	if job.failedAt.IsZero() {
		job.failedAt = now
	}
	return job.failedAt
}
