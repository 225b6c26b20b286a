package stock

import (
	"context"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/k8s"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// call travels in the context.Context, since the manager hides what is added to a task's context.
type call struct {
	build  Build
	object client.Object
}

type callKey struct{}

// hooks sits between Flyte's plugin manager and the wrapped plugin.
type hooks struct {
	k8s.Plugin
}

func (h hooks) BuildResource(ctx context.Context, task core.TaskExecutionContext) (client.Object, error) {
	c, _ := ctx.Value(callKey{}).(*call)
	if c == nil || c.build == nil {
		return h.Plugin.BuildResource(ctx, task)
	}
	object, err := c.build(task)
	if err == nil {
		c.object = object
	}
	return object, err
}

func (h hooks) OnAbort(ctx context.Context, task core.TaskExecutionContext, object client.Object) (k8s.AbortBehavior, error) {
	if override, ok := h.Plugin.(k8s.PluginAbortOverride); ok {
		return override.OnAbort(ctx, task, object)
	}
	return k8s.AbortBehaviorDeleteDefaultResource(), nil
}

// hookedKube sits between Flyte's plugin manager and Kubernetes.
type hookedKube struct {
	core.KubeClient
}

func (k hookedKube) GetClient() client.Client { return hookedClient{k.KubeClient.GetClient()} }

type hookedClient struct {
	client.Client
}

func (h hookedClient) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	err := h.Client.Get(ctx, key, object, options...)
	if c, ok := ctx.Value(callKey{}).(*call); ok && err == nil {
		c.object = object
	}
	return err
}
