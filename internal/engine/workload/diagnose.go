package workload

import (
	"slices"

	idlcore "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/idl"
	flyteoomv1 "github.com/flyte-oom/flyte-oom/idl/gen/flyteoom/v1"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
)

// Diagnose looks for kills in all pods. errorFile may be nil, and seen has the kills that earlier rounds have noted.
func (w Workload) Diagnose(policy *idl.Policy, errorFile *idlcore.ExecutionError,
	seen []diagnose.Kill) diagnose.Diagnosis {
	if w.Gone() {
		return diagnose.Diagnosis{Disrupted: true, Reason: "the attempt was deleted from outside"}
	}
	seen = slices.Clone(seen)
	author := w.authorOf(errorFile)
	var parts []diagnose.Diagnosis
	for i, pod := range w.Pods {
		if i == author {
			pod.Error = errorFile
		}
		set := w.Sets[slices.IndexFunc(w.Sets, func(set PodSet) bool { return set.Name == pod.Group })]
		part := diagnose.Diagnose(pod.Attempt, withExitCodes(policy, set.ExitCodes))
		if len(set.Parts) > 0 && len(diagnose.KillsOf(sizing.Disk, part.Kills)) > 0 {
			// The job is sized by settings of its own, which are all about memory.
			part = diagnose.Diagnosis{Disrupted: true, Reason: "a pod ran out of disk, which this kind of job cannot grow"}
		}
		if set.Replaceable {
			pod.MemberState = Replaced
		}
		markSurvivors(part.Kills, pod.MemberState, seen)
		parts = append(parts, part)
	}
	if errorFile != nil && author < 0 {
		parts = append(parts, w.diagnoseUnsigned(policy, errorFile))
	}
	if kills := w.killsByOwnEvidence(policy, errorFile); len(kills) > 0 {
		parts = append(parts, diagnose.Diagnosis{Kills: kills})
	}
	if len(seen) > 0 && !slices.ContainsFunc(parts, func(part diagnose.Diagnosis) bool { return part.Disrupted }) {
		parts = append(parts, diagnose.Diagnosis{Kills: seen})
	}
	if len(parts) == 1 {
		return parts[0]
	}
	return diagnose.Combine(parts)
}

func withExitCodes(policy *idl.Policy, codes []uint32) *idl.Policy {
	if len(codes) == 0 {
		return policy
	}
	all := slices.Concat(policy.GetExitCodes().GetCodes(), codes)
	return idl.MergePolicies(policy, &idl.Policy{ExitCodes: &flyteoomv1.ExitCodes{Codes: all}})
}

// markSurvivors notes the kills of a pod that has been replaced, or had been when an earlier round looked.
func markSurvivors(kills []diagnose.Kill, state MemberState, seen []diagnose.Kill) {
	for i := range kills {
		kill := &kills[i]
		noted := slices.IndexFunc(seen, func(k diagnose.Kill) bool { return k.ID == kill.ID })
		if state == Replaced || (state == Deleted && noted >= 0 && seen[noted].Survived) {
			kill.Survived = true
		}
		if noted >= 0 && kill.Survived {
			seen[noted].Survived = true
		}
	}
}

// authorOf returns the position of the pod that wrote an error file, or -1. Only PyTorch tasks name it in the file.
func (w Workload) authorOf(errorFile *idlcore.ExecutionError) int {
	if len(w.Sets) == 1 && len(w.Pods) == 1 {
		return 0
	}
	return slices.IndexFunc(w.Pods, func(pod Member) bool { return pod.Pod.Name == errorFile.GetWorker() })
}

func (w Workload) killsByOwnEvidence(policy *idl.Policy, errorFile *idlcore.ExecutionError) []diagnose.Kill {
	if w.OwnEvidence == nil {
		return nil
	}
	set, evidence := w.OwnEvidence(errorFile.GetMessage())
	id := sizing.ContainerID{Group: set}
	size, exists := w.Sizes()[id]
	if !exists || evidence == "" || (evidence == diagnose.Sigkill && !policy.GetSigkill()) {
		return nil
	}
	return []diagnose.Kill{{ID: id, Size: size, Evidence: evidence}}
}

// diagnoseUnsigned takes the set that is blamed, or else the one that runs the task's code if there is only one.
func (w Workload) diagnoseUnsigned(policy *idl.Policy, errorFile *idlcore.ExecutionError) diagnose.Diagnosis {
	blamed := ""
	if w.Blame != nil {
		blamed = w.Blame(errorFile.GetMessage())
	}
	author := diagnose.Attempt{Pod: &v1.Pod{}}
	candidates := 0
	for _, set := range w.Sets {
		if set.Name == blamed || (blamed == "" && !set.OnlyLaunches) {
			author = diagnose.Attempt{Pod: &v1.Pod{Spec: *set.Template}, Group: set.Name, Primary: set.Primary}
			candidates++
		}
	}
	author.Error = errorFile
	diagnosis := diagnose.Diagnose(author, policy)
	if candidates != 1 && len(diagnosis.Kills) > 0 {
		return diagnose.Diagnosis{
			Reason: "the task raised an out-of-memory exception, but its error file does not say in which replica group",
		}
	}
	return diagnosis
}

// HasRestarts reports whether a container or a pod may have been killed and replaced.
func (w Workload) HasRestarts() bool {
	restarted := func(status v1.ContainerStatus) bool {
		return status.RestartCount > 0 || status.LastTerminationState.Terminated != nil
	}
	return slices.ContainsFunc(w.Pods, func(pod Member) bool {
		return pod.MemberState != Live || slices.ContainsFunc(pod.Pod.Status.InitContainerStatuses, restarted)
	})
}

// OutlivedBySidecar reports whether the task has failed while a sidecar keeps its pod running. With one container,
// stock Flyte sees the failure by itself, at the latest when the pod fails.
func (w Workload) OutlivedBySidecar() bool {
	pod := w.PrimaryPod()
	return pod.Status.Phase == v1.PodRunning && len(pod.Spec.Containers) > 1 && diagnose.Failed(w.Pods[0].Attempt)
}
