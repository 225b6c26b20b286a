package propeller

import (
	"context"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/k8s"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-oom/flyte-oom/plugin"
)

// resourceHooks sits between Flyte's plugin manager and the wrapped plugin. The manager hides what
// is added to a task context, so the round reaches the hooks in the context.Context.
type resourceHooks struct {
	k8s.Plugin
}

type roundKey struct{}

func roundIn(ctx context.Context) *round {
	r, _ := ctx.Value(roundKey{}).(*round)
	return r
}

func (h resourceHooks) BuildResource(ctx context.Context, task core.TaskExecutionContext) (client.Object, error) {
	r := roundIn(ctx)
	if r == nil {
		return h.Plugin.BuildResource(ctx, task)
	}
	conf := r.conf()
	if r.acts() {
		task = plugin.WithOnOOMConf(task, conf)
	}
	object, err := h.Plugin.BuildResource(ctx, task)
	if err != nil {
		return nil, err
	}
	if r.jobs != nil {
		// Replica groups may share parts of their templates.
		object = object.DeepCopyObject().(client.Object)
	}
	r.setObject(object)
	if r.enforced() {
		r.prepare(ctx, conf)
	}
	return object, nil
}

func (h resourceHooks) GetTaskPhase(ctx context.Context, task k8s.PluginContext, object client.Object) (core.PhaseInfo, error) {
	if r := roundIn(ctx); r != nil {
		r.setObject(object)
	}
	return h.Plugin.GetTaskPhase(ctx, task, object)
}

func (h resourceHooks) OnAbort(ctx context.Context, task core.TaskExecutionContext, object client.Object) (k8s.AbortBehavior, error) {
	if override, ok := h.Plugin.(k8s.PluginAbortOverride); ok {
		return override.OnAbort(ctx, task, object)
	}
	return k8s.AbortBehaviorDeleteDefaultResource(), nil
}
