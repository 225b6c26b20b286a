package workload

import (
	"context"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-oom/flyte-oom/internal/decision/stamp"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
)

// Pods is the Kind of a task that is one pod.
type Pods struct{}

// View implements Kind.
func (Pods) View(object client.Object, primaries func() []string) Workload {
	pod, ok := object.(*v1.Pod)
	if !ok || len(pod.Spec.Containers) == 0 {
		return Gone{}
	}
	primary := primaryName(pod.Spec.Containers, primaries)
	actual, began := stamp.InPlace(pod, primary)
	return single{diagnose.Attempt{Pod: pod, Primary: primary}, Spec{Object: pod, Groups: []Group{{Template: actual, Primary: primary}}, began: began}}
}

// Editable implements Kind.
func (Pods) Editable(object client.Object) client.Object { return object }

// IsPod implements Kind.
func (Pods) IsPod() bool { return true }

func primaryName(containers []v1.Container, candidates func() []string) string {
	if len(containers) > 1 {
		for _, name := range candidates() {
			if slices.ContainsFunc(containers, func(c v1.Container) bool { return c.Name == name }) {
				return name
			}
		}
	}
	return containers[0].Name
}

type single struct {
	attempt diagnose.Attempt
	spec    Spec
}

func (s single) Spec() Spec { return s.spec }

func (s single) Pods(context.Context) []diagnose.Attempt { return []diagnose.Attempt{s.attempt} }

func (s single) Diagnose(_ context.Context, clues Clues) (diagnose.Diagnosis, string) {
	s.attempt.Error = clues.ErrorFile
	diagnosis := diagnose.Diagnose(s.attempt, clues.Policy)
	if len(clues.Seen) > 0 && !diagnosis.Disrupted {
		// The kubelet erases a native sidecar's kill when it stops the pod.
		diagnosis = diagnose.Combine([]diagnose.Diagnosis{diagnosis, {Kills: clues.Seen}})
	}
	return diagnosis, ""
}

func (s single) HasRestarts() bool {
	return slices.ContainsFunc(s.attempt.Pod.Status.InitContainerStatuses, func(status v1.ContainerStatus) bool {
		return status.RestartCount > 0 || status.LastTerminationState.Terminated != nil
	})
}

func (s single) Survived(ctx context.Context, clues Clues) []diagnose.Kill {
	diagnosis, _ := s.Diagnose(ctx, clues)
	return slices.DeleteFunc(diagnosis.Kills, func(kill diagnose.Kill) bool { return !kill.Survived })
}

func (s single) Stranded() bool {
	// With one container, stock Flyte sees the failure by itself, at the latest when the pod fails.
	return s.attempt.Pod.Status.Phase == v1.PodRunning && len(s.attempt.Pod.Spec.Containers) > 1 && diagnose.Failed(s.attempt)
}

func (single) Settling(time.Time) time.Duration { return 0 }
