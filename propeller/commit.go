package propeller

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flytestdlib/logger"
	"google.golang.org/protobuf/proto"
	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/internal/decision/facts"
	"github.com/flyte-oom/flyte-oom/internal/decision/plan"
	"github.com/flyte-oom/flyte-oom/internal/decision/resize"
	"github.com/flyte-oom/flyte-oom/internal/decision/verdict"
	"github.com/flyte-oom/flyte-oom/internal/decision/wall"
	"github.com/flyte-oom/flyte-oom/internal/usage"
	"github.com/flyte-oom/flyte-oom/propeller/internal/learning"
	"github.com/flyte-oom/flyte-oom/propeller/internal/report"
	"github.com/flyte-oom/flyte-oom/propeller/internal/sampler"
	"github.com/flyte-oom/flyte-oom/propeller/internal/workload"
)

// step is what a round has found and decided, before any of it takes effect.
type step struct {
	attempt  facts.Attempt
	workload workload.Workload
	// launched and wait are left empty for a healthy attempt at its declared size.
	launched facts.Launched
	wait     wall.Wait
	// transition is what Flyte gets unless the outcome has a verdict.
	transition core.Transition
	outcome    verdict.Outcome
	// resize is nil unless the pod runs and may grow in place.
	resize *resize.Step
	// reason is for the event of a launch or a resize.
	reason string
	// wouldStart is the size that observe mode has not given the attempt.
	wouldStart string
	// unmeasured is a success that would teach more with a peak from Prometheus, or nil.
	unmeasured *verdict.Success
	notes      []string
	// unreadable says why a record was passed over.
	unreadable error
	// undecided keeps an attempt that has ended from being reported so, until a later round decides it.
	undecided bool
	wakeAfter time.Duration
	// judged means that the step that judged the error file has committed for both.
	judged bool
}

// noted returns the step with more notes. It skips empty ones.
func (s step) noted(notes ...string) step {
	for _, note := range notes {
		if note != "" {
			s.notes = append(slices.Clip(s.notes), note)
		}
	}
	return s
}

// committed is what goes back to Flyte.
type committed struct {
	transition core.Transition
	// verdict is nil if Flyte's own stands.
	verdict   *verdict.Verdict
	undecided bool
}

// commit makes a step take effect, and reports it. Nothing else in a round writes, but for the launch
// of the pod or job.
func commit(ctx context.Context, r *round, s step) committed {
	if r.observes() {
		s = dryRun(s)
	} else if record := s.outcome.Record; record != nil {
		if err := r.plugin.records.For(r.node).Save(ctx, r.node.Attempt, record.Stored()); err != nil {
			s.outcome, s.undecided, s.wakeAfter = verdict.Outcome{}, true, r.storeFailed(ctx, err)
		}
	}
	if r.acts() && !s.judged {
		r.node.Grant(grant(s))
	}
	if s.wakeAfter > 0 {
		r.plugin.alarms.AddAfter(r.node.Task.TaskExecutionMetadata().GetOwnerID(), s.wakeAfter)
	}
	told := report.Round{
		Mode: r.settings.Mode, Scope: r.scope, Node: r.node, Attempt: s.attempt, Spec: s.workload.Spec(),
		Outcome: s.outcome, WouldStart: s.wouldStart,
	}
	if s.resize != nil {
		s.reason = commitResize(ctx, r, s, told)
	}
	if r.policy.GetResize() && r.plugin.kind.IsPod() {
		s.transition = versioned(r, s)
	}
	told.Reason = s.reason + s.outcome.Reason
	teach(ctx, r, s, told)
	transition := transitionFor(r, s)
	if transition.Info().Phase().IsTerminal() {
		r.plugin.metrics.Count(told)
	}
	if r.node.SendsEvent(transition.Info()) && !s.judged {
		if s.unreadable != nil {
			logger.Warnf(ctx, "flyte-oom: %v", s.unreadable)
			r.plugin.metrics.Fault(report.UnreadableRecord)
			s = s.noted(s.unreadable.Error() + "; going on without it")
		}
		told.Notes = slices.Concat(s.notes, r.notes)
		told.Publish(transition.Info())
	}
	return committed{transition, s.outcome.Verdict, s.undecided}
}

