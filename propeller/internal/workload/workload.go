// Package workload looks at what an attempt runs, whether that is one pod or a job with many.
package workload

import (
	"context"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
)

// Kind is Pods, or the Jobs of one operator.
type Kind interface {
	// View looks at an object in the cluster. primaries are the names that Flyte may have given to the
	// primary container, best first.
	View(object client.Object, primaries func() []string) Workload
	// Editable returns an object that was just built, in a form that Spec.Apply can change safely.
	Editable(object client.Object) client.Object
	// IsPod is true if the object is the pod itself. Only such a task can learn.
	IsPod() bool
}

// Workload is the pod or job of one attempt.
type Workload interface {
	Spec() Spec
	// Pods returns its pods, which for a job includes some that are gone.
	Pods(ctx context.Context) []diagnose.Attempt
	// Diagnose examines a workload that has failed. The note, if any, is for the task's event.
	Diagnose(ctx context.Context, clues Clues) (diagnosis diagnose.Diagnosis, note string)
	// HasRestarts reports whether a container or a pod may have been killed and replaced. It makes no call.
	HasRestarts() bool
	// Survived returns the kills in a workload that runs on in spite of them.
	Survived(ctx context.Context, clues Clues) []diagnose.Kill
	// Stranded reports whether the task has failed while a sidecar keeps its pod running.
	Stranded() bool
	// Settling returns how long a workload that has failed with no kill may still turn out to have one.
	Settling(now time.Time) time.Duration
}

// Clues is what a diagnosis knows beside the pods.
type Clues struct {
	Policy *idl.Policy
	// ErrorFile is nil if the task wrote none.
	ErrorFile *core.ExecutionError
	// Seen holds the kills that earlier rounds of the attempt have noted.
	Seen []diagnose.Kill
}

// Gone stands for a pod or job that does not exist.
type Gone struct{}

// Spec implements Workload.
func (Gone) Spec() Spec { return Spec{} }

// Pods implements Workload.
func (Gone) Pods(context.Context) []diagnose.Attempt { return nil }

// Diagnose implements Workload.
func (Gone) Diagnose(context.Context, Clues) (diagnose.Diagnosis, string) {
	return diagnose.Diagnosis{Disrupted: true, Reason: "the attempt was deleted from outside"}, ""
}

// HasRestarts implements Workload.
func (Gone) HasRestarts() bool { return false }

// Survived implements Workload.
func (Gone) Survived(context.Context, Clues) []diagnose.Kill { return nil }

// Stranded implements Workload.
func (Gone) Stranded() bool { return false }

// Settling implements Workload.
func (Gone) Settling(time.Time) time.Duration { return 0 }
