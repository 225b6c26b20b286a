package verdict

import (
	"math"
	"slices"
	"time"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/decision/facts"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
	"github.com/flyte-oom/flyte-oom/plugin/sizing"
)

// Failure is an attempt that has failed.
type Failure struct {
	facts.Attempt
	Launched  facts.Launched
	Diagnosis diagnose.Diagnosis
	// Stock is what Flyte would do without a policy.
	Stock Verdict
	// History matters only if the task learns.
	History facts.History
}

// Judge decides a failed attempt.
func Judge(f Failure) Outcome {
	decision := f.decide()
	outcome := Outcome{
		Action: decision.Action, Reason: decision.Reason, Kills: f.Diagnosis.Kills, Growths: decision.Growths, Lesson: f.lesson(),
	}
	// An OOM counts even when no size changes.
	if len(outcome.Kills) > 0 {
		outcome.Record = f.recordAfter(decision.Growths)
	}
	switch decision.Action {
	case sizing.Keep:
		outcome.Verdict, outcome.Reason = f.keep(decision.Reason)
	case sizing.Stop:
		outcome.Verdict, outcome.StoppedBy = f.Stock.replaced(OOMCode, decision.Reason, false), string(f.Ceiling.Source)
	case sizing.Grow:
		if outcome.Verdict = f.Stock.replaced(OOMCode, decision.Reason, true); f.Retries.Own == 0 {
			outcome.StoppedBy = "retries"
		}
	}
	return outcome
}

// Survived returns the record after kills in a job that still runs, or nil if it has them already.
// The operator may delete the pods, and the new sizes matter only if the job then fails or times out.
func Survived(attempt facts.Attempt, launched facts.Launched, kills []diagnose.Kill) *facts.Record {
	if len(kills) == 0 || kills[0].Evidence == diagnose.Sigkill ||
		(attempt.Record.Counted(attempt.Number) && len(attempt.Record.Seen) == len(kills)) {
		return nil
	}
	f := Failure{Attempt: attempt, Launched: launched, Diagnosis: diagnose.Diagnosis{Kills: kills}}
	record := f.recordAfter(f.decide().Growths)
	record.Seen = kills
	return record
}

func (f Failure) decide() sizing.Decision {
	failure := sizing.Failure{
		Diagnosis: f.Diagnosis, Factor: idl.Factor(f.Policy), Ceiling: f.Ceiling,
		LastTry: f.Retries.Own == 0, NextIsLastTry: f.Retries.Own == 1, Tried: f.Record.TriedBefore(f.Number),
	}
	if f.Launched.Declared > 0 {
		learner := f.Learner(f.Launched.Declared, f.History)
		failure.Learner, failure.LearntStart = &learner, f.Launched.Origin == facts.Learnt
	}
	return sizing.Decide(failure)
}

// keep handles a failure that changes no size. Flyte's verdict stands, with two exceptions.
func (f Failure) keep(reason string) (*Verdict, string) {
	switch {
	case f.Launched.BelowDeclared():
		// A killed child can look like any error, so the task gets the size that it asked for.
		reason = "Failed at " + f.Launched.Sizes[facts.Primary].String() + ", below the declared size; retrying with " + idl.FormatMemory(f.Launched.Declared)
		if f.Stock.retried(f.Retries) {
			return nil, reason
		}
		return f.Stock.replaced(f.Stock.Err.GetCode(), reason, true), reason
	case f.Policy.GetOnlyOom() && f.Diagnosis.OwnFailure && f.Stock.Retry:
		reason = "Not retried, since the policy has only-oom=true: " + reason
		return f.Stock.replaced(f.Stock.Err.GetCode(), reason, false), reason
	case len(f.Diagnosis.Kills) > 0:
		return nil, reason
	default:
		return nil, "Memory stays as it is: " + reason
	}
}

// recordAfter counts this attempt's OOM, once however often the round is repeated.
func (f Failure) recordAfter(growths []sizing.Growth) *facts.Record {
	record := f.Record
	if !record.Counted(f.Number) {
		// The pod knows the count too, in case the record was lost.
		record.OOMs, record.LastAttempt = min(max(record.OOMs, f.Launched.OOMs), math.MaxUint32-1)+1, f.Number
		if size := f.Diagnosis.Kills[0].Size.String(); size != "" {
			record.Tried = append(slices.Clone(record.Tried), size)
		}
	}
	record.Seen, record.KilledAt = nil, time.Time{}
	if f.Policy.GetDelay().AsDuration() > 0 && len(growths) > 0 {
		record.KilledAt = f.Now
	}
	for _, growth := range growths {
		record.Sizes = record.Sizes.With(growth.ID, growth.Next)
		record.Guessed = record.Guessed || growth.Evidence == diagnose.Sigkill
	}
	return &record
}
