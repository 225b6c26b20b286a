// Package stock runs Flyte's own plugin manager, and lets a round see and change what it works on.
package stock

import (
	"context"
	"fmt"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	k8sconfig "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/flytek8s/config"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/k8s"
	controllerconfig "github.com/flyteorg/flyte/flytepropeller/pkg/controller/config"
	"github.com/flyteorg/flyte/flytepropeller/pkg/controller/nodes/task/backoff"
	manager "github.com/flyteorg/flyte/flytepropeller/pkg/controller/nodes/task/k8s"
	"github.com/flyteorg/flyte/flytepropeller/pkg/utils"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-oom/flyte-oom/internal/engine/placement"
)

// Plugin behaves exactly as on stock Flyte through the methods of core.Plugin.
type Plugin struct {
	core.Plugin
	// Wrapped is the plugin that builds and reads the pod or job.
	Wrapped k8s.Plugin
}

// Load builds what propeller would build for the entry.
func Load(ctx context.Context, setup core.SetupContext, entry k8s.PluginEntry, kube core.KubeClient) (Plugin, error) {
	var clientset kubernetes.Interface
	if k8sconfig.GetK8sPluginConfig().SendObjectEvents {
		var err error
		if clientset, _, err = utils.GetKubeConfig(ctx, controllerconfig.GetConfig()); err != nil {
			return Plugin{}, fmt.Errorf("connecting to Kubernetes for object events: %w", err)
		}
	}
	wrapped := entry.Plugin
	// The ID only names the manager's metrics, which must differ from those of a stock plugin of the same ID.
	entry.ID, entry.Plugin = "tasks", hooks{wrapped}
	entry.CustomKubeClient = func(context.Context) (core.KubeClient, error) { return hookedKube{kube}, nil }
	loaded, err := manager.NewPluginManagerWithBackOff(ctx, setup, entry, backoff.NewController(ctx),
		manager.NewResourceMonitorIndex(), clientset)
	return Plugin{loaded, wrapped}, err
}

// Build makes the pod or job in place of the wrapped plugin.
type Build func(task core.TaskExecutionContext) (Built, error)

// Built is a pod or job that is about to be created.
type Built struct {
	Object client.Object
	// Chosen means that we chose its size.
	Chosen bool
	// Declared is the object as stock Flyte would build it, if Chosen.
	Declared client.Object
	// A rejection from DryRunPods keeps an object of a chosen size from being created.
	DryRunPods func(context.Context, client.Client) *placement.Rejection
}

// Result is one call of the manager's Handle.
type Result struct {
	Transition core.Transition
	// Object is the pod or job that was built or found, or nil.
	Object client.Object
	// Rejection is set if the API server did not admit an object, because of the size that we chose.
	Rejection *placement.Rejection
}

// Launch has the manager create what build makes, or what the wrapped plugin makes if build is nil.
func (p Plugin) Launch(ctx context.Context, task core.TaskExecutionContext, build Build) (Result, error) {
	c := &call{build: build}
	transition, err := p.Handle(context.WithValue(ctx, callKey{}, c), task)
	return Result{transition, c.object, c.rejection}, err
}

// Watch has the manager look at the pod or job that it has created.
func (p Plugin) Watch(ctx context.Context, task core.TaskExecutionContext) (Result, error) {
	return p.Launch(ctx, task, nil)
}

// FinalizeAndSee also returns the pod or job that the manager has read to do so, or nil.
func (p Plugin) FinalizeAndSee(ctx context.Context, task core.TaskExecutionContext) (client.Object, error) {
	c := &call{}
	err := p.Finalize(context.WithValue(ctx, callKey{}, c), task)
	return c.object, err
}
