package verdict

import (
	"math"
	"slices"
	"time"

	"github.com/flyte-oom/flyte-oom/internal/decision/facts"
	"github.com/flyte-oom/flyte-oom/internal/decision/plan"
	"github.com/flyte-oom/flyte-oom/plugin"
	"github.com/flyte-oom/flyte-oom/plugin/sizing"
)

// handover covers the rounds between the end of one attempt and the start of the next.
const handover = 10 * time.Second

// counted returns the record with this attempt's OOM, if it had one. It counts the OOM once, however
// often the round is repeated.
func (f Failure) counted() facts.Record {
	record := f.Record
	record.Seen, record.KilledAt, record.TryAgain = nil, time.Time{}, false
	if len(f.Diagnosis.Kills) == 0 {
		return record
	}
	if !record.Counted(f.Number) {
		// The pod knows the count too, in case the record was lost.
		record.OOMs, record.LastAttempt = min(max(record.OOMs, f.Launched.OOMs), math.MaxUint32-1)+1, f.Number
		if size := f.Diagnosis.Kills[0].Size.String(); size != "" {
			record.Tried = append(slices.Clone(record.Tried), size)
		}
	}
	// The cluster may have admitted less than the record asked for.
	for id := range f.Record.Sizes {
		_, isCarried := f.Record.Carried[id]
		if size, exists := f.Launched.Sizes[id]; exists && f.Launched.Resized() && !isCarried {
			record.Sizes = record.Sizes.With(id, size)
		}
	}
	return record
}

// grown adds the next sizes. Unless a kill has proved the need for them, it keeps a way back.
func (f Failure) grown(record facts.Record, growths []sizing.Growth, proven bool) facts.Record {
	if len(growths) == 0 {
		return record
	}
	// The other containers keep their way back, unless it would undo an earlier guess along with a new one. A size
	// that was only carried over from a resize gives way, and the one beneath it has not even run.
	var kept facts.Sizes
	for id, size := range record.Fallback {
		_, isCarried := record.Carried[id]
		if (proven || isCarried) && !slices.ContainsFunc(growths, func(g sizing.Growth) bool { return g.ID == id }) {
			kept = kept.With(id, size)
		}
	}
	record.Unproven = !proven && (record.Unproven || f.Launched.Origin == facts.Declared)
	record.Guessed, record.Fallback, record.Died, record.Carried = record.Guessed || !proven, kept, nil, nil
	for _, growth := range growths {
		record.Sizes = record.Sizes.With(growth.ID, growth.Next)
		record.Died = record.Died.With(growth.ID, plugin.Size{Limit: growth.Size.Bytes()})
		if !proven {
			record.Fallback = record.Fallback.With(growth.ID, growth.Size)
		}
	}
	if f.Policy.GetDelay().AsDuration() > 0 && !f.Launched.FreeTry() {
		record.KilledAt = f.Now
	}
	return record
}

func (f Failure) plusThis(attempts []uint32) []uint32 {
	if slices.Contains(attempts, f.Number) {
		return attempts
	}
	return append(slices.Clip(attempts), f.Number)
}

// refunded returns the time that does not count against the node's deadline, with this attempt's added.
func (f Failure) refunded(spent time.Duration) time.Duration {
	if f.Terms.Deadline == 0 {
		return 0
	}
	prepaid, _ := plan.Delay(f.Attempt) // The failure before this attempt has refunded its delay.
	return f.Record.Paid.Time + max(spent-prepaid, 0)
}
