package learn

import (
	"cmp"
	"slices"

	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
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
	// Evicted is an eviction for memory under a lowered request.
	Evicted Outcome = "evicted"
)

// Observation is one finished attempt. Sizes are bytes.
type Observation struct {
	Outcome Outcome
	Size    int64
	// Peak is what a success has used, or the use that an eviction named.
	Peak sizing.Peak
	// Input is the size of the run's input, in any one unit, or zero if that is not known.
	Input float64
	// Seconds is how long a successful attempt ran, or zero.
	Seconds float64
	CPU     CPU
}

// History is what earlier runs of a task have shown.
type History struct {
	// Observations is oldest first.
	Observations []Observation
	// Runs is the number of runs that they come from.
	Runs int
	// Input is that of the present run. The observations have none that was measured in another way.
	Input Input
	// Running is the most bytes that a pod of the task which still runs has used so far, or zero.
	Running int64
}

// Has reports whether an attempt has ended so.
func (h History) Has(outcome Outcome) bool {
	return slices.ContainsFunc(h.Observations, func(o Observation) bool { return o.Outcome == outcome })
}

// Explains reports whether the task declares or has succeeded with that much, or has failed at the largest such size.
func (h History) Explains(size, declared int64) bool {
	most := map[Outcome]int64{Succeeded: declared}
	for _, o := range h.Observations {
		most[o.Outcome] = max(most[o.Outcome], o.Size)
	}
	return size <= most[Succeeded] || max(most[Killed], most[Suspect]) >= most[Succeeded]
}

// MaxObservations is how many observations of a task are kept.
const MaxObservations = 100

const (
	sampledPercent = 115
	// A run is a runaway if it took oddFactor times what the others need, and calmRuns have followed it.
	oddFactor = 8
	calmRuns  = 5
)

// need is the proven peak of a success in Mi, with a margin for what samples miss. Otherwise it is zero.
func (o Observation) need() int64 {
	switch {
	case o.Outcome != Succeeded:
		return 0
	case o.Peak.IsExact():
		return min(mebibytes(o.Peak.Bytes), mebibytes(o.Size))
	default:
		return min(percent(mebibytes(o.Peak.Proven()), sampledPercent), mebibytes(o.Size))
	}
}

// demand is the Mi that the attempt is known to have taken.
func (o Observation) demand() int64 {
	if o.Outcome == Killed {
		return mebibytes(o.Size) + 1
	}
	return o.need()
}

// withoutRunaway drops one run that took far more than all others, once later runs have shown less. Two such
// runs are no accident, and both stay.
func withoutRunaway(history []Observation) []Observation {
	usual := usualNeed(history)
	// One run's attempts can be interleaved with those of others. It appears as kills at rising sizes, and then at most
	// one success.
	var last Observation
	var calm int
	var largestInput float64
	for _, o := range history {
		switch {
		case o.demand() > usual && (o.demand() <= last.demand() || last.Outcome == Succeeded):
			return history
		case o.demand() > usual:
			last = o
			calm = 0
		case o.Outcome == Succeeded:
			calm++
			largestInput = max(largestInput, o.Input)
		}
	}
	explained := 1.0
	if largestInput > 0 {
		explained = max(last.Input/largestInput, 1)
	}
	if usual == 0 || calm < calmRuns || float64(last.demand()) <= oddFactor*float64(usual)*explained {
		return history
	}
	return slices.DeleteFunc(slices.Clone(history), func(o Observation) bool {
		// With no peak, a run at the runaway's size would pass that size on.
		return o.demand() > usual || (o.Outcome == Succeeded && !o.hasPeak() && mebibytes(o.Size) > oddFactor*usual)
	})
}

func (o Observation) hasPeak() bool { return o.need() > 0 }

// usualNeed is the second highest peak in Mi, or else the smallest size that worked.
func usualNeed(history []Observation) int64 {
	var highest, second, smallest int64
	for _, o := range history {
		if o.Outcome == Succeeded {
			highest, second = max(highest, o.need()), max(second, min(highest, o.need()))
			smallest = min(cmp.Or(smallest, mebibytes(o.Size)), mebibytes(o.Size))
		}
	}
	if highest <= oddFactor*second {
		second = highest
	}
	return cmp.Or(second, highest, smallest)
}

// Enough is the limit in bytes that a success with a peak calls for. It is zero for any other observation.
func (o Observation) Enough() int64 {
	if !o.hasPeak() {
		return 0
	}
	return toBytes(Learner{}.withHeadroom(o.need()))
}
