package propeller

import (
	"context"
	"fmt"
	"strings"
	"time"

	idlcore "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/flytek8s"
	"github.com/flyteorg/flyte/flytestdlib/logger"
	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/decision/facts"
	"github.com/flyte-oom/flyte-oom/internal/history"
	"github.com/flyte-oom/flyte-oom/plugin/sizing"
	"github.com/flyte-oom/flyte-oom/propeller/internal/attempt"
	"github.com/flyte-oom/flyte-oom/propeller/internal/learning"
	"github.com/flyte-oom/flyte-oom/propeller/internal/report"
	"github.com/flyte-oom/flyte-oom/propeller/internal/workload"
)

// round is one call of Handle for a task that has a policy layer. It never changes, and its methods
// only gather facts.
type round struct {
	*rules
	plugin   *oomPlugin
	node     attempt.Node
	template *idlcore.TaskTemplate
	now      time.Time
}

// gather starts a step with the facts of the attempt. Its record is the newest from an attempt before
// the given one. After an error, the step lacks the record and the round must decide nothing.
func (r *round) gather(ctx context.Context, before uint32) (step, error) {
	var platformLimit int64
	if resources := r.node.Task.TaskExecutionMetadata().GetPlatformResources(); resources != nil {
		platformLimit = idl.QuantityBytes(resources.Limits[v1.ResourceMemory])
	}
	s := step{workload: workload.Gone{}, attempt: facts.Attempt{
		Number: r.node.Attempt, Policy: r.policy, Ceiling: sizing.LowestCeiling(r.limit, r.settings.MaxMemory, platformLimit),
		UnschedulableTimeout: r.settings.UnschedulableTimeout, Terms: r.node.Terms(r.now), Now: r.now,
	}}
	s.attempt.Ceiling.Layer = r.limitLayer
	if !r.acts() {
		return s, nil
	}
	loaded, err := r.plugin.records.For(r.node).Load(ctx, before)
	if err != nil {
		s.wakeAfter = r.storeFailed(ctx, err)
	}
	s.attempt.Record, s.unreadable = facts.RecordFrom(loaded.Record), loaded.Unreadable
	return s, err
}

// storeFailed returns when to try again. The error must not reach Flyte, where an error for one element
// fails the whole map's round and soon the workflow.
func (r *round) storeFailed(ctx context.Context, err error) time.Duration {
	logger.Warnf(ctx, "flyte-oom: waiting for the metadata store: %v", err)
	r.plugin.metrics.Fault(report.MetadataStore)
	return 2 * time.Second
}

// view takes nil for an object that does not exist.
func (r *round) view(object client.Object) workload.Workload {
	// This follows the stock pod plugin, which annotates only some pods with the name.
	return r.plugin.kind.View(object, func() []string {
		metadata := r.node.Task.TaskExecutionMetadata()
		return []string{
			metadata.GetOverrides().GetPodTemplate().GetPrimaryContainerName(),
			r.template.GetConfig()[flytek8s.PrimaryContainerKey],
			object.GetAnnotations()[flytek8s.PrimaryContainerKey],
			metadata.GetTaskExecutionID().GetGeneratedName(),
		}
	})
}

// launched describes a pod or job in the cluster. In observe mode it has no stamp, and runs as declared.
func (r *round) launched(spec workload.Spec) facts.Launched {
	launched := spec.Launched()
	if r.observes() && !launched.Resized() {
		if launched.Declared = launched.Sizes[facts.Primary]; !(facts.Attempt{Policy: r.policy}).Learns() {
			launched.Declared.Limit = 0
		}
	}
	return launched
}

// history is that of the task at a declared size. It reports false if the task does not learn.
func (r *round) history(declared int64) (learning.Task, bool) {
	if r.plugin.memory == nil || declared <= 0 {
		return learning.Task{}, false
	}
	key := history.Key{Project: r.scope.Project, Domain: r.scope.Domain, Task: r.template.GetId().GetName(), Declared: declared}
	return r.plugin.memory.Of(r.node.Task.DataStore(), key), true
}

// input is unknown unless the policy has scales-with. The note says why it is unknown all the same.
func (r *round) input(ctx context.Context) (input facts.Input, note string) {
	names := r.policy.GetScalesWith().GetValues()
	if len(names) == 0 {
		return input, ""
	}
	task := r.node.Task
	input, err := r.plugin.inputs.Measure(ctx, r.node.RunID(), names, task.InputReader(), task.DataStore())
	if err != nil {
		note = fmt.Sprintf("the task starts as it would without scales-with, since the size of %s is unknown: %v", strings.Join(names, " and "), err)
	}
	return input, note
}

// recovered returns the sizes that killed this node in the execution that is being recovered.
func (r *round) recovered() (sizes map[string]string, note string) {
	text := r.node.Task.TaskExecutionMetadata().GetAnnotations()[idl.KilledAtKey]
	if text == "" {
		return nil, ""
	}
	if !r.settings.AllowUserPolicy {
		return nil, "the sizes from the recovered execution are ignored, since plugins.oom.allow-user-policy is false"
	}
	all, err := idl.ParseKilledAt(text)
	if err != nil {
		return nil, err.Error() + "; going on without it"
	}
	return all[r.template.GetId().GetName()][r.node.KilledAtKey()], ""
}
