package propeller

import (
	"context"
	"time"

	idlcore "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/flytek8s"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine"
	"github.com/flyte-oom/flyte-oom/internal/engine/learn"
	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
	"github.com/flyte-oom/flyte-oom/propeller/internal/attempts"
	"github.com/flyte-oom/flyte-oom/propeller/internal/kind"
	"github.com/flyte-oom/flyte-oom/propeller/internal/node"
)

// badPolicyCode is the error code of a task whose policy cannot be read.
const badPolicyCode = "BadOOMPolicy"

// host is propeller as the engine sees it.
type host struct {
	bookkeeper
	recaller
	checkpoints
	creator
	watcher
	inPlace
	reporter
}

// round is one call of Handle for a task that has a policy layer. The parts of the host share it.
type round struct {
	*rules
	plugin   *oomPlugin
	node     node.Node
	attempt  attempts.Attempt
	template *idlcore.TaskTemplate
	now      time.Time

	// transition is what the stock plugin has said, and after the report what goes back to Flyte.
	transition core.Transition
	// object is the pod or job, or nil.
	object   client.Object
	workload workload.Workload
	// uses has each group's, once the workload has ended.
	uses map[string]sizing.Use
	// drafted is the workload as it was last built.
	drafted workload.Workload
	// remarks are the host's own notes for the event.
	remarks []string
	// restated are those about the object that was built last.
	restated []string
	// unreadable says why a record was passed over.
	unreadable error
	// raised is the error file of a task that exited cleanly, once that has been read.
	raised *engine.Status
	// verdict is nil if Flyte's own verdict applies.
	verdict   *engine.Verdict
	undecided bool
}

func (r *round) play(ctx context.Context) (core.Transition, error) {
	var h engine.Host = host{bookkeeper{r}, recaller{r}, checkpoints{r, time.Now().Add(checkpointWait)}, creator{r},
		watcher{r}, inPlace{r}, reporter{r}}
	if r.observes() {
		h = engine.Observing(h)
	} else if r.policyErr != nil && r.node.Launching() {
		return core.DoTransition(core.PhaseInfoFailure(badPolicyCode, r.policyErr.Error(), nil)), nil
	}
	err := engine.Run(ctx, h)
	return r.transition, err
}

// primaries follows the stock pod plugin, which annotates only some pods with the name.
func (r *round) primaries(object client.Object) func() []string {
	return func() []string {
		metadata := r.node.Task.TaskExecutionMetadata()
		return []string{
			metadata.GetOverrides().GetPodTemplate().GetPrimaryContainerName(),
			r.template.GetConfig()[flytek8s.PrimaryContainerKey],
			object.GetAnnotations()[flytek8s.PrimaryContainerKey],
			metadata.GetTaskExecutionID().GetGeneratedName(),
		}
	}
}

// draft takes an object that was just built.
func (r *round) draft(built client.Object) (client.Object, workload.Workload) {
	object, drafted := r.plugin.kind.Draft(built, r.primaries(built))
	r.drafted = drafted
	return object, drafted
}

// see takes an object in the cluster, or nil.
func (r *round) see(ctx context.Context, object client.Object) {
	r.object = object
	if object != nil {
		r.workload = r.plugin.kind.View(ctx, object, r.primaries(object))
	}
}

// canRead tells the user if it reports false. Flyte then handles the object alone.
func (r *round) canRead(object client.Object) bool {
	err := r.plugin.kind.Validate(object)
	if err != nil {
		r.remarks = append(r.remarks, "the OOM policy has no effect, since "+err.Error())
	}
	return err == nil
}

func (r *round) learns() bool { return learn.Enabled(r.policy) }

func (r *round) isJob() bool {
	_, isJob := r.plugin.kind.(kind.Jobs)
	return isJob
}
