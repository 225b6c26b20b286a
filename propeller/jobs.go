package propeller

import (
	"context"
	"slices"
	"time"

	idlcore "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	v1 "k8s.io/api/core/v1"

	flyteoomv1 "github.com/flyte-oom/flyte-oom/idl/gen/flyteoom/v1"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
)

// jobSettleTime is how long a failed job waits for evidence. A peer's crash can fail the job before
// the kubelet of the pod that died first has reported.
const jobSettleTime = 3 * time.Second

func (r *round) inGroups(pods []jobPod) []diagnose.Attempt {
	var attempts []diagnose.Attempt
	for _, pod := range pods {
		if i := slices.IndexFunc(r.groups, func(g ReplicaGroup) bool { return g.Name == pod.group }); i >= 0 {
			attempts = append(attempts, diagnose.Attempt{Pod: pod.Pod, Group: pod.group, Primary: r.groups[i].Primary})
		}
	}
	return attempts
}

func (r *round) diagnoseJob(ctx context.Context, pods []diagnose.Attempt, errorFile *idlcore.ExecutionError) diagnose.Diagnosis {
	diagnoses := []diagnose.Diagnosis{{Kills: r.notedKills(ctx)}}
	for _, pod := range pods {
		diagnoses = append(diagnoses, diagnose.Diagnose(pod, r.policy))
	}
	if errorFile == nil {
		return diagnose.Combine(diagnoses)
	}
	author, certain := r.authorOf(errorFile, pods)
	raised := diagnose.Diagnose(author, r.policy)
	if !certain && len(raised.Kills) > 0 {
		r.note("the task raised an out-of-memory exception, but its error file does not say in which replica group")
		raised = diagnose.Diagnosis{}
	}
	return diagnose.Combine(append(diagnoses, raised))
}

// authorOf finds the pod that wrote an error file. Only PyTorch tasks name it in the file.
func (r *round) authorOf(errorFile *idlcore.ExecutionError, pods []diagnose.Attempt) (author diagnose.Attempt, certain bool) {
	if i := slices.IndexFunc(pods, func(a diagnose.Attempt) bool { return a.Pod.Name == errorFile.GetWorker() }); i >= 0 {
		author = pods[i]
		author.Error = errorFile
		return author, true
	}
	author = diagnose.Attempt{Pod: &v1.Pod{}, Error: errorFile}
	candidates := 0
	for _, group := range r.groups {
		if !group.OnlyLaunches {
			author.Pod, author.Group, author.Primary = &v1.Pod{Spec: *group.Template}, group.Name, group.Primary
			candidates++
		}
	}
	return author, candidates == 1
}

// noteJobKills counts a kill in a job that is still running, so that it outlives a restart of
// propeller. The job goes on, and the new sizes matter only if it fails or times out.
func (r *round) noteJobKills(ctx context.Context) {
	pods := r.inGroups(r.jobs.failedPods(r.object))
	if len(pods) == 0 {
		return
	}
	diagnosis := r.diagnoseJob(ctx, pods, nil)
	if len(diagnosis.Kills) == 0 || diagnosis.Kills[0].Evidence == diagnose.Sigkill {
		return
	}
	if r.counted() && len(r.record.GetSeen()) == len(diagnosis.Kills) {
		return
	}
	record := r.nextRecord(diagnosis.Kills, r.decide(ctx, diagnosis).Growths)
	for _, kill := range diagnosis.Kills {
		record.Seen = append(record.Seen, &flyteoomv1.Kill{
			Size: toStored(kill.ID, kill.Size), Evidence: string(kill.Evidence), UsageBytes: kill.Usage,
		})
	}
	_ = r.saveRecord(ctx, record) // It has logged the error, and the next round tries again.
}

// notedKills returns what noteJobKills stored during this attempt.
func (r *round) notedKills(ctx context.Context) []diagnose.Kill {
	if !r.acts() || r.loadRecord(ctx, r.attempt()+1) != nil || !r.counted() {
		return nil
	}
	var kills []diagnose.Kill
	for _, seen := range r.record.GetSeen() {
		kill := diagnose.Kill{Evidence: diagnose.OOMKilled, Usage: seen.GetUsageBytes()}
		switch evidence := diagnose.Evidence(seen.GetEvidence()); evidence {
		case diagnose.StartKill, diagnose.Eviction, diagnose.Exception:
			kill.Evidence = evidence
		default:
		}
		kill.ID, kill.Size = fromStored(seen.GetSize())
		kills = append(kills, kill)
	}
	return kills
}

// awaitingJobPods reports whether a job has failed too recently to rule out an OOM.
func (r *round) awaitingJobPods(diagnosis diagnose.Diagnosis) bool {
	if r.jobs == nil || r.object == nil || !r.acts() || len(diagnosis.Kills) > 0 {
		return false
	}
	now := time.Now()
	left := r.jobs.firstFailed(r.object, now).Add(jobSettleTime).Sub(now)
	if left > 0 {
		r.wakeAfter(left)
	}
	return left > 0
}
