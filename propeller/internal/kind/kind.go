// Package kind turns a pod, or a job and its pods, into the engine's workload.
package kind

import (
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-oom/flyte-oom/internal/engine/placement"
	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
)

// Kind is Pods, or the Jobs of one operator. primaries are the names that Flyte may have given to the
// primary container, best first.
type Kind interface {
	// Draft takes an object that was just built. A change to the workload changes the object that it returns.
	Draft(built client.Object, primaries func() []string) (client.Object, workload.Workload)
	// View looks at an object in the cluster.
	View(ctx context.Context, object client.Object, primaries func() []string) workload.Workload
	// Validate says why the object's sizes cannot be read.
	Validate(object client.Object) error
	// Restate follows a change of sizes wherever else the object states them. It returns notes for the event.
	Restate(object client.Object, changed, declared workload.Workload) []string
	// DryRunPods returns a rejection that the pods will meet, and that creating the object would not show.
	DryRunPods(ctx context.Context, dryRun DryRun, changed, declared workload.Workload) *placement.Rejection
	// EvidenceWait returns how long an object that has failed with no kill may still turn out to have one.
	EvidenceWait(object client.Object, now time.Time) time.Duration
}
