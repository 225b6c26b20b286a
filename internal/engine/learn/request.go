package learn

import (
	"cmp"
	"math"
	"slices"
	"time"

	"k8s.io/utils/ptr"
)

const (
	// typicalShare of the run time has gone to runs that used no more than the typical peak.
	typicalShare = 0.75
	// doubt is added to a request as a share of it, divided by the number of peaks.
	doubt          = 3.0
	requestPadding = 16
)

// Request is what a task should ask for.
type Request struct {
	// Bytes is zero with no peaks.
	Bytes int64
	// Peaks is how many peaks it is based on, and Typical the one that it follows.
	Peaks   int
	Typical int64
	// FollowsInput means that Typical is forecast from this run's input.
	FollowsInput bool
	// Longest is the run time of the longest of those runs.
	Longest time.Duration
}

// Request follows what the task typically uses. It passes the declared request only if that use does.
func (l Learner) Request(declared int64) Request {
	runs := slices.DeleteFunc(slices.Clone(withoutRunaway(l.History)), func(o Observation) bool { return !o.hasPeak() })
	if len(runs) == 0 {
		return Request{}
	}
	expected, followsInput := forecastFor(l.Input, runs)
	typical := int64(math.Ceil(expected.need))
	if !followsInput {
		typical = typicalNeed(runs)
	}
	wanted := percent(typical, 100+int64(min(ptr.Deref(l.Headroom, 0), 1000)))
	most := mebibytes(declared)
	if wanted > most {
		most = wanted + requestPadding
	}
	unsure := doubt * max(1/float64(len(runs))-1.0/MaxObservations, 0)
	size := min(int64(math.Ceil(float64(wanted)*(1+unsure)))+requestPadding, most)
	size = partOfTheWay(max(size, min(smallestStart, most)), mebibytes(declared), int64(len(runs)))
	request := Request{Bytes: toBytes(size), Peaks: len(runs), Typical: toBytes(typical), FollowsInput: followsInput}
	for _, run := range runs {
		request.Longest = max(request.Longest, time.Duration(min(run.Seconds, 1e9))*time.Second)
	}
	if size == mebibytes(declared) {
		request.Bytes = declared
	}
	return request
}

// typicalNeed sorts the runs. A long one counts for more, since it holds its request for longer.
func typicalNeed(runs []Observation) int64 {
	slices.SortFunc(runs, func(a, b Observation) int { return cmp.Compare(a.need(), b.need()) })
	weight := func(o Observation) float64 { return max(o.Seconds, 1) }
	var left float64
	for _, run := range runs {
		left += typicalShare * weight(run)
	}
	for _, run := range runs {
		left -= weight(run)
		if left <= 0 {
			return run.need()
		}
	}
	return runs[len(runs)-1].need()
}
