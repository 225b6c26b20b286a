package verdict

import (
	"fmt"
	"slices"

	"github.com/flyte-oom/flyte-oom/internal/decision/facts"
	"github.com/flyte-oom/flyte-oom/plugin"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
	"github.com/flyte-oom/flyte-oom/plugin/sizing"
)

// mostSteps bounds the search for the size that learn=off would try next. No task has that many retries.
const mostSteps = 200

// isFree reports whether the plugin pays for this failure, since learning chose the size.
func (f Failure) isFree() bool {
	if !f.Launched.FreeTry() || f.Launched.BelowDeclared() {
		// A killed child process can look like any error, so below the declared size nothing is final.
		return f.Launched.FreeTry()
	}
	// Above the declared size, some failures would have ended the task without learning too.
	kill, killed := f.primaryKill()
	switch {
	case !f.MayRunAgain() && !f.Stock.retried(f.Attempt):
		return false
	case killed && kill.Conclusive():
		return f.decide(diagnose.Diagnosis{Kills: []diagnose.Kill{kill}}, true).Action == sizing.Grow
	default:
		return len(f.Diagnosis.Kills) > 0 || (f.Stock.Retry && !f.givesUp())
	}
}

// afterFreeTry picks another try, or else the size that the task would be at with learn=off. It then has
// all that it would have had there.
func (f Failure) afterFreeTry() Outcome {
	size, declared := f.Launched.Sizes[facts.Primary], f.Launched.Declared
	record := f.counted()
	record.Sizes, record.Died = record.Sizes.Without(facts.Primary), nil
	record.Paid.FreeTries, record.Paid.Time = f.plusThis(record.Paid.FreeTries), f.refunded(f.Now.Sub(f.Terms.Started)+handover)
	mayTryAgain := f.FreeTries(declared, len(f.Launched.Sizes)) > 1

	// A container that learning did not size would have died at any start.
	others := slices.DeleteFunc(slices.Clone(f.Diagnosis.Kills), func(k diagnose.Kill) bool { return k.ID == facts.Primary || !k.Conclusive() })
	growths := f.decide(diagnose.Diagnosis{Kills: others}, true).Growths

	next := declared
	switch kill, killed := f.primaryKill(); {
	case killed && !f.Launched.BelowDeclared() && kill.Conclusive():
		next = f.nextWithoutLearning(kill)
		growths = append(growths, sizing.Growth{Kill: kill, Next: next})
	case killed && f.Launched.BelowDeclared():
		record = f.grown(record, growths, true)
		return f.retryForFree(record, append(growths, sizing.Growth{Kill: kill, Next: next}), next)
	case !f.Launched.BelowDeclared() && f.Diagnosis.Disrupted && len(f.Diagnosis.Kills) == 0 && mayTryAgain:
		next, record.TryAgain = size, true
	}
	return f.retryForFree(f.grown(record, growths, true), growths, next)
}

func (f Failure) retryForFree(record facts.Record, growths []sizing.Growth, next plugin.Size) Outcome {
	record.Guessed = false
	outcome := Outcome{Action: sizing.Keep, Record: &record, Growths: growths}
	code, size := f.Stock.Err.GetCode(), f.Launched.Sizes[facts.Primary]
	switch {
	case len(growths) > 0:
		outcome.Action, code, outcome.Reason = sizing.Grow, OOMCode, sizing.Describe(growths)
	case f.Launched.BelowDeclared():
		outcome.Reason = fmt.Sprintf("Failed at %s, below the declared size; retrying with %s", size, next)
	default:
		outcome.Reason = fmt.Sprintf("Failed at the learnt size of %s; retrying with %s", size, next)
	}
	outcome.Reason += ", at no cost to the task's retries"
	outcome.Verdict = f.Stock.replaced(code, outcome.Reason, true)
	return outcome
}

func (f Failure) primaryKill() (diagnose.Kill, bool) {
	for _, kill := range f.Diagnosis.Kills {
		if kill.ID == facts.Primary {
			return kill, true
		}
	}
	return diagnose.Kill{}, false
}

// nextWithoutLearning returns the first size above the killed one that growth from the declared size
// reaches. Any larger one might not fit a cluster in which learn=off finishes.
func (f Failure) nextWithoutLearning(kill diagnose.Kill) plugin.Size {
	grow := func(size plugin.Size) plugin.Size {
		step := kill
		step.Size = size
		return f.decide(diagnose.Diagnosis{Kills: []diagnose.Kill{step}}, true).Growths[0].Next
	}
	size := f.Launched.Declared
	for range mostSteps {
		// The first release did not note the declared request.
		if size = grow(size); size.Limit > kill.Size.Limit && size.Request > 0 {
			return size
		} else if size.Limit > kill.Size.Limit {
			return sizing.Resize(kill.Size, size.Limit)
		}
	}
	return grow(kill.Size)
}
