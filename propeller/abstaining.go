package propeller

import (
	"context"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/propeller/internal/node"
)

// abstaining is the stock plugin, except that it tells a task why its policy has no effect.
type abstaining struct {
	*oomPlugin
	why string
}

func (a abstaining) Handle(ctx context.Context, task core.TaskExecutionContext) (core.Transition, error) {
	transition, err := a.stock.Handle(ctx, task)
	a.guard(ctx, "noting a policy with no effect", func() {
		info := transition.Info().Info()
		if current, _ := node.Of(task); err != nil || info == nil || current.LastPhase != core.PhaseUndefined {
			return
		}
		if r := a.begin(ctx, task); r != nil && idl.Enabled(r.policy) {
			info.AdditionalReasons = append(info.AdditionalReasons,
				core.ReasonInfo{Reason: "the OOM policy has no effect, since " + a.why, OccurredAt: &r.now})
		}
	})
	return transition, err
}

func (a abstaining) Finalize(ctx context.Context, task core.TaskExecutionContext) error {
	return a.stock.Finalize(ctx, task)
}
