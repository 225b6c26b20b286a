package sizing

import (
	"math"
	"slices"

	"github.com/flyte-oom/flyte-oom/idl"
)

// Outcome is how an attempt ended, as far as memory goes.
type Outcome string

// The outcomes that are remembered.
const (
	Succeeded Outcome = "succeeded"
	Killed    Outcome = "killed"
	// Suspect is a failure below the declared size with no proof of an OOM. It can move a start back
	// towards the declared size, never past it.
	Suspect Outcome = "suspect"
	// Unplaced is a learnt size that the cluster did not start.
	Unplaced Outcome = "unplaced"
)

// Observation is one finished attempt. Sizes are bytes.
type Observation struct {
	Outcome Outcome
	Size    int64
	// Peak is zero unless a successful attempt reported one.
	Peak int64
	// Sampled means that Peak is only the highest of some samples, so the real one was no lower.
	Sampled bool
}

// need is the peak in Mi, with a margin for what samples miss.
func (o Observation) need() int64 {
	if o.Sampled {
		return min(percent(mebibytes(o.Peak), sampledPercent), mebibytes(o.Size))
	}
	return mebibytes(o.Peak)
}

// MaxObservations is how many observations of a task are kept.
const MaxObservations = 100

// The rule works in whole Mi. docs/learning.md states it in words.
const (
	peakWindow     = 30
	peakPercent    = 103
	sampledPercent = 115
	killPercent    = 110
	stepPercent    = 75
	padding        = 32
	smallestProbe  = 256
	smallestStart  = 64
)

// Learner derives sizes from what earlier runs of one task needed.
type Learner struct {
	// Declared is the size in bytes that the task asks for.
	Declared int64
	// Fit allows a start below Declared.
	Fit bool
	// History is oldest first.
	History []Observation
}

// Start returns the size in bytes for a first attempt. The caller applies the ceiling.
func (l Learner) Start() int64 {
	if len(l.History) == 0 || (!l.Fit && !l.outgrewDeclared()) {
		return l.Declared
	}
	proven, suspected := l.estimate(false), l.estimate(true)
	if suspected == 0 {
		return l.Declared
	}
	start := max(proven, min(suspected, l.Declared))
	if start > l.Declared {
		return l.placeable(start)
	}
	if !l.Fit {
		return l.Declared
	}
	return start
}

// placeable keeps a start below the sizes that the cluster did not start, unless it has run one since.
func (l Learner) placeable(start int64) int64 {
	var ranSince int64
	blocked := int64(math.MaxInt64)
	for _, o := range slices.Backward(l.History) {
		if o.Outcome != Unplaced {
			ranSince = max(ranSince, o.Size)
		} else if o.Size > ranSince {
			blocked = min(blocked, o.Size)
		}
	}
	if start < blocked {
		return start
	}
	start = l.Declared
	for _, o := range l.History {
		if o.Outcome == Succeeded && o.Size < blocked {
			start = max(start, o.Size)
		}
	}
	return start
}

// FirstRetry returns the size for the retry after a learnt start was killed: grown, unless a smaller
// size has worked before. Going back undoes a probe that went too low.
func (l Learner) FirstRetry(killed, grown int64) int64 {
	if !l.Fit {
		return grown
	}
	for _, o := range l.History {
		if o.Outcome == Succeeded && mebibytes(o.Size) >= percent(mebibytes(killed), killPercent) {
			grown = min(grown, o.Size)
		}
	}
	return grown
}

func (l Learner) outgrewDeclared() bool {
	return slices.ContainsFunc(l.History, func(o Observation) bool { return o.Outcome == Killed || o.Size > l.Declared })
}

// estimate returns bytes, or zero if the history says nothing.
func (l Learner) estimate(countSuspects bool) int64 {
	var recentPeak, laterPeak, unexplainedKill int64
	for i, o := range slices.Backward(l.History) {
		switch {
		case o.Outcome == Succeeded:
			laterPeak = max(laterPeak, o.need())
			if len(l.History)-i <= peakWindow {
				recentPeak = laterPeak
			}
		case (o.Outcome == Killed || (o.Outcome == Suspect && countSuspects)) && mebibytes(o.Size) > laterPeak:
			unexplainedKill = max(unexplainedKill, mebibytes(o.Size))
		}
	}
	var size int64
	if recentPeak > 0 {
		size = percent(recentPeak, peakPercent) + padding
	}
	if unexplainedKill > 0 || recentPeak == 0 {
		size = max(size, l.withoutPeaks(unexplainedKill))
	}
	if size == 0 {
		return 0
	}
	return min(max(size, smallestStart), math.MaxInt64/idl.Mi) * idl.Mi
}

// withoutPeaks returns Mi, from the sizes that worked above the largest kill.
func (l Learner) withoutPeaks(kill int64) int64 {
	smallest, largest := int64(math.MaxInt64), int64(0)
	for _, o := range l.History {
		if size := mebibytes(o.Size); o.Outcome == Succeeded && size > kill {
			smallest, largest = min(smallest, size), max(largest, size)
		}
	}
	switch {
	case largest == 0:
		return 2 * kill
	case !l.Fit:
		return largest
	default:
		return min(smallest, max(percent(smallest, stepPercent), percent(kill, killPercent)+padding, smallestProbe))
	}
}

func mebibytes(bytes int64) int64 {
	if bytes <= 0 {
		return 0
	}
	return (bytes-1)/idl.Mi + 1
}

func percent(value, share int64) int64 { return (value*share + 99) / 100 }

// Enough returns a size in bytes to declare, at which each of the observed runs would have succeeded. It is
// zero if they show neither a peak nor a kill.
func Enough(seen []Observation) int64 {
	var need, killed int64
	for _, o := range seen {
		if o.Outcome == Killed {
			killed = max(killed, mebibytes(o.Size))
		} else if o.Peak > 0 {
			need = max(need, percent(o.need(), peakPercent)+padding)
		}
	}
	if killed >= need && killed > 0 {
		// No peak explains the kill, so only a size that has worked above it is known to do.
		need = Learner{History: seen}.withoutPeaks(killed)
	}
	return min(need, math.MaxInt64/idl.Mi) * idl.Mi
}

// Grounds says what Start goes by.
func (l Learner) Grounds() string {
	var peak, killed int64
	for _, o := range l.History[max(len(l.History)-peakWindow, 0):] {
		if peak = max(peak, mebibytes(o.Peak)); o.Outcome == Killed {
			killed = max(killed, mebibytes(o.Size))
		}
	}
	switch {
	case killed > peak:
		return "a kill at " + idl.FormatMemory(killed*idl.Mi)
	case peak > 0:
		return "a peak of " + idl.FormatMemory(peak*idl.Mi)
	default:
		return "the sizes that worked"
	}
}
