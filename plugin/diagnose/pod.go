package diagnose

import (
	"regexp"
	"strings"
	"unicode"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
)

const (
	exitSigkill = 128 + 9
	exitSigterm = 128 + 15
	// A Python parent that passes on its child's return code, as a fast-registered task does, exits with these.
	exitChildSigkill = 256 - 9
	exitChildSigterm = 256 - 15
)

// Failed reports whether the attempt has ended badly. A pod that still runs has failed once its
// primary container has; a pod that succeeded has failed if Flyte finds an error file or a kill.
func Failed(attempt Attempt) bool {
	pod := attempt.Pod
	if attempt.Error != nil || pod.Status.Phase == v1.PodFailed {
		return true
	}
	for _, statuses := range [][]v1.ContainerStatus{pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses} {
		for _, status := range statuses {
			ended := status.State.Terminated
			switch {
			case pod.Status.Phase == v1.PodSucceeded:
				if ended != nil && isOOMKilled(ended) {
					return true
				}
			case status.State.Waiting != nil && startKillPattern.MatchString(status.State.Waiting.Message):
				return true
			case ended != nil && (ended.ExitCode != 0 || isOOMKilled(ended)):
				if status.Name == attempt.Primary || blocksStart(pod, status.Name) {
					return true
				}
			}
		}
	}
	return false
}

func blocksStart(pod *v1.Pod, name string) bool {
	for i := range pod.Spec.InitContainers {
		if container := &pod.Spec.InitContainers[i]; container.Name == name {
			return !isNativeSidecar(container)
		}
	}
	return false
}

func isNativeSidecar(container *v1.Container) bool {
	return container.RestartPolicy != nil && *container.RestartPolicy == v1.ContainerRestartPolicyAlways
}

// wasRestarted reports whether a container has run again since its last bad end, or does so by design.
func wasRestarted(container *v1.Container, status *v1.ContainerStatus) bool {
	ended := status.State.Terminated
	ranAgain := status.State.Running != nil || (ended != nil && !isOOMKilled(ended))
	return isNativeSidecar(container) || (ranAgain && status.LastTerminationState.Terminated != nil)
}

// Disrupted reports whether the cluster took the pod away. If its containers then exit with 0, its phase is Succeeded.
func Disrupted(pod *v1.Pod) bool { return disruption(pod) != "" }

// disruption names what took the pod away, or returns "".
func disruption(pod *v1.Pod) string {
	// The kubelet and the node controller set a reason only when they end or refuse a pod.
	if reason := pod.Status.Reason; reason != "" && reason != "OOMKilled" {
		return plain(reason)
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == v1.DisruptionTarget && condition.Status == v1.ConditionTrue {
			return plain(strings.TrimSpace("DisruptionTarget " + condition.Reason))
		}
	}
	return ""
}

// lastFailure is the container's latest exit, if that was not clean.
func lastFailure(status *v1.ContainerStatus) *v1.ContainerStateTerminated {
	ended := status.State.Terminated
	if ended == nil {
		ended = status.LastTerminationState.Terminated
	}
	if ended == nil || ended.ExitCode == 0 {
		return nil
	}
	return ended
}

func isOOMKilled(ended *v1.ContainerStateTerminated) bool {
	return strings.Contains(ended.Reason, "OOMKilled")
}

// These are the words of runc, crun and CRI-O.
var startKillPattern = regexp.MustCompile(`(?i)OOM[- ]killed|memory limit (could be |is |\d+ )?too low`)

func kernelEvidence(pod *v1.Pod, status *v1.ContainerStatus) Evidence {
	if waiting := status.State.Waiting; waiting != nil && startKillPattern.MatchString(waiting.Message) {
		return StartKill
	}
	for _, ended := range []*v1.ContainerStateTerminated{status.State.Terminated, status.LastTerminationState.Terminated} {
		switch {
		case ended == nil:
		case isOOMKilled(ended):
			// A deleted pod obeys SIGTERM, and the runtime may still flag an earlier kill of a child.
			if pod.DeletionTimestamp == nil || !bySigterm(ended) {
				return OOMKilled
			}
		case failedToStart(ended) && startKillPattern.MatchString(ended.Message):
			return StartKill
		}
	}
	return ""
}

// failedToStart means that the message is the runtime's and not the task's.
func failedToStart(ended *v1.ContainerStateTerminated) bool {
	switch ended.Reason {
	case "StartError", "ContainerCannotRun", "RunContainerError", "CreateContainerError":
		return true
	default:
		return false
	}
}

func bySigkill(ended *v1.ContainerStateTerminated) bool {
	return ended.ExitCode == exitSigkill || ended.ExitCode == exitChildSigkill || ended.Signal == 9
}

func bySigterm(ended *v1.ContainerStateTerminated) bool {
	return ended.ExitCode == exitSigterm || ended.ExitCode == exitChildSigterm
}

func unexplainedSigkill(pod *v1.Pod, container *v1.Container, status *v1.ContainerStatus) bool {
	ended := lastFailure(status)
	if isNativeSidecar(container) {
		// The kubelet kills it when the pod is done, so only a restart says anything.
		if ended = status.LastTerminationState.Terminated; ended == nil {
			// The kubelet has emptied the last state, so why it restarted is lost.
			return status.RestartCount > 0 && pod.DeletionTimestamp == nil
		}
	}
	// The kubelet also reports 137 for a container that it lost track of.
	return ended != nil && bySigkill(ended) && ended.Reason != "ContainerStatusUnknown" && pod.DeletionTimestamp == nil
}

func ownFailure(attempt Attempt) bool {
	if attempt.Error != nil {
		return attempt.Error.GetKind() != core.ExecutionError_SYSTEM
	}
	ended := lastFailure(sizing.StatusOf(attempt.Pod, attempt.Primary))
	return ended != nil && attempt.Pod.DeletionTimestamp == nil &&
		!bySigkill(ended) && !bySigterm(ended) && !failedToStart(ended) && ended.Reason != "Unknown"
}

// plain makes a name from a pod or a task fit for an event or a terminal.
func plain(text string) string {
	const most = 128
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return '?'
		}
		return r
	}, text[:min(len(text), most)])
}
