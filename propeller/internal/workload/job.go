package workload

import (
	"context"
	"slices"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
)

// settleTime is how long a failed job waits for evidence. A peer's crash can fail the job before the
// kubelet of the pod that died first has reported.
const settleTime = 3 * time.Second

// Jobs is the Kind of a task whose pods an operator makes from a job.
type Jobs struct {
	Groups func(job client.Object) []Group
	Watch  *JobWatch
}

// View implements Kind.
func (j Jobs) View(object client.Object, _ func() []string) Workload {
	if object == nil {
		return Gone{}
	}
	return job{Spec{Object: object, Groups: j.Groups(object)}, j.Watch}
}

// Editable copies the job, since its groups may share parts of their templates.
func (Jobs) Editable(object client.Object) client.Object {
	return object.DeepCopyObject().(client.Object)
}

// IsPod implements Kind.
func (Jobs) IsPod() bool { return false }

type job struct {
	spec  Spec
	watch *JobWatch
}

func (j job) Spec() Spec { return j.spec }

func (j job) Pods(ctx context.Context) []diagnose.Attempt {
	return j.inGroups(append(j.watch.failedPods(j.spec.Object), j.watch.livePods(ctx, j.spec.Object)...))
}

func (j job) inGroups(pods []jobPod) (attempts []diagnose.Attempt) {
	for _, pod := range pods {
		if i := slices.IndexFunc(j.spec.Groups, func(g Group) bool { return g.Name == pod.group }); i >= 0 {
			attempts = append(attempts, diagnose.Attempt{Pod: pod.Pod, Group: pod.group, Primary: j.spec.Groups[i].Primary})
		}
	}
	return attempts
}

func (j job) Diagnose(ctx context.Context, clues Clues) (diagnosis diagnose.Diagnosis, note string) {
	diagnoses := j.diagnoseEach(ctx, clues)
	if clues.ErrorFile != nil {
		author, certain := j.authorOf(clues.ErrorFile, j.Pods(ctx))
		if raised := diagnose.Diagnose(author, clues.Policy); certain || len(raised.Kills) == 0 {
			diagnoses = append(diagnoses, raised)
		} else {
			note = "the task raised an out-of-memory exception, but its error file does not say in which replica group"
		}
	}
	return diagnose.Combine(diagnoses), note
}

func (j job) HasRestarts() bool { return len(j.watch.failedPods(j.spec.Object)) > 0 }

func (j job) Survived(ctx context.Context, clues Clues) []diagnose.Kill {
	return diagnose.Combine(j.diagnoseEach(ctx, clues)).Kills
}

func (j job) diagnoseEach(ctx context.Context, clues Clues) []diagnose.Diagnosis {
	live := j.watch.livePods(ctx, j.spec.Object)
	current := make(map[string]*v1.Pod, len(live))
	for _, pod := range live {
		current[pod.Name] = pod.Pod
	}
	seen, diagnoses := slices.Clone(clues.Seen), []diagnose.Diagnosis{{}}
	for _, pod := range j.inGroups(append(j.watch.failedPods(j.spec.Object), live...)) {
		diagnosis, now := diagnose.Diagnose(pod, clues.Policy), current[pod.Pod.Name]
		for i := range diagnosis.Kills {
			kill := &diagnosis.Kills[i]
			noted := slices.IndexFunc(seen, func(k diagnose.Kill) bool { return k.ID == kill.ID })
			// The operator has put a new pod in its place, or had when an earlier round looked.
			replaced := now != nil && now.UID != pod.Pod.UID
			kill.Survived = kill.Survived || replaced || (now == nil && noted >= 0 && seen[noted].Survived)
			if noted >= 0 && kill.Survived {
				seen[noted].Survived = true
			}
		}
		diagnoses = append(diagnoses, diagnosis)
	}
	diagnoses[0].Kills = seen
	return diagnoses
}

// authorOf finds the pod that wrote an error file. Only PyTorch tasks name it in the file.
func (j job) authorOf(errorFile *core.ExecutionError, pods []diagnose.Attempt) (author diagnose.Attempt, certain bool) {
	if i := slices.IndexFunc(pods, func(a diagnose.Attempt) bool { return a.Pod.Name == errorFile.GetWorker() }); i >= 0 {
		author = pods[i]
		author.Error = errorFile
		return author, true
	}
	author = diagnose.Attempt{Pod: &v1.Pod{}, Error: errorFile}
	candidates := 0
	for _, group := range j.spec.Groups {
		if !group.OnlyLaunches {
			author.Pod, author.Group, author.Primary = &v1.Pod{Spec: *group.Template}, group.Name, group.Primary
			candidates++
		}
	}
	return author, candidates == 1
}

func (job) Stranded() bool { return false }

func (j job) Settling(now time.Time) time.Duration {
	return max(j.watch.firstFailed(j.spec.Object, now).Add(settleTime).Sub(now), 0)
}
