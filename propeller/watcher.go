package propeller

import (
	"context"
	"slices"

	idlcore "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flytestdlib/logger"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine"
	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
	"github.com/flyte-oom/flyte-oom/propeller/internal/kind"
)

// watcher has the stock plugin look at the pod or job, and adds what Flyte leaves out.
type watcher struct{ *round }

func (w watcher) Observe(ctx context.Context) (engine.Status, error) {
	if w.raised != nil {
		return *w.raised, nil
	}
	result, err := w.plugin.stock.Watch(ctx, w.node.Task)
	if err != nil {
		return engine.Status{}, err
	}
	w.transition = result.Transition
	w.see(ctx, result.Object)
	if result.Object != nil && !w.canRead(result.Object) {
		return engine.Status{State: engine.Exited}, nil
	}
	phase := result.Transition.Info()
	seen := engine.Status{Workload: w.workload, Launched: w.workload.Launched()}
	if result.Object != nil {
		seen.Wait = kind.WaitOf(w.attempt, result.Object.GetUID(), w.workload, !phase.Phase().IsTerminal(), w.now)
		// A deletion says nothing about the size of what has not started, unless the scheduler has turned that down.
		if result.Object.GetDeletionTimestamp() != nil && phase.Phase().IsFailure() && seen.Wait.Started.IsZero() &&
			seen.Wait.Message == "" {
			w.object, w.workload, seen = nil, workload.Workload{}, engine.Status{}
		}
	}
	if phase.Phase().IsTerminal() && w.policy.GetResize() {
		// Flyte passes on no event of a map element that keeps running, so the last event carries the obstacle.
		w.remarks = append(w.remarks, w.attempt.Get().Obstacle)
	}
	if !idl.Enabled(w.policy) {
		return seen, nil
	}
	if phase.Phase().IsTerminal() {
		// A lone pod learns from the query that follows its end, which has every sample and its CPU too.
		if w.uses = w.measure(); w.uses[""].Peak.Source != sizing.Prometheus {
			seen.Uses = w.uses
		}
	}
	if state := w.attempt.Get(); w.workload.Gone() && state.Resized != nil {
		seen.Launched, seen.Wait.Started = *state.Resized, state.RunsSince // Its stamp has gone with it.
	} else if w.learns() && (w.isJob() || w.workload.Gone()) {
		seen.Declared = func() sizing.Sizes { return w.declared(ctx) }
	}
	switch {
	case phase.Phase().IsSuccess():
		return afterExit(ctx, w.round, seen)
	case phase.Phase().IsFailure():
		seen.State = engine.Failed
		seen.Stock = engine.Verdict{Err: phase.Err(), Retry: phase.Phase() == core.PhaseRetryableFailure}
		return w.afterFailure(ctx, seen), nil
	case w.workload.OutlivedBySidecar():
		seen.Stock = engine.Verdict{Retry: true, Err: &idlcore.ExecutionError{
			Code: "PrimaryContainerFailed", Kind: idlcore.ExecutionError_USER,
			Message: "the primary container failed while another container went on running",
		}}
	}
	return seen, nil
}

func (w watcher) afterFailure(ctx context.Context, seen engine.Status) engine.Status {
	if seen.Workload.Gone() {
		return seen
	}
	seen.EvidenceWait = w.plugin.kind.EvidenceWait(w.object, w.now)
	// Where a kind has to say whom the file blames, the task's exit may not be any pod's.
	if seen.Workload.Blame != nil || slices.ContainsFunc(seen.Workload.Pods, kind.MayHaveLeftErrorFile) {
		var err error
		seen.ErrorFile, err = w.plugin.stock.ErrorFile(ctx, w.node.Task)
		if err != nil {
			logger.Warnf(ctx, "flyte-oom: cannot read the task's error file: %v", err)
			w.remarks = append(w.remarks, "the task's error file could not be read, so only the pod was examined")
		}
	}
	// A pod that we did not launch has no stamp to tell its own containers from injected ones.
	if len(seen.Launched.Sizes) > 1 && !workload.Stamped(seen.Workload.Primary()) {
		if ours := w.declared(ctx); ours != nil {
			seen.Launched.Sizes = ours
		}
	}
	return seen
}

// declared returns nil if the workload cannot be built.
func (w watcher) declared(ctx context.Context) sizing.Sizes {
	built, err := w.plugin.stock.Wrapped.BuildResource(ctx, w.node.Task)
	if err != nil {
		return nil
	}
	_, draft := w.draft(built)
	return draft.Sizes()
}
