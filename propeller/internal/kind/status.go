package kind

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
)

// envFailOnError makes flytekit exit 1 after it has written an error file.
const envFailOnError = "FLYTE_FAIL_ON_ERROR"

// MayHaveLeftErrorFile reports whether flytekit may have written an error file and then exited 1.
// Other failures are spared the read.
func MayHaveLeftErrorFile(pod workload.Member) bool {
	ended := sizing.StatusOf(pod.Pod, pod.Primary).State.Terminated
	if ended == nil || ended.ExitCode != 1 {
		return false
	}
	if strings.Contains(ended.Message, "Error Captured by Flyte") {
		return true
	}
	return slices.ContainsFunc(pod.Pod.Spec.Containers, func(c v1.Container) bool {
		return c.Name == pod.Primary && (len(c.EnvFrom) > 0 || hasVariable(&c, envFailOnError))
	})
}

func hasVariable(container *v1.Container, name string) bool {
	return slices.ContainsFunc(container.Env, func(v v1.EnvVar) bool { return v.Name == name })
}
