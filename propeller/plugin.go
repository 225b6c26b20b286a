package propeller

import (
	"context"
	"sync"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flytestdlib/logger"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"

	"github.com/flyte-oom/flyte-oom/internal/safely"
	"github.com/flyte-oom/flyte-oom/propeller/internal/attempts"
	"github.com/flyte-oom/flyte-oom/propeller/internal/floors"
	"github.com/flyte-oom/flyte-oom/propeller/internal/follower"
	"github.com/flyte-oom/flyte-oom/propeller/internal/inputs"
	"github.com/flyte-oom/flyte-oom/propeller/internal/kind"
	"github.com/flyte-oom/flyte-oom/propeller/internal/learning"
	"github.com/flyte-oom/flyte-oom/propeller/internal/node"
	"github.com/flyte-oom/flyte-oom/propeller/internal/patcher"
	"github.com/flyte-oom/flyte-oom/propeller/internal/records"
	"github.com/flyte-oom/flyte-oom/propeller/internal/report"
	"github.com/flyte-oom/flyte-oom/propeller/internal/sampler"
	"github.com/flyte-oom/flyte-oom/propeller/internal/stock"
)

// oomPlugin is the core.Plugin that propeller calls.
type oomPlugin struct {
	id        string
	stock     stock.Plugin
	kind      kind.Kind
	kube      core.KubeClient
	clock     clock.PassiveClock
	policies  *policies
	records   records.Keeper
	histories *learning.Memory
	inputs    *inputs.Meter
	floors    *floors.Floors
	patcher   *patcher.Patcher
	attempts  *attempts.Store
	// sampler is nil with no Prometheus.
	sampler  *sampler.Sampler
	follower *follower.Follower
	// whyNoResize is empty if a pod can grow in place.
	whyNoResize          string
	ignoresPlatformLimit bool
	metrics              *report.Metrics
	alarms               workqueue.TypedDelayingInterface[types.NamespacedName]

	warnUnsupported sync.Once
}

func (p *oomPlugin) GetID() string { return p.id }

func (p *oomPlugin) GetProperties() core.PluginProperties { return p.stock.GetProperties() }

func (p *oomPlugin) Abort(ctx context.Context, task core.TaskExecutionContext) error {
	return p.stock.Abort(ctx, task)
}

// Handle runs one round. A task with no policy, and a round in which we panic, go to the stock plugin.
func (p *oomPlugin) Handle(ctx context.Context,
	task core.TaskExecutionContext) (transition core.Transition, err error) {
	handled := false
	p.guard(ctx, "handling a task", func() {
		r := p.begin(ctx, task)
		if r == nil {
			return
		}
		transition, err = r.play(ctx)
		handled = true
	})
	if !handled {
		return p.stock.Handle(ctx, task)
	}
	return transition, err
}

// Finalize is the only call between two attempts. It also ends the pod of a failed map element whose sidecar lives on.
// Flyte does that for an ordinary node, but forgets an element's request for clean-up.
func (p *oomPlugin) Finalize(ctx context.Context, task core.TaskExecutionContext) error {
	p.follower.Forget(node.PodName(task))
	defer p.attemptOf(task).Clear()
	object, err := p.stock.FinalizeAndSee(ctx, task)
	if current, _ := node.Of(task); err != nil || !current.IsElement {
		return err
	}
	p.guard(ctx, "finalizing a task", func() {
		r := p.begin(ctx, task)
		pod, _ := object.(*v1.Pod)
		livesOn := pod != nil && (pod.Status.Phase == v1.PodRunning || pod.Status.Phase == v1.PodPending)
		if r != nil && r.enforces() && livesOn && r.node.LastPhase.IsFailure() {
			err = p.Abort(ctx, task)
		}
	})
	return err
}

// begin returns nil if the task is to run as on stock Flyte.
func (p *oomPlugin) begin(ctx context.Context, task core.TaskExecutionContext) *round {
	current, ok := node.Of(task)
	if !ok {
		p.metrics.Fault(report.UnsupportedFlyte)
		p.warnUnsupported.Do(func() {
			logger.Errorf(ctx, "flyte-oom: OOM POLICIES HAVE NO EFFECT in plugin %s: the task context %T lacks the node's "+
				"status. Build propeller with the Flyte version that flyte-oom names in its go.mod.", p.id, task)
		})
		return nil
	}
	template, err := task.TaskReader().Read(ctx)
	if err != nil {
		return nil // The stock plugin meets the same error and reports it.
	}
	rules := p.policies.of(current, template)
	if rules.stock() {
		return nil
	}
	r := &round{plugin: p, rules: rules, node: current, attempt: p.attemptOf(task), template: template, now: p.clock.Now()}
	if r.enforces() {
		current.CorrectLateStart(r.attempt, r.now)
	}
	return r
}

func (p *oomPlugin) attemptOf(task core.TaskExecutionContext) attempts.Attempt {
	return p.attempts.Of(attempts.Key{
		Workflow: task.TaskExecutionMetadata().GetOwnerReference().UID, Pod: node.PodName(task).Name,
	})
}

// findPod returns the attempt's pod from propeller's cache, or nil.
func (p *oomPlugin) findPod(ctx context.Context, task core.TaskExecutionContext) *v1.Pod {
	pod := &v1.Pod{}
	if p.kube.GetClient().Get(ctx, node.PodName(task), pod) != nil {
		return nil
	}
	return pod
}

func (p *oomPlugin) guard(ctx context.Context, what string, f func()) {
	if !safely.Run(ctx, what, f) {
		p.metrics.Fault(report.Panic)
	}
}
