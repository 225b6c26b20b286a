package propeller

import (
	"context"
	"slices"

	idlcore "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	manager "github.com/flyteorg/flyte/flytepropeller/pkg/controller/nodes/task/k8s"
	"github.com/flyteorg/flyte/flytestdlib/logger"
	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/plugin/sizing"
	"github.com/flyte-oom/flyte-oom/propeller/config"
)

// round is one call of Handle for a task that has a policy layer. Nothing in it outlives the call.
type round struct {
	*oomPlugin
	*rules
	task     *statefulContext
	node     nodeContext
	template *idlcore.TaskTemplate
	scope    config.Scope
	// lastPhase and lastVersion are those of the last event.
	lastPhase   core.Phase
	lastVersion uint32

	// object is the pod or job that was built or found. It stays nil if there is none.
	object client.Object
	groups []ReplicaGroup
	// mark is empty until stamp has read it.
	mark stamp
	// record is nil until it is loaded, and if there is none.
	record *idl.Record
	notes  []string
	// asDeclared is set when the cluster has refused a learnt size.
	asDeclared bool
}

// begin returns nil if the task is to run as on stock Flyte.
func (p *oomPlugin) begin(ctx context.Context, task core.TaskExecutionContext) *round {
	node, ok := task.(nodeContext)
	if !ok {
		p.metrics.fault(faultUnsupported)
		p.warnUnsupported.Do(func() {
			logger.Errorf(ctx, "flyte-oom: OOM POLICIES HAVE NO EFFECT in plugin %s: the task context %T lacks the node's status. "+
				"Build propeller with the Flyte version that flyte-oom names in its go.mod.", p.id, task)
		})
		return nil
	}
	template, err := task.TaskReader().Read(ctx)
	if err != nil {
		return nil // The stock plugin meets the same error and reports it.
	}
	metadata := task.TaskExecutionMetadata()
	id := metadata.GetTaskExecutionID().GetID()
	execution := id.GetNodeExecutionId().GetExecutionId()
	inputs := policyInputs{
		scope:  config.Scope{Project: execution.GetProject(), Domain: execution.GetDomain()},
		layers: config.UserLayers{NodeName: node.Node().GetName(), Execution: metadata.GetAnnotations()[idl.PolicyKey]},
	}
	inputs.layers.TaskConfig, inputs.layers.TaskAnnotation = idl.TaskPolicyTexts(template)
	rules := p.policies.resolve(inputs)
	if rules.stock() {
		return nil
	}
	last := node.NodeStateReader().GetTaskNodeState()
	return &round{
		oomPlugin: p, rules: rules, node: node, template: template, scope: inputs.scope,
		task:      &statefulContext{task, last.PluginState, uint8(last.PluginStateVersion), p.states},
		lastPhase: last.PluginPhase, lastVersion: last.PluginPhaseVersion,
	}
}

func (r *round) callStock(ctx context.Context) (core.Transition, error) {
	return r.Plugin.Handle(context.WithValue(ctx, roundKey{}, r), r.task)
}

// launching reports whether the plugin manager is about to create the resource.
func (r *round) launching() bool {
	var state manager.PluginState
	_, err := r.task.Get(&state)
	return err == nil && state.Phase == manager.PluginPhaseNotStarted
}

func (r *round) attempt() uint32 { return r.node.NodeStatus().GetAttempts() }

func (r *round) ceiling() sizing.Ceiling {
	var platform int64
	if resources := r.task.TaskExecutionMetadata().GetPlatformResources(); resources != nil {
		platform = idl.QuantityBytes(resources.Limits[v1.ResourceMemory])
	}
	return sizing.LowestCeiling(r.limit, r.settings.MaxMemory, platform)
}

func (r *round) note(text string) {
	if !slices.Contains(r.notes, text) {
		r.notes = append(r.notes, text)
	}
}