// teach adds the step's lesson to the history, and a sampled peak once Prometheus has given one.
func teach(ctx context.Context, r *round, s step, told report.Round) {
	if s.outcome.Lesson == nil && s.unmeasured == nil {
		return
	}
	history, learns := r.history(s.launched.Declared.Limit)
	if !learns {
		return
	}
	run := learning.Run{ID: told.AttemptID(), IsRetry: r.node.Attempt > 0, At: r.now}
	run.Input, _ = r.input(ctx)
	if s.outcome.Lesson != nil {
		history.Remember(run, *s.outcome.Lesson)
	}
	if pod, success := told.Spec.Pod(), s.unmeasured; success != nil && r.plugin.sampler != nil {
		started, ended := workload.Ran(pod)
		r.plugin.sampler.Ask(sampler.Request{
			Container: usage.Container{Namespace: pod.Namespace, Pod: pod.Name, Name: told.Spec.Primary().Name},
			Started:   cmp.Or(started, r.now), Ended: ended,
			Found: func(peak int64) {
				success.Peak, success.Sampled = peak, true
				if lesson := verdict.Succeeded(*success).Lesson; lesson != nil {
					history.Remember(run, *lesson)
				}
			},
		})
	}
}

func grant(s step) facts.Allowance {
	if s.outcome.Record != nil {
		s.attempt.Record = *s.outcome.Record
	}
	granted := plan.Grant(s.attempt, s.launched, s.wait)
	if s.undecided && granted.Timeout > 0 {
		// Flyte must not time out an attempt that we hold, or without the record that counts its retries.
		granted.Timeout += s.attempt.Now.Sub(s.attempt.Terms.Started)
	}
	return granted
}

const observed = "Observe mode, so nothing changes. If enforced: "

// dryRun is observe mode: the same decision, less all that would change the run. It still learns.
func dryRun(s step) step {
	s.outcome.Verdict, s.undecided, s.wakeAfter = nil, false, 0
	if s.outcome.Action == "" {
		s.outcome.Reason = ""
	} else if len(s.outcome.Kills) > 0 || s.outcome.StoppedBy != "" {
		s.outcome.Reason = observed + s.outcome.Reason
	}
	return s
}

func transitionFor(r *round, s step) core.Transition {
	phase, decided := s.transition.Info(), s.outcome.Verdict
	switch {
	case s.undecided && phase.Phase().IsTerminal():
		version := core.DefaultPhaseVersion
		if r.node.LastPhase == core.PhaseRunning {
			version = r.node.LastVersion
		}
		return core.DoTransition(core.PhaseInfoRunning(version, phase.Info()))
	case decided == nil || phase.Phase().IsSuccess(): // After a success, the verdict goes through the error file.
		return s.transition
	}
	// A pod that is pending or running would stay for ever.
	cleanUp := phase.CleanupOnFailure() || !phase.Phase().IsTerminal() || s.workload.Spec().Pod().Status.Phase == v1.PodRunning
	var failed core.PhaseInfo
	switch {
	case decided.Retry && cleanUp:
		failed = core.PhaseInfoRetryableFailureWithCleanup("", "", phase.Info())
	case decided.Retry:
		failed = core.PhaseInfoRetryableFailure("", "", phase.Info())
	case cleanUp:
		failed = core.PhaseInfoFailureWithCleanup("", "", phase.Info())
	default:
		failed = core.PhaseInfoFailure("", "", phase.Info())
	}
	// No constructor takes both a whole error and the request for clean-up.
	proto.Merge(failed.Err(), decided.Err)
	return core.DoTransition(failed)
}
