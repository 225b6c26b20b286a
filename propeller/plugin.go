package propeller

import (
	"context"
	"sync"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/k8s"
	manager "github.com/flyteorg/flyte/flytepropeller/pkg/controller/nodes/task/k8s"
	lru "github.com/hashicorp/golang-lru/v2"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/propeller/internal/safely"
)

// oomPlugin wraps Flyte's plugin manager. A call that it passes on with no round in the context
// behaves exactly as on stock Flyte.
type oomPlugin struct {
	core.Plugin

	id         string
	properties k8s.PluginProperties
	kube       core.KubeClient
	policies   *policies
	metrics    *metrics
	alarms     *alarms
	states     *lru.Cache[string, manager.PluginState]
	saved      *lru.Cache[elementAttempt, *idl.Record]
	reports    *lru.Cache[plainReport, *structpb.Struct]
	// histories is nil for a plugin that does not learn.
	histories *histories
	// jobs is nil for a plugin that builds a pod.
	jobs *jobWatch

	warnUnsupported sync.Once
}

func (p *oomPlugin) GetID() string { return p.id }

func (p *oomPlugin) Handle(ctx context.Context, task core.TaskExecutionContext) (transition core.Transition, err error) {
	var r *round
	returned := safely.Run(ctx, "handling a task", func() {
		switch r = p.begin(ctx, task); {
		case r == nil:
		case r.launching():
			transition, err = r.launch(ctx)
		default:
			transition, err = r.watch(ctx)
		}
	})
	if !returned {
		p.metrics.fault(faultPanic)
	}
	switch {
	case r == nil:
		return p.Plugin.Handle(ctx, task)
	case !returned:
		return p.Plugin.Handle(ctx, r.task)
	default:
		return transition, err
	}
}

// Finalize also ends the pod of a failed map element whose sidecar lives on. Flyte does that for an
// ordinary node, but forgets an element's request for clean-up.
func (p *oomPlugin) Finalize(ctx context.Context, task core.TaskExecutionContext) (err error) {
	safely.Run(ctx, "finalizing a task", func() {
		if r := p.begin(ctx, task); r != nil && r.leftPodRunning(ctx) {
			err = p.Abort(ctx, task)
		}
	})
	if err != nil {
		return err
	}
	return p.Plugin.Finalize(ctx, task)
}
