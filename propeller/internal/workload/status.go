package workload

import (
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
)

// envFailOnError makes flytekit exit 1 after it has written an error file.
const envFailOnError = "FLYTE_FAIL_ON_ERROR"

// MayHaveLeftErrorFile reports whether flytekit may have written an error file and then exited 1.
// Other failures are spared the read.
func MayHaveLeftErrorFile(attempt diagnose.Attempt) bool {
	for _, status := range attempt.Pod.Status.ContainerStatuses {
		if ended := status.State.Terminated; status.Name == attempt.Primary && ended != nil {
			if ended.ExitCode != 1 {
				return false
			}
			if strings.Contains(ended.Message, "Error Captured by Flyte") {
				return true
			}
		}
	}
	return slices.ContainsFunc(attempt.Pod.Spec.Containers, func(c v1.Container) bool {
		return c.Name == attempt.Primary && (len(c.EnvFrom) > 0 || hasVariable(&c, envFailOnError))
	})
}

func hasVariable(container *v1.Container, name string) bool {
	return slices.ContainsFunc(container.Env, func(v v1.EnvVar) bool { return v.Name == name })
}

// Pod returns the object if it is a pod. Otherwise it returns an empty one, with no status.
func (s Spec) Pod() *v1.Pod {
	if pod, ok := s.Object.(*v1.Pod); ok {
		return pod
	}
	return &v1.Pod{}
}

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
