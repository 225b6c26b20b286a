package workload

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
)

// Ran returns when the first of a pod's ended containers started, and when the last one ended.
func Ran(pod *v1.Pod) (first, last time.Time) {
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		ended := status.State.Terminated
		if ended == nil || ended.StartedAt.Unix() <= 0 {
			continue
		}
		if first.IsZero() || ended.StartedAt.Time.Before(first) {
			first = ended.StartedAt.Time
		}
		if ended.FinishedAt.After(last) {
			last = ended.FinishedAt.Time
		}
	}
	return first, last
}

// SecondsRun is the time between those two.
func SecondsRun(pod *v1.Pod) float64 {
	first, last := Ran(pod)
	return max(last.Sub(first).Seconds(), 0)
}
