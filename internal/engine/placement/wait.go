package placement

import (
	"regexp"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flyte-oom/flyte-oom/idl"
)

// Wait is how far a pod or a job has come towards running. The zero value has no pod yet.
type Wait struct {
	// Started is when it began to run, and Ended when the last of its ended containers did. Each may be zero.
	Created, Started, Ended time.Time
	// Placed means that it has a node, and waits only for images or volumes.
	Placed bool
	// Message is the scheduler's, or the quota's.
	Message string
	// Unplaceable means that its size may be why it has no node. That is not so while it is held in a
	// queue or waits for a GPU.
	Unplaceable bool
	// Insufficient means that some nodes have too little memory or disk, whatever the others lack.
	Insufficient bool
	// ForQuota means that the pod is not created until a ResourceQuota has room for it.
	ForQuota bool
	// Short names a group of a job whose pods do not all exist. Such a wait is Unplaceable too.
	Short string
	// TinyLimit is the result of tinyLimit.
	TinyLimit string
	// Since is when it was first seen to be Unplaceable, ForQuota or TinyLimit. The pod's own timestamps will not do: the
	// scheduler keeps those of a scheduling gate.
	Since time.Time
	// InsufficientSince is the same for Insufficient.
	InsufficientSince time.Time
}

// Seconds is how long a pod that has ended ran, or zero if that is not known.
func (w Wait) Seconds() float64 { return max(w.Ended.Sub(w.Started).Seconds(), 0) }

var (
	insufficientPattern   = regexp.MustCompile(`Insufficient (memory|ephemeral-storage)`)
	deviceShortagePattern = regexp.MustCompile(`Insufficient [\w.-]+/[\w.-]+`)
)

// ReadWait leaves Since and InsufficientSince to the caller.
func ReadWait(pod *v1.Pod) Wait {
	wait := Wait{
		Created: pod.CreationTimestamp.Time,
		Placed:  pod.Spec.NodeName != "" || len(pod.Status.ContainerStatuses) > 0,
	}
	if wait.Started, wait.Ended = ran(pod); wait.Started.IsZero() {
		wait.TinyLimit = tinyLimit(pod)
	}
	gated := len(pod.Spec.SchedulingGates) > 0
	for _, condition := range pod.Status.Conditions {
		if condition.Type == v1.PodScheduled {
			wait.Placed, wait.Message = wait.Placed || condition.Status == v1.ConditionTrue, condition.Message
			gated = gated || condition.Reason == v1.PodReasonSchedulingGated
		}
	}
	wait.Insufficient = !wait.Placed && !gated && insufficientPattern.MatchString(wait.Message)
	switch {
	case wait.Placed || gated || deviceShortagePattern.MatchString(wait.Message):
	case wait.Insufficient:
		wait.Unplaceable = true
	default:
		// The scheduler names no lack of memory for a pool at zero nodes, or on Fargate. Nor does it for a pool that is out
		// of GPUs, or a batch scheduler's queue, and there a long wait is normal.
		wait.Unplaceable = !AsksForDevices(pod) && !hasBatchScheduler(pod)
	}
	return wait
}

// smallestSandbox is a bound for the limits at which runc is killed while it sets up the pod.
const smallestSandbox = 8 * idl.Mi

// tinyLimit returns the pod's memory limit as it was written, if that may be why its containers are not
// being created. The kubelet then tries for ever, and the pod's status gives no cause.
func tinyLimit(pod *v1.Pod) string {
	creating := func(s v1.ContainerStatus) bool {
		return s.State.Waiting != nil &&
			(s.State.Waiting.Reason == "ContainerCreating" || s.State.Waiting.Reason == "PodInitializing")
	}
	hasSandbox := func(c v1.PodCondition) bool {
		return c.Type == v1.PodReadyToStartContainers && c.Status == v1.ConditionTrue
	}
	if !slices.ContainsFunc(pod.Status.ContainerStatuses, creating) ||
		slices.ContainsFunc(pod.Status.Conditions, hasSandbox) {
		return ""
	}
	var limit resource.Quantity
	if own := pod.Spec.Resources; own != nil && !own.Limits.Memory().IsZero() {
		limit = *own.Limits.Memory()
	} else {
		for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
			if container.Resources.Limits.Memory().IsZero() {
				return "" // The pod then has no limit.
			}
			limit.Add(*container.Resources.Limits.Memory())
		}
	}
	if idl.QuantityBytes(limit) > smallestSandbox {
		return ""
	}
	return limit.String()
}

func ran(pod *v1.Pod) (first, last time.Time) {
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		for _, state := range []v1.ContainerState{status.State, status.LastTerminationState} {
			var at time.Time
			if state.Running != nil {
				at = state.Running.StartedAt.Time
			} else if state.Terminated != nil {
				at = state.Terminated.StartedAt.Time
			}
			if at.Unix() > 0 && (first.IsZero() || at.Before(first)) {
				first = at
			}
		}
		if ended := status.State.Terminated; ended != nil && ended.StartedAt.Unix() > 0 && ended.FinishedAt.After(last) {
			last = ended.FinishedAt.Time
		}
	}
	// The kubelet forgets the times of a container that it has lost, as after an eviction.
	lost := slices.ContainsFunc(pod.Status.ContainerStatuses, func(s v1.ContainerStatus) bool {
		return s.State.Terminated != nil
	})
	if first.IsZero() && (lost || pod.Status.Phase == v1.PodRunning || pod.Status.Reason == "Evicted") {
		first = pod.CreationTimestamp.Time
	}
	return first, last
}

// AsksForDevices reports whether a pod needs a GPU or another device.
func AsksForDevices(pod *v1.Pod) bool {
	for _, container := range pod.Spec.Containers {
		for name := range container.Resources.Limits {
			if strings.Contains(string(name), "/") {
				return true
			}
		}
	}
	return len(pod.Spec.ResourceClaims) > 0
}

// FargateScheduler places the pods that EKS runs on Fargate.
const FargateScheduler = "fargate-scheduler"

func hasBatchScheduler(pod *v1.Pod) bool {
	name := pod.Spec.SchedulerName
	return name != "" && name != v1.DefaultSchedulerName && name != FargateScheduler && !strings.HasPrefix(name, "gke.io/")
}
