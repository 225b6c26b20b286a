package sizing

import (
	"github.com/flyte-oom/flyte-oom/internal/base/memory"
	"github.com/flyte-oom/flyte-oom/internal/engine/learn"
)

type (
	// Outcome is how an attempt ended, as far as memory goes.
	Outcome = learn.Outcome
	// Observation is one finished attempt.
	Observation = learn.Observation
)

// The outcomes that are remembered, and how many observations of a task are kept.
const (
	Succeeded = learn.Succeeded
	Killed    = learn.Killed
	Suspect   = learn.Suspect
	Unplaced  = learn.Unplaced

	MaxObservations = learn.MaxObservations
)

// Learner derives sizes from what earlier runs of one task needed.
type Learner learn.Learner

// Start returns the size in bytes for a first attempt. The caller applies the ceiling.
func (l Learner) Start() int64 { return learn.Learner(l).Start() }

// ExpectedPeak is the most bytes that the history predicts for this run, or zero.
func (l Learner) ExpectedPeak() int64 { return learn.Learner(l).ExpectedPeak() }

// Grounds says what Start goes by. input is the caller's words for Input.
func (l Learner) Grounds(input string) string { return learn.Learner(l).Grounds(input) }

// FirstRetry returns grown, unless a smaller size that is 15% above the killed one has worked before. The
// plugin does not use it: after a failed start below the declared size, it goes to the declared one.
func (l Learner) FirstRetry(killed, grown int64) int64 {
	if !l.Fit {
		return grown
	}
	least := memory.MultiplyBytes(memory.WholeMi(killed), 1.15)
	for _, o := range l.History {
		if o.Outcome == Succeeded && memory.WholeMi(o.Size) >= least {
			grown = min(grown, o.Size)
		}
	}
	return grown
}

// Enough returns a size in bytes to declare, at which each of the observed runs would have succeeded.
func Enough(seen []Observation) int64 { return learn.Enough(seen) }
