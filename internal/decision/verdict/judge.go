package verdict

import (
	"slices"
	"strings"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/decision/facts"
	"github.com/flyte-oom/flyte-oom/internal/decision/plan"
	"github.com/flyte-oom/flyte-oom/internal/decision/wall"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
	"github.com/flyte-oom/flyte-oom/plugin/sizing"
)

// Unchanged starts the reason of a failure that changes no size.
const Unchanged = "Memory stays as it is: "

// Failure is an attempt that has failed.
type Failure struct {
	facts.Attempt
	Launched  facts.Launched
	Wait      wall.Wait
	Diagnosis diagnose.Diagnosis
	// Stock is what Flyte would do without a policy.
	Stock Verdict
}

// Judge decides a failed attempt.
func Judge(f Failure) Outcome {
	if len(f.Launched.Began) > 0 {
		return f.afterResize()
	}
	f.Diagnosis = withinReach(f.Diagnosis, f.Launched.Sizes)
	var outcome Outcome
	switch neverStarted := f.Wait.Started.IsZero() && len(f.Diagnosis.Kills) == 0; {
	case neverStarted && (f.mayFallBack() || (f.Launched.FreeTry() && !f.Launched.BelowDeclared())):
		if outcome = f.withdraw("it did not start"); f.Wait.Placed || f.Diagnosis.Disrupted {
			outcome.Lesson = nil // A bad image or a preemption says nothing about the size.
		}
		return outcome
	case f.isFree():
		outcome = f.afterFreeTry()
	default:
		outcome = f.afterOwnAttempt()
	}
	outcome.Kills, outcome.Lesson = f.Diagnosis.Kills, f.lesson()
	return outcome
}

// Survived returns the record after kills in a pod or job that still runs, or nil if it has them already.
// The kubelet or an operator may erase them before the attempt ends.
func Survived(attempt facts.Attempt, launched facts.Launched, kills []diagnose.Kill) *facts.Record {
	f := Failure{Attempt: attempt, Launched: launched, Diagnosis: withinReach(diagnose.Diagnosis{Kills: kills}, launched.Sizes)}
	kills = f.Diagnosis.Kills
	sameKill := func(a, b diagnose.Kill) bool { return a.ID == b.ID && a.Survived == b.Survived }
	if len(kills) == 0 || kills[0].Evidence == diagnose.Sigkill || (f.Record.Counted(f.Number) && slices.EqualFunc(f.Record.Seen, kills, sameKill)) {
		return nil
	}
	record := f.counted()
	// A job may hang once it has lost a member, and Flyte's timeout does not ask us.
	if isJob := kills[0].ID.Group != ""; isJob && f.Room() > 0 {
		record = f.grown(record, f.decide(f.Diagnosis, true).Growths, false)
	}
	record.Seen = kills
	return &record
}

// afterOwnAttempt decides an attempt that the task would also have had without learning.
func (f Failure) afterOwnAttempt() Outcome {
	if len(f.Diagnosis.Kills) == 0 {
		return f.keep()
	}
	proven := slices.ContainsFunc(f.Diagnosis.Kills, diagnose.Kill.Conclusive)
	// Growth on a guess must not cost a run that stock would go on with, so it needs room for a way back.
	wayBack := 0
	if !proven && f.Stock.retried(f.Attempt) {
		wayBack = 1
	}
	onSystemRetry := f.Stock.isSystemRetry(f.Attempt)
	onBudget := !onSystemRetry && f.Budget() > 0 && f.Room() > wayBack
	mayRetry := onSystemRetry || onBudget || f.OwnRetries() > 0

	record := f.counted()
	decision := f.decide(f.Diagnosis, mayRetry)
	outcome := Outcome{Action: decision.Action, Reason: decision.Reason, Record: &record}
	switch {
	case decision.Action == sizing.Keep:
	case decision.Action == sizing.Stop && onSystemRetry:
		outcome.Action, outcome.Reason = sizing.Keep, decision.Reason+". Flyte blames the cluster, so it retries at the same size"
	case decision.Action == sizing.Stop:
		outcome.Verdict, outcome.StoppedBy = f.Stock.replaced(OOMCode, decision.Reason, false), string(f.Ceiling.Source)
	case f.Room() < wayBack:
		outcome.Action, outcome.Reason = sizing.Keep, Unchanged+"the evidence is a guess, and Flyte leaves no attempt to take it back with"
	default:
		if mayRetry && f.carriesLearntSize() {
			decision = f.rejoined(decision)
		}
		record = f.grown(record, decision.Growths, proven)
		if !proven && wayBack == 0 && f.Terms.Spare != facts.Unlimited {
			record.Fallback = nil // Stock would end the run here, and a map element needs its few spare attempts to grow with.
		}
		outcome.Reason, outcome.Growths, outcome.Verdict = decision.Reason, decision.Growths, f.Stock.replaced(OOMCode, decision.Reason, true)
		switch {
		case onSystemRetry:
			outcome.Verdict.Err.Kind = f.Stock.Err.GetKind()
		case onBudget:
			record.Paid.Budgeted = f.plusThis(record.Paid.Budgeted)
		case !mayRetry:
			outcome.StoppedBy = "retries"
		}
	}
	record.Paid.Time = f.refunded(f.Now.Sub(f.Terms.Started) + handover + sizing.Delay(f.Policy, record.OOMs))
	return outcome
}

func (f Failure) decide(diagnosis diagnose.Diagnosis, mayRetry bool) sizing.Decision {
	return sizing.Decide(sizing.Failure{
		Diagnosis: diagnosis, Factor: idl.Factor(f.Policy), Ceiling: f.Ceiling, LastTry: !mayRetry, Tried: f.Record.TriedBefore(f.Number),
	})
}

// keep handles a failure with no sign of an OOM.
func (f Failure) keep() Outcome {
	outcome := Outcome{Action: sizing.Keep, Reason: Unchanged + f.Diagnosis.Reason}
	if f.givesUp() {
		outcome.Reason = "Not retried, since the policy has only-oom=true: " + f.Diagnosis.Reason
		outcome.Verdict = f.Stock.replaced(f.Stock.Err.GetCode(), outcome.Reason, false)
	}
	if record := f.Record; f.Launched.Resized() && f.Terms.Deadline > 0 {
		record.Paid.Time = f.refunded(plan.Waited(f.Attempt, f.Wait))
		outcome.Record = &record
	}
	return outcome
}

func (f Failure) givesUp() bool {
	return f.Policy.GetOnlyOom() && f.Diagnosis.OwnFailure && f.Stock.Retry
}

// withinReach drops the kills of containers that a webhook has injected. They are not in the pod that we
// build, so we cannot size them.
func withinReach(diagnosis diagnose.Diagnosis, ours facts.Sizes) diagnose.Diagnosis {
	var injected []string
	diagnosis.Kills = slices.DeleteFunc(slices.Clone(diagnosis.Kills), func(kill diagnose.Kill) bool {
		_, sizable := ours[kill.ID]
		if !sizable {
			injected = append(injected, strings.TrimSpace(kill.ID.Group+" container "+kill.ID.Name))
		}
		return !sizable
	})
	if len(injected) > 0 && len(diagnosis.Kills) == 0 {
		diagnosis.Reason = strings.Join(injected, " and ") + " ran out of memory, but a webhook or an operator added it to the pod, " +
			"so flyte-oom cannot size it; raise its memory where it is injected"
	}
	return diagnosis
}
