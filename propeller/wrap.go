package propeller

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
	"google.golang.org/protobuf/types/known/structpb"
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/flyte-oom/flyte-oom/idl"
)

// Wrap adds OOM retry to a plugin whose resource is a pod. Give the entry an ID of its own, and pass
// the result to pluginmachinery.PluginRegistry().RegisterCorePlugin.
//
// The wrapper resizes the pod that the plugin builds. The plugin can read the sizes with
// plugin.OnOOMConfFrom. The policy key learn does not apply.
func Wrap(entry k8s.PluginEntry) core.PluginEntry {
	return wrap(entry, options{})
}

// WrapJob is Wrap for a plugin whose resource is a job, from which an operator makes the pods.
func WrapJob(entry k8s.PluginEntry, kind JobKind) core.PluginEntry {
	return wrap(entry, options{kind: kind})
}

type options struct {
	// kind is nil for a plugin that builds a pod.
	kind   JobKind
	learns bool
}

func wrap(entry k8s.PluginEntry, opts options) core.PluginEntry {
	return core.PluginEntry{
		ID:                  entry.ID,
		RegisteredTaskTypes: entry.RegisteredTaskTypes,
		IsDefault:           entry.IsDefault,
		LoadPlugin: func(ctx context.Context, setup core.SetupContext) (core.Plugin, error) {
			return load(ctx, setup, entry, opts)
		},
	}
}

func load(ctx context.Context, setup core.SetupContext, entry k8s.PluginEntry, opts options) (core.Plugin, error) {
	cfg, err := loadConfig()
	if err != nil {
		return nil, fmt.Errorf("bad flyte-oom configuration: %w", err)
	}
	if _, isPod := entry.ResourceToWatch.(*v1.Pod); !isPod && opts.kind == nil {
		return nil, fmt.Errorf("plugin %s watches %T and not pods: use WrapJob", entry.ID, entry.ResourceToWatch)
	}
	kube := setup.KubeClient()
	if entry.CustomKubeClient != nil {
		custom, err := entry.CustomKubeClient(ctx)
		if err != nil {
			return nil, err
		}
		if custom != nil {
			kube = custom
		}
	}
	stock, err := loadManager(ctx, setup, entry, kube)
	if err != nil {
		return nil, err
	}
	p := &oomPlugin{
		Plugin:     stock,
		id:         entry.ID,
		properties: entry.Plugin.GetProperties(),
		kube:       kube,
		policies:   newPolicies(cfg),
		metrics:    newMetrics(setup.MetricsScope()),
		states:     newCache[string, manager.PluginState](1024),
		saved:      newCache[elementAttempt, *idl.Record](4096),
		reports:    newCache[plainReport, *structpb.Struct](1024),
		alarms:     newAlarms(ctx, setup.EnqueueOwner()),
	}
	if opts.learns {
		p.histories = &histories{lifetime: ctx, ttl: cfg.HistoryTTL}
	}
	if opts.kind != nil {
		if p.jobs, err = watchJobs(ctx, entry.ID, opts.kind, kube.GetCache(), p.alarms.wake); err != nil {
			return nil, fmt.Errorf("watching the pods of %s: %w", entry.ID, err)
		}
	}
	return p, nil
}

// loadManager builds what propeller would build for the entry, around our resource hooks.
func loadManager(ctx context.Context, setup core.SetupContext, entry k8s.PluginEntry, kube core.KubeClient) (core.Plugin, error) {
	var clientset kubernetes.Interface
	if k8sconfig.GetK8sPluginConfig().SendObjectEvents {
		var err error
		if clientset, _, err = utils.GetKubeConfig(ctx, controllerconfig.GetConfig()); err != nil {
			return nil, fmt.Errorf("connecting to Kubernetes for object events: %w", err)
		}
	}
	// The ID only names the manager's metrics, which must differ from those of oom-pod's twin.
	entry.ID = "tasks"
	entry.Plugin = resourceHooks{entry.Plugin}
	entry.CustomKubeClient = func(context.Context) (core.KubeClient, error) { return kube, nil }
	return manager.NewPluginManagerWithBackOff(ctx, setup, entry, backoff.NewController(ctx), manager.NewResourceMonitorIndex(), clientset)
}
