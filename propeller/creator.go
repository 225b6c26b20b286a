package propeller

import (
	"cmp"
	"context"
	"slices"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	k8sconfig "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/flytek8s/config"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/utils"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/plugins/k8s/pod"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine"
	"github.com/flyte-oom/flyte-oom/internal/engine/placement"
	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
	"github.com/flyte-oom/flyte-oom/plugin"
	"github.com/flyte-oom/flyte-oom/propeller/internal/kind"
	"github.com/flyte-oom/flyte-oom/propeller/internal/node"
	"github.com/flyte-oom/flyte-oom/propeller/internal/stock"
)

// creator has the stock plugin create the pod or job.
type creator struct{ *round }

func (c creator) Create(ctx context.Context, order engine.Order) (engine.Creation, error) {
	plan := order.Plan
	var build stock.Build
	if plan != nil {
		build = func(task core.TaskExecutionContext) (stock.Built, error) { return c.build(ctx, task, plan) }
	}
	if c.enforces() {
		c.node.Task = node.WithAttempts(c.node, order.Attempts)
	}
	task := c.node.Task
	if order.Checkpoint != nil {
		task = node.Resuming(task, *order.Checkpoint)
	}
	result, err := c.plugin.stock.Launch(ctx, task, build)
	c.transition = result.Transition
	c.see(ctx, result.Object)

	phase := result.Transition.Info()
	creation := engine.Creation{Created: phase.Phase() == core.PhaseQueued, Rejection: result.Rejection}
	if plan == nil {
		creation.Declared = c.workload.Sizes()
	}
	if phase.Phase() == core.PhaseWaitingForResources {
		creation.Waiting = cmp.Or(phase.Reason(), "waiting for resources")
	}
	// If the launch is a repeated one, the pod from the first time is kept. The history may have given that another size.
	if creation.Created && plan != nil && c.learns() && result.Object.GetUID() == "" {
		if existing := c.plugin.findPod(ctx, c.node.Task); existing != nil {
			c.see(ctx, existing)
			creation.Existing = ptr.To(c.workload.Launched())
		}
	}
	return creation, err
}

func (c creator) build(ctx context.Context, task core.TaskExecutionContext,
	planFor func(sizing.Sizes) engine.Plan) (stock.Built, error) {
	object, declared, err := c.buildWith(ctx, task, engine.Plan{})
	if err != nil {
		return stock.Built{}, err
	}
	if !c.canRead(object) {
		return stock.Built{Object: object}, nil
	}
	plan := planFor(declared.Sizes())
	asDeclared := object
	sized := declared
	switch {
	case !plan.Changed() && plan.OOMs == 0:
	case c.plugin.stock.Wrapped == pod.DefaultPodPlugin:
		// It reads no OnOOMConf, so a second build would give the same pod.
		object, sized = c.draft(object.DeepCopyObject().(client.Object))
	default:
		// The wrapped plugin may size its own pod, or derive something from the size.
		if object, sized, err = c.buildWith(ctx, task, plan); err != nil {
			return stock.Built{}, err
		}
	}
	sized.Apply(plan.Change, plan.Launched, asksForLog(c.policy))
	if plan.MayLower() {
		workload.SetCPURequest(sized.Primary(), plan.CPU)
		protectFromKarpenter(object)
	}
	c.restated = c.plugin.kind.Restate(object, sized, declared)
	dryRunPods := func(ctx context.Context, kube client.Client) *placement.Rejection {
		return c.plugin.kind.DryRunPods(ctx, kind.DryRun{Client: kube, Namespace: object.GetNamespace()}, sized, declared)
	}
	return stock.Built{Object: object, Chosen: plan.Changed(), Declared: asDeclared, DryRunPods: dryRunPods}, nil
}

func (c creator) buildWith(ctx context.Context, task core.TaskExecutionContext, plan engine.Plan) (client.Object,
	workload.Workload, error) {
	if idl.Enabled(c.policy) {
		task = plugin.WithOnOOMConf(task, plugin.OnOOMConf{
			Factor:             idl.Factor(c.policy),
			Limit:              sizing.Quantity(bookkeeper(c).ceilings().Memory.Bytes),
			Exceptions:         slices.Clone(c.policy.GetExceptions().GetNames()),
			OOMCount:           plan.OOMs,
			Sizes:              plan.Change.Sizes.Of(sizing.Memory),
			AllowBelowDeclared: plan.Change.MayLower,
		})
	}
	built, err := c.plugin.stock.Wrapped.BuildResource(ctx, task)
	if err != nil {
		return nil, workload.Workload{}, err
	}
	object, draft := c.draft(built)
	return object, draft, nil
}

// protectFromKarpenter keeps it from draining a node that lowered requests make look idle. A value from the pod's
// template or from Flyte's default annotations stays.
func protectFromKarpenter(object client.Object) {
	const key = "karpenter.sh/do-not-disrupt"
	object.SetAnnotations(utils.UnionMaps(map[string]string{
		key: cmp.Or(k8sconfig.GetK8sPluginConfig().DefaultAnnotations[key], "true"),
	}, object.GetAnnotations()))
}

// asksForLog reports whether a policy names evidence that only a log shows. The end of a log can hold secrets, and
// Flyte copies it into events and into its own log, so no other policy asks the kubelet for it.
func asksForLog(policy *idl.Policy) bool {
	named := len(policy.GetMessages().GetValues()) > 0 || len(policy.GetExceptions().GetNames()) > 0
	return idl.Enabled(policy) && (named || policy.GetSigkill())
}
