package propeller

import (
	"context"
	"fmt"
	"slices"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/k8s"
	"github.com/flyteorg/flyte/flytestdlib/logger"
	"github.com/flyteorg/flyte/flytestdlib/storage"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"

	"github.com/flyte-oom/flyte-oom/internal/safely"
	"github.com/flyte-oom/flyte-oom/internal/takeover"
	"github.com/flyte-oom/flyte-oom/propeller/internal/attempts"
	"github.com/flyte-oom/flyte-oom/propeller/internal/floors"
	"github.com/flyte-oom/flyte-oom/propeller/internal/inputs"
	"github.com/flyte-oom/flyte-oom/propeller/internal/kind"
	"github.com/flyte-oom/flyte-oom/propeller/internal/learning"
	"github.com/flyte-oom/flyte-oom/propeller/internal/node"
	"github.com/flyte-oom/flyte-oom/propeller/internal/patcher"
	"github.com/flyte-oom/flyte-oom/propeller/internal/records"
	"github.com/flyte-oom/flyte-oom/propeller/internal/report"
	"github.com/flyte-oom/flyte-oom/propeller/internal/stock"
)

// Wrap adds OOM retry and learning to a plugin whose resource is a pod. Give the entry an ID of its
// own, and pass the result to pluginmachinery.PluginRegistry().RegisterCorePlugin.
//
// The wrapper resizes the pod that the plugin builds. A plugin that derives something from the size,
// such as a heap, reads it with plugin.OnOOMConfFrom. BuildResource may be called more than once for an
// attempt: first with no sizes in the conf, to find the declared ones, and then with those that it gets.
func Wrap(entry k8s.PluginEntry) core.PluginEntry {
	return wrap(entry, nil, clock.RealClock{})
}

// WrapJob is Wrap for a plugin whose resource is a job, from which an operator makes the pods.
// Under any learn, each group starts at the size that last worked.
func WrapJob(entry k8s.PluginEntry, jobs JobKind) core.PluginEntry {
	return wrap(entry, jobs, clock.RealClock{})
}

// RegisterJob wraps the stock plugin of an ID, and registers the result under "oom-" and that ID. Call it from
// the init function of a package that imports the stock plugin's.
func RegisterJob(stockID string, jobs JobKind) {
	for _, entry := range pluginmachinery.PluginRegistry().GetK8sPlugins() {
		if entry.ID == stockID {
			entry.ID, entry.RegisteredTaskTypes = takeover.Prefix+stockID, slices.Clone(entry.RegisteredTaskTypes)
			registerWrapper(WrapJob(entry, jobs))
		}
	}
}

// wrap takes no JobKind for a plugin that builds a pod.
func wrap(entry k8s.PluginEntry, jobs JobKind, clock clock.WithTicker) core.PluginEntry {
	return core.PluginEntry{
		ID:                  entry.ID,
		RegisteredTaskTypes: entry.RegisteredTaskTypes,
		IsDefault:           entry.IsDefault,
		LoadPlugin: func(ctx context.Context, setup core.SetupContext) (core.Plugin, error) {
			return load(ctx, setup, entry, jobs, clock)
		},
	}
}

func load(ctx context.Context, setup core.SetupContext, entry k8s.PluginEntry, jobs JobKind,
	clock clock.WithTicker) (core.Plugin, error) {
	cfg, err := loadConfig()
	if err != nil {
		return nil, fmt.Errorf("bad flyte-oom configuration: %w", err)
	}
	if _, isPod := entry.ResourceToWatch.(*v1.Pod); !isPod && jobs == nil {
		return nil, fmt.Errorf("plugin %s watches %T and not pods: use WrapJob", entry.ID, entry.ResourceToWatch)
	}
	kube, err := kubeClient(ctx, setup, entry)
	if err != nil {
		return nil, err
	}
	p := &oomPlugin{
		id: entry.ID, kube: kube, clock: clock, policies: newPolicies(cfg), records: records.NewKeeper(),
		attempts: attempts.NewStore(), inputs: inputs.NewMeter(),
		metrics: report.NewMetrics(entry.ID), alarms: startAlarms(ctx, setup.EnqueueOwner(), clock),
	}
	p.stock, err = stock.Load(ctx, setup, entry, kube)
	if err != nil {
		return nil, err
	}
	node.WidenMapCounters()
	if err := p.startSampling(ctx, cfg.Prometheus, clock); err != nil {
		return nil, err
	}
	p.histories, err = learning.New(ctx, *storage.GetConfig(), setup.MetricsScope(), cfg.HistoryTTL, clock,
		func() { p.metrics.Fault(report.MetadataStore) })
	if err != nil {
		return nil, err
	}
	if jobs == nil {
		p.kind = kind.Pods{}
		p.floors = floors.New(kube.GetClient(), clock)
		p.patcher = patcher.Start(ctx, kube.GetClient())
		if cfg.Prometheus == nil {
			p.whyNoResize = "resize needs plugins.oom.prometheus, so the task grows only by a retry"
		}
		return p, nil
	}
	if elsewhere, ok := jobs.(Abstainer); ok && elsewhere.Abstain() != "" {
		return abstaining{p, elsewhere.Abstain()}, nil
	}
	watch, err := kind.WatchJobs(ctx, entry.ID, jobs.Locate, kube.GetCache(), p.alarms.Add)
	if err != nil {
		return nil, fmt.Errorf("watching the pods of %s: %w", entry.ID, err)
	}
	p.kind = kind.Jobs{JobKind: jobs, Watch: watch}
	_, p.ignoresPlatformLimit = jobs.(JobKindWithoutPlatformLimit)
	p.whyNoResize = "resize does not apply to tasks of the plugin " + p.id + ", so they grow only by a retry"
	return p, nil
}

func kubeClient(ctx context.Context, setup core.SetupContext, entry k8s.PluginEntry) (core.KubeClient, error) {
	if entry.CustomKubeClient != nil {
		if custom, err := entry.CustomKubeClient(ctx); custom != nil || err != nil {
			return custom, err
		}
	}
	return setup.KubeClient(), nil
}

// startAlarms returns a queue that wakes a workflow when a wait is over, sooner than propeller's periodic
// pass would. It keeps the earliest alarm of each workflow, and the round that follows sets the next.
func startAlarms(ctx context.Context, wake core.EnqueueOwner,
	clock clock.WithTicker) workqueue.TypedDelayingInterface[types.NamespacedName] {
	alarms := workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[types.NamespacedName]{
		Clock: clock,
	})
	safely.Serve(ctx, "waking a workflow", alarms, 1, func(workflow types.NamespacedName) {
		if err := wake(workflow); err != nil {
			logger.Warnf(ctx, "flyte-oom: cannot wake workflow %s: %v", workflow, err)
		}
	})
	return alarms
}
