package learn

import (
	"cmp"
	"math"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
)

const (
	// typicalShare of the run time has gone to runs that used no more than the typical peak.
	typicalShare   = 0.75
	requestPadding = 16
	// An eviction holds the request up for so many successes. By then they are over a quarter of any history, and so
	// they set the typical peak if they are as large.
	evictionRuns = 30
)

// Request is what a task should ask for.
type Request struct {
	// Bytes is zero with no peaks.
	Bytes int64
	// Peaks is how many peaks it is based on, and Typical the one that it follows.
	Peaks   int
	Typical int64
	// Sample is the figure that Typical adds a margin to, or zero.
	Sample int64
	// FollowsInput means that Typical is forecast from this run's input.
	FollowsInput bool
	// Evicted is the highest use that a recent eviction has named, with a margin. Bytes leaves it out.
	Evicted int64
	// Longest is the run time of the longest of those runs.
	Longest time.Duration
}

// Request follows what the task typically uses. It passes the declared request only if a proven use does.
func (l Learner) Request(declared int64) Request {
	runs, proven := slices.Clone(l.History), false
	for i, run := range runs {
		if !run.hasPeak() { // What counts cached files stands in for a sample, but only up to the declared request.
			runs[i].Peak.Source, runs[i].Size = sizing.Prometheus, min(run.Size, declared)
		}
		proven = proven || run.hasPeak()
	}
	runs = slices.DeleteFunc(withoutRunaway(runs), func(o Observation) bool { return !o.hasPeak() })
	expected, followsInput := forecastFor(l.Input, runs)
	request := Request{Peaks: len(runs), FollowsInput: followsInput, Evicted: l.evicted(followsInput)}
	if len(runs) == 0 {
		return request
	}
	typical := int64(math.Ceil(expected.need))
	if !followsInput {
		typical = typicalOf(runs, Observation.need)
		if run := runs[slices.IndexFunc(runs, func(o Observation) bool { return o.need() == typical })]; !run.Peak.IsExact() {
			request.Sample = toBytes(mebibytes(run.Peak.Bytes))
		}
	}
	wanted, most := withMargin(ptr.Deref(l.Headroom, 0))(typical), mebibytes(declared)
	if proven && wanted > most {
		most = wanted + requestPadding
	}
	size := estimate(wanted, withDoubt(len(runs)), plus(requestPadding), atLeast(smallestStart), atMost(most),
		nearDeclared(mebibytes(declared), len(runs)))
	request.Bytes, request.Typical = toBytes(size), toBytes(typical)
	for _, run := range runs {
		request.Longest = max(request.Longest, time.Duration(min(run.Seconds, 1e9))*time.Second)
	}
	if size == mebibytes(declared) {
		request.Bytes = declared
	}
	return request
}

// evicted passes over the eviction of a run with a larger input, if the input explains the peaks.
func (l Learner) evicted(followsInput bool) (bytes int64) {
	successes := 0
	for _, o := range slices.Backward(l.History) {
		if o.Outcome == Succeeded {
			successes++
		}
		if o.Outcome == Evicted && successes < evictionRuns && (!followsInput || o.Input <= l.Input) {
			bytes = max(bytes, toBytes(percent(mebibytes(o.Peak.Bytes), sampledPercent)))
		}
	}
	return bytes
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
