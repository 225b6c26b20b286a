package kind

import (
	"context"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-oom/flyte-oom/internal/engine/placement"
	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
)

// Pods is the Kind of a task that is one pod.
type Pods struct{}

// Draft implements Kind.
func (Pods) Draft(built client.Object, primaries func() []string) (client.Object, workload.Workload) {
	return built, ofPod(built, primaries)
}

// View implements Kind.
func (Pods) View(_ context.Context, object client.Object, primaries func() []string) workload.Workload {
	return ofPod(object, primaries)
}

// Validate implements Kind.
func (Pods) Validate(client.Object) error { return nil }

// Restate implements Kind.
func (Pods) Restate(client.Object, workload.Workload, workload.Workload) []string { return nil }

// DryRunPods implements Kind.
func (Pods) DryRunPods(context.Context, DryRun, workload.Workload, workload.Workload) *placement.Rejection {
	return nil
}

// EvidenceWait implements Kind.
func (Pods) EvidenceWait(client.Object, time.Time) time.Duration { return 0 }

func ofPod(object client.Object, primaries func() []string) workload.Workload {
	pod, ok := object.(*v1.Pod)
	if !ok || len(pod.Spec.Containers) == 0 {
		return workload.Workload{}
	}
	return workload.OfPod(pod, primaryName(pod.Spec.Containers, primaries))
}

func primaryName(containers []v1.Container, candidates func() []string) string {
	if len(containers) > 1 {
		for _, name := range candidates() {
			if slices.ContainsFunc(containers, func(c v1.Container) bool { return c.Name == name }) {
				return name
			}
		}
	}
	if len(containers) == 0 {
		return ""
	}
	return containers[0].Name
}
