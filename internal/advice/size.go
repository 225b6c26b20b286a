package advice

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine/learn"
)

const (
	// manyRuns with peaks from Prometheus may lower a limit, to twice the highest.
	manyRuns = 20
	// A run that dies at leakFactor times what all others need is left out.
	leakFactor = 8
)

func (a *Advice) conclude() {
	successes := slices.DeleteFunc(slices.Clone(a.attempts), func(seen attempt) bool { return !seen.succeeded })
	limit, grounds := a.limitFor(successes)
	inVain := func(seen attempt) bool { return seen.inVain }
	if limit > 0 && leakFactor*limit <= a.ceiling && slices.ContainsFunc(a.attempts, inVain) {
		a.Leak = fmt.Sprintf("a run died at every size up to the ceiling of %s, far above what the others need: a leak, "+
			"or a much larger input", idl.FormatMemory(a.ceiling))
		a.attempts = slices.DeleteFunc(a.attempts, inVain)
	}
	above, killed := a.aboveKills()
	switch {
	case above > limit && above == 2*killed:
		limit, grounds = above, "a guess: twice the "+idl.FormatMemory(killed)+" at which a run was killed"
	case above >= limit && above > 0:
		limit, grounds = above, "a run was killed at "+idl.FormatMemory(killed)
	}
	if slices.ContainsFunc(a.attempts, func(seen attempt) bool { return !seen.succeeded && seen.size.Limit == 0 }) {
		limit, grounds = 0, "a run of unknown size was killed"
	}
	if limit > 0 && a.Peak.Bytes > limit {
		limit, grounds = a.Peak.Bytes, "a run used "+a.Peak.String()
	}
	if a.Grounds = grounds; limit == 0 {
		return
	}
	// Parts are multiples of what a person wrote, and rounding their sum would spoil that.
	if !a.HasParts() && !slices.ContainsFunc(successes, func(seen attempt) bool { return seen.size.Limit == limit }) {
		limit = rounded(limit, a.Declared.Limit)
	}
	limit = a.withinCeiling(limit, killed)
	request, why := a.requestFor(limit, successes)
	if a.Size = (sizing.Size{Request: request, Limit: limit}); limit == a.Declared.Limit {
		a.Grounds = why
	}
	if a.Size == a.Declared && !a.measured {
		a.Size = sizing.Size{} // Nothing is known that speaks for it.
	} else if a.Size == a.Declared {
		a.Grounds = ""
	}
}

// withinCeiling passes the ceiling only where that is known to be too low.
func (a *Advice) withinCeiling(limit, killed int64) int64 {
	switch most := max(a.ceiling, a.Declared.Limit, a.Peak.Bytes); {
	case a.ceiling == 0 || limit <= most:
		return limit
	case killed >= a.ceiling:
		a.Grounds += "; that is above the ceiling of " + idl.FormatMemory(a.ceiling)
		return limit
	default:
		a.Grounds += "; held to the ceiling"
		return most
	}
}

// limitFor is the lowest limit that each success is known to fit, or zero. Only an exact peak shows a run's need. Of any
// other, all that is certain is that it fitted the limit that it had.
func (a *Advice) limitFor(successes []attempt) (limit int64, grounds string) {
	proven := 0
	for _, seen := range successes {
		if seen.peak.Proven() > 0 {
			proven++
		}
	}
	for _, seen := range successes {
		fits := seen.size.Limit
		if seen.declared != a.Declared.Limit && fits <= seen.declared {
			fits = min(fits, a.Declared.Limit) // Its author has changed the limit since.
		}
		why := "a run succeeded with that, and no exact peak shows that less is enough"
		switch enough := seen.observation().Enough(); {
		case seen.peak.IsExact() || (enough > fits && fits > 0):
			fits, why = enough, "from a peak of "+seen.peak.String()
		case seen.peak.Proven() > 0 && proven >= manyRuns:
			fits, why = min(2*seen.peak.Bytes+64*idl.Mi, cmp.Or(fits, math.MaxInt64)), "twice a peak of "+seen.peak.String()
		case fits == 0:
			return 0, "the limit that it ran with is unknown"
		}
		if fits > limit {
			limit, grounds = fits, why
		}
	}
	return limit, grounds
}

// aboveKills is for the highest kill that no later peak explains. That run may have needed far more, so it gets
// double, or else a size that has worked since.
func (a *Advice) aboveKills() (limit, killed int64) {
	var laterPeak, worked int64
	for _, seen := range slices.Backward(a.attempts) {
		size := seen.size.Limit
		switch {
		case seen.succeeded:
			laterPeak, worked = max(laterPeak, seen.peak.Proven()), max(worked, size)
		case size > laterPeak && size > killed && worked > size:
			killed, limit = size, min(worked, 2*size)
		case size > laterPeak && size > killed:
			killed, limit = size, 2*size
		}
	}
	return limit, killed
}

// requestFor follows the typical peak, if four in five of the latest runs have one. The others may be the large ones, as
// when they are too short to sample. A job's group follows its highest peak, since one eviction loses the job.
func (a *Advice) requestFor(limit int64, successes []attempt) (request int64, grounds string) {
	share := sizing.Requested(sizing.Scale(cmp.Or(a.Declared, sizing.Size{Limit: limit}), limit))
	var history []learn.Observation
	for _, seen := range a.attempts {
		if !seen.succeeded && seen.size.Limit > a.Peak.Proven() {
			seen.peak = sizing.Peak{Bytes: seen.size.Limit, Source: sizing.Prometheus} // It needed at least that.
		}
		history = append(history, seen.observation())
	}
	latest := successes[max(len(successes)-manyRuns, 0):]
	measured := len(slices.DeleteFunc(slices.Clone(latest), func(seen attempt) bool { return seen.peak.Bytes == 0 }))
	a.measured = measured > 0 && 5*measured >= 4*len(latest)
	request, grounds = share, "its highest peak was "+a.Peak.String()
	switch typical := (learn.Learner{History: history}).Request(share).Typical; {
	case measured == 0:
		grounds = ""
	case !a.measured:
		grounds = fmt.Sprintf("only %d of its latest %d runs have a peak", measured, len(latest))
	case a.Group != "":
		request = min(roundUp(a.Peak.Bytes+a.Peak.Bytes/4), share)
	case typical > share:
		request, grounds = roundUp(typical), "its runs typically use more than it requests"
	default:
		request = rounded(typical, share)
	}
	if a.grownRequest > request {
		request, grounds = roundUp(a.grownRequest), "a run was evicted with less"
	}
	return min(request, limit), grounds
}

func (seen attempt) observation() learn.Observation {
	return learn.Observation{Outcome: learn.Succeeded, Size: math.MaxInt64, Peak: seen.peak, Seconds: seen.seconds}
}

// rounded does not let rounding make a rise out of what is declared or less.
func rounded(bytes, declared int64) int64 {
	if bytes <= declared {
		return min(roundUp(bytes), declared)
	}
	return roundUp(bytes)
}
