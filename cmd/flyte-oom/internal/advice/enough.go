package advice

import (
	"slices"

	"github.com/flyte-oom/flyte-oom/internal/engine/learn"
)

// enough returns a limit in bytes at which each of the observed runs would have succeeded. They come oldest first.
// It is zero if they show neither a peak nor a kill.
func enough(seen []learn.Observation) int64 {
	var need, laterPeak, unexplained int64
	var since []learn.Observation
	for i, o := range slices.Backward(seen) {
		switch {
		case o.Enough() > 0:
			need = max(need, o.Enough())
			laterPeak = max(laterPeak, o.Peak)
		case o.Outcome == learn.Killed && o.Size > laterPeak && o.Size >= unexplained:
			unexplained = o.Size
			since = seen[i+1:]
		}
	}
	return max(need, above(unexplained, since))
}

// above is for a kill that no later peak explains. That run may have needed far more, so it gets double, or else a
// size that has worked since.
func above(kill int64, since []learn.Observation) (worked int64) {
	for _, o := range since {
		size := o.Size
		if o.Enough() > 0 {
			size = min(size, 2*kill)
		}
		if o.Outcome == learn.Succeeded && size > kill {
			worked = max(worked, size)
		}
	}
	if worked == 0 || kill == 0 {
		return 2 * kill
	}
	return worked
}
