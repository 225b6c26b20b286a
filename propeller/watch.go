package propeller

import (
	"context"
	"slices"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flytestdlib/logger"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/decision/facts"
	"github.com/flyte-oom/flyte-oom/internal/decision/plan"
	"github.com/flyte-oom/flyte-oom/internal/decision/stamp"
	"github.com/flyte-oom/flyte-oom/internal/decision/verdict"
	"github.com/flyte-oom/flyte-oom/internal/decision/wall"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
	"github.com/flyte-oom/flyte-oom/propeller/internal/attempt"
	"github.com/flyte-oom/flyte-oom/propeller/internal/workload"
)

// watch is a round in which the attempt's pod or job has been created.
func watch(ctx context.Context, r *round) (step, error) {
	result, err := r.plugin.stock.Watch(ctx, r.node.Task)
	if err != nil {
		return step{}, err
	}
	work, phase := r.view(result.Object), result.Transition.Info().Phase()

	// The record may also hold kills that this very attempt has survived.
	before := r.node.Attempt
	if work.HasRestarts() || (phase.IsFailure() && !r.plugin.kind.IsPod()) {
		before++
	}
	s, err := r.gather(ctx, before)
	s.workload, s.transition, s.undecided = work, result.Transition, err != nil
	if spec := work.Spec(); spec.Stamp().Origin != facts.Declared || r.policy.GetResize() || wall.StarvedSandbox(spec.Pod()) != "" {
		s.launched, s.wait = spec.Launched(), r.plugin.waits.Of(work.Pods(ctx), r.now)
	}
	if phase.IsTerminal() && r.policy.GetResize() {
		// Flyte passes on no event of a map element that keeps running, so the last one has to tell.
		s = s.noted(r.plugin.resizer.Recall(attempt.PodName(r.node.Task)).Obstacle)
	}
	switch {
	case s.undecided || !idl.Enabled(r.policy):
		return s, nil
	case phase.IsSuccess():
		return afterExit(ctx, r, s)
	case phase.IsFailure():
		return afterFailure(ctx, r, s), nil
	default:
		return whileRunning(ctx, r, s), nil
	}
}

func whileRunning(ctx context.Context, r *round, s step) step {
	if s.workload.Stranded() {
		// Stock Flyte would wait for ever. That is ours to end if memory may be the cause.
		diagnosis, _ := s.workload.Diagnose(ctx, s.clues())
		if r.acts() && (len(diagnosis.Kills) > 0 || s.launched.BelowDeclared()) {
			s.transition = core.DoTransition(core.PhaseInfoRetryableFailureWithCleanup("PrimaryContainerFailed",
				"the primary container failed while another container went on running", s.transition.Info().Info()))
			return afterFailure(ctx, r, s)
		}
	}
	s.outcome, s.wakeAfter = verdict.Unfinished(s.attempt, s.launched, s.wait)
	if s.outcome.Verdict == nil {
		s.resize = decideResize(r, s)
	}
	if s.workload.HasRestarts() && s.outcome.Verdict == nil {
		s.outcome.Record = verdict.Survived(s.attempt, s.workload.Spec().Launched(), s.workload.Survived(ctx, s.clues()))
	}
	return s
}

func afterFailure(ctx context.Context, r *round, s step) step {
	clues := s.clues()
	diagnosis, note := s.workload.Diagnose(ctx, clues)
	if !slices.ContainsFunc(diagnosis.Kills, diagnose.Kill.Conclusive) && !diagnosis.Disrupted && slices.ContainsFunc(s.workload.Pods(ctx), workload.MayHaveLeftErrorFile) {
		var err error
		if clues.ErrorFile, err = r.plugin.stock.ErrorFile(ctx, r.node.Task); err != nil {
			logger.Warnf(ctx, "flyte-oom: cannot read the task's error file: %v", err)
			s = s.noted("the task's error file could not be read, so only the pod was examined")
		}
		diagnosis, note = s.workload.Diagnose(ctx, clues)
	}
	if len(diagnosis.Kills) == 0 && r.acts() {
		if s.wakeAfter = s.workload.Settling(r.now); s.wakeAfter > 0 {
			s.undecided = true
			return s
		}
	}
	phase := s.transition.Info()
	return judge(ctx, r, s.noted(note), diagnosis, verdict.Verdict{Err: phase.Err(), Retry: phase.Phase() == core.PhaseRetryableFailure})
}

func judge(ctx context.Context, r *round, s step, diagnosis diagnose.Diagnosis, stock verdict.Verdict) step {
	s.launched = r.launched(s.workload.Spec())
	if memo := r.plugin.resizer.Recall(attempt.PodName(r.node.Task)); s.workload.Spec().Object == nil && len(memo.Launched.Began) > 0 {
		s.launched, s.wait.Started = memo.Launched, memo.Started
	} else if s.workload.Spec().Object == nil {
		if try, wasOne := deletedFreeTry(ctx, r, s.attempt); wasOne {
			s.launched, s.wait.Started = try, s.attempt.Terms.Started
		}
	}
	failure := verdict.Failure{Attempt: s.attempt, Launched: s.launched, Wait: s.wait, Diagnosis: diagnosis, Stock: stock}
	// A pod that we did not launch has no stamp to tell its own containers from injected ones.
	if slices.ContainsFunc(diagnosis.Kills, func(kill diagnose.Kill) bool { return kill.ID.Name != "" }) && !stamp.On(s.workload.Spec().Primary()) {
		if built, err := r.plugin.stock.Wrapped.BuildResource(ctx, r.node.Task); err == nil {
			failure.Launched.Sizes = r.view(built).Spec().Declared()
		}
	}
	if r.observes() {
		s.outcome = verdict.Forecast(failure)
	} else {
		s.outcome = verdict.Judge(failure)
	}
	return s
}

// deletedFreeTry plans the attempt again, since its stamp has gone with its pod. If the history has changed
// since the launch, the answer may be wrong; the task then has one attempt more, or spends a system retry.
func deletedFreeTry(ctx context.Context, r *round, attempt facts.Attempt) (facts.Launched, bool) {
	if !r.acts() || !attempt.Learns() || !r.plugin.kind.IsPod() {
		return facts.Launched{}, false
	}
	built, err := r.plugin.stock.Wrapped.BuildResource(ctx, r.node.Task)
	if err != nil {
		return facts.Launched{}, false
	}
	known, _ := launchFacts(ctx, r, attempt, r.view(built).Spec().Declared())
	launched := plan.Start(known).Launched
	return launched, launched.FreeTry()
}

func (s step) clues() workload.Clues {
	clues := workload.Clues{Policy: s.attempt.Policy}
	if s.attempt.Record.Counted(s.attempt.Number) {
		clues.Seen = s.attempt.Record.Seen
	}
	return clues
}
