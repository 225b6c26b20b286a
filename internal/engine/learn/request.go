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
	doubt = 3.0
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
	runs := slices.Clone(l.History)
	for i, run := range runs {
		if run.Peak == 0 {
			runs[i].Peak, runs[i].Sampled = run.WorkingSet, true
		}
	}
	runs = slices.DeleteFunc(withoutRunaway(runs), func(o Observation) bool { return !o.hasPeak() })
	if len(runs) == 0 {
		return Request{}
	}
	expected, followsInput := forecastFor(l.Input, runs)
	typical := int64(math.Ceil(expected.need))
	if !followsInput {
		typical = typicalOf(runs, Observation.need)
	}
	wanted := percent(typical, 100+int64(min(ptr.Deref(l.Headroom, 0), 1000)))
	size := memoryEstimator.request(wanted, mebibytes(declared), len(runs))
	request := Request{Bytes: toBytes(size), Peaks: len(runs), Typical: toBytes(typical), FollowsInput: followsInput}
	for _, run := range runs {
		request.Longest = max(request.Longest, time.Duration(min(run.Seconds, 1e9))*time.Second)
	}
	if size == mebibytes(declared) {
		request.Bytes = declared
	}
	return request
}

// estimator turns typical use into a request. Memory is in Mi, and CPU in millicores.
type estimator struct{ padding, least int64 }

var (
	memoryEstimator = estimator{padding: 16, least: smallestStart}
	cpuEstimator    = estimator{least: 100}
)

// request has a margin that shrinks as more runs are known. It passes declared only if use does.
func (e estimator) request(use, declared int64, runs int) int64 {
	most := declared
	if use > declared {
		most = use + e.padding
	}
	unsure := doubt * max(1/float64(runs)-1.0/MaxObservations, 0)
	size := min(int64(math.Ceil(float64(use)*(1+unsure)))+e.padding, most)
	return partOfTheWay(max(size, min(e.least, most)), declared, int64(runs))
}

// typicalOf sorts the runs. A long one counts for more, since it holds its request for longer.
func typicalOf(runs []Observation, use func(Observation) int64) int64 {
	slices.SortFunc(runs, func(a, b Observation) int { return cmp.Compare(use(a), use(b)) })
	weight := func(o Observation) float64 { return max(o.Seconds, 1) }
	var left float64
	for _, run := range runs {
		left += typicalShare * weight(run)
	}
	for _, run := range runs {
		left -= weight(run)
		if left <= 0 {
			return use(run)
		}
	}
	return use(runs[len(runs)-1])
}
