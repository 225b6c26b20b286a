package learn

import "slices"

// Enough returns a size in bytes to declare, at which each of the observed runs would have succeeded. They
// come oldest first. It is zero if they show neither a peak nor a kill.
func Enough(seen []Observation) int64 {
	var need, laterPeak, unexplained int64
	var since []Observation
	for i, o := range slices.Backward(seen) {
		switch size := mebibytes(o.Size); {
		case o.hasPeak():
			need = max(need, Learner{}.withHeadroom(o.need()))
			laterPeak = max(laterPeak, mebibytes(o.Peak))
		case o.Outcome == Killed && size > laterPeak && size >= unexplained:
			unexplained = size
			since = seen[i+1:]
		}
	}
	return toBytes(max(need, above(unexplained, since)))
}

// above returns Mi for a kill that no later peak explains. That run may have needed far more, so it gets
// double, or else a size that has worked since.
func above(kill int64, since []Observation) (worked int64) {
	for _, o := range since {
		size := mebibytes(o.Size)
		if o.hasPeak() {
			size = min(size, 2*kill)
		}
		if o.Outcome == Succeeded && size > kill {
			worked = max(worked, size)
		}
	}
	if worked == 0 || kill == 0 {
		return 2 * kill
	}
	return worked
}
