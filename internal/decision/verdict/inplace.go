package verdict

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/flyte-oom/flyte-oom/internal/decision/facts"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
	"github.com/flyte-oom/flyte-oom/plugin/sizing"
)

// afterResize judges an attempt whose containers grew while it ran.
//
// Only the kernel's kill proves that the new size is too small: a heap or a volume keeps the size that it had
// at launch. Any other failure is judged as it would have been with no resize, and the next attempt then gets
// the new size as a guess.
func (f Failure) afterResize() Outcome {
	had, began := f.Launched.Sizes, f.Launched.Began
	f.Launched, f.Diagnosis.Kills = f.Launched.AtLaunch(), slices.Clone(f.Diagnosis.Kills)
	wasFree := f.Launched.FreeTry()
	for i, kill := range f.Diagnosis.Kills {
		switch size, grew := began[kill.ID]; {
		case grew && kill.Evidence == diagnose.OOMKilled && kill.Conclusive():
			f.Launched.Sizes = f.Launched.Sizes.With(kill.ID, had[kill.ID])
		case grew:
			f.Diagnosis.Kills[i].Size = size
		}
	}
	if wasFree && !f.Launched.FreeTry() {
		f.Launched.Origin = facts.Learnt
	}

	outcome := Judge(f)
	f.Record = ptr.Deref(outcome.Record, f.Record)
	next := f.Attempt
	if next.Number++; next.Room() == 0 || outcome.StoppedBy != "" {
		return outcome // A guess needs room for a way back.
	}
	carried := f.Record.Carried
	for _, id := range began.IDs() {
		size := had[id]
		if id == facts.Primary && wasFree && size.Limit <= f.Launched.Declared.Limit {
			continue // Learning decides what follows below the declared size.
		}
		if size.Limit > f.Record.Sizes[id].Limit && !slices.ContainsFunc(outcome.Growths, func(g sizing.Growth) bool { return g.ID != id }) {
			carried = carried.With(id, size)
		}
	}
	if maps.Equal(carried, f.Record.Carried) {
		return outcome
	}
	record := f.Record
	record.Carried, record.TryAgain = carried, false
	outcome.Record = &record
	return outcome.explained(fmt.Sprintf("It had been resized in place, so any retry starts with %s", carried))
}

// carriesLearntSize reports whether the attempt has the size that a free try was resized to.
func (f Failure) carriesLearntSize() bool {
	_, isCarried := f.Record.Carried[facts.Primary]
	return isCarried && len(f.Record.Paid.FreeTries) > 0 && f.Launched.Declared.Limit > 0
}

// rejoined grows the primary container to a size that learn=off reaches, as after a free try.
func (f Failure) rejoined(decision sizing.Decision) sizing.Decision {
	for i, growth := range decision.Growths {
		if growth.ID == facts.Primary && growth.Evidence != diagnose.Eviction {
			decision.Growths[i].Next = f.nextWithoutLearning(growth.Kill)
			decision.Reason = sizing.Describe(decision.Growths)
		}
	}
	return decision
}
