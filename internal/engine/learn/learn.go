// Package learn derives sizes from what earlier runs of a task needed.
package learn

import (
	"fmt"
	"math"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/flyte-oom/flyte-oom/idl"
	flyteoomv1 "github.com/flyte-oom/flyte-oom/idl/gen/flyteoom/v1"
)

// The rule works in whole Mi. docs/contributing/methods.md states it in words.
const (
	peakWindow      = 30
	defaultHeadroom = 3
	killPercent     = 115
	stepPercent     = 70
	noisePercent    = 102
	padding         = 32
	smallestProbe   = 256
	smallestStart   = 64
)

// Learner derives sizes from what earlier runs of one task needed.
type Learner struct {
	// Declared is the size in bytes that the task asks for.
	Declared int64
	// Fit allows a start below Declared.
	Fit bool
	// History is oldest first.
	History []Observation
	// Input is this run's, in the unit of Observation.Input, or zero.
	Input float64
	// Headroom is the percentage that is added to a peak. Nil is 3.
	Headroom *uint32
}

// Enabled reports whether the policy asks to start from what earlier runs needed.
func Enabled(policy *idl.Policy) bool { return policy.GetLearn() > flyteoomv1.Learn_LEARN_OFF }

// For applies a policy to the history of a task that declares the given bytes.
func For(policy *idl.Policy, declared int64, history History) Learner {
	learner := Learner{
		Declared: declared, Fit: policy.GetLearn() == flyteoomv1.Learn_LEARN_FIT, History: history.Observations,
		Input: history.Input.Amount,
	}
	if policy != nil {
		learner.Headroom = policy.Headroom
	}
	return learner
}

// Start returns the size in bytes for a first attempt. The caller applies the ceiling.
func (l Learner) Start() int64 {
	l.History = withoutRunaway(l.History)
	proven := l.evidence(false)
	start := l.limit(proven)
	if (History{Observations: l.History}).Has(Suspect) {
		start = max(start, min(l.limit(l.evidence(true)), l.Declared))
	}
	switch {
	case start > l.Declared && (l.Fit || l.outgrewDeclared() || proven.beyond > 1):
		return l.placeable(start)
	case start > 0 && l.Fit:
		return start
	default:
		return l.Declared
	}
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

func (l Learner) outgrewDeclared() bool {
	return slices.ContainsFunc(l.History, func(o Observation) bool { return o.Outcome == Killed || o.Size > l.Declared })
}

// evidence is what the history says about this run, in Mi.
type evidence struct {
	// need is the highest recent peak or the forecast, and kill the highest limit that no later peak explains.
	need, kill int64
	// recent has the peaks that vary for no known cause. peaks counts them all.
	recent       []int64
	peaks        int
	followsInput bool
	beyond       float64
}

func (l Learner) evidence(countSuspects bool) evidence {
	expected, followsInput := forecastFor(l.Input, l.History)
	e := evidence{followsInput: followsInput, beyond: max(expected.beyond, 1)}
	var laterPeak int64
	for i, o := range slices.Backward(l.History) {
		switch failed := o.Outcome == Killed || (o.Outcome == Suspect && countSuspects); {
		case o.need() > 0:
			laterPeak = max(laterPeak, o.need())
			e.peaks++
			if len(l.History)-i <= peakWindow {
				e.need, e.recent = laterPeak, append(e.recent, o.need())
			}
		case failed && mebibytes(o.Size) > laterPeak && (!followsInput || o.Input <= l.Input):
			e.kill = max(e.kill, mebibytes(o.Size))
		}
	}
	if followsInput {
		e.need, e.recent = int64(math.Ceil(expected.need)), nil
	}
	return e
}

// limit is in bytes, or zero if the evidence says nothing.
func (l Learner) limit(e evidence) int64 {
	var size int64
	if declared := mebibytes(l.Declared); e.need > 0 {
		// The margin guards against a start that we made too low, so it never passes the declared size.
		guard := min(e.need+padding+margin(e.recent), declared)
		size = estimate(e.need, l.withHeadroom, atMost(l.most(e)), atLeast(guard), nearDeclared(declared, e.peaks))
	}
	if e.kill > 0 || e.need == 0 {
		size = max(size, l.withoutPeaks(e.kill))
	}
	if size == 0 {
		return 0
	}
	return toBytes(max(size, smallestStart))
}

func (l Learner) withHeadroom(need int64) int64 {
	return estimate(need, withMargin(ptr.Deref(l.Headroom, defaultHeadroom)), plus(padding))
}

// margin is for peaks that vary. Most of it shrinks as more of them are known.
func margin(peaks []int64) int64 {
	if len(peaks) == 0 {
		return 0
	}
	slices.Sort(peaks)
	count := float64(len(peaks))
	highest := peaks[len(peaks)-1]
	spread := highest - peaks[(len(peaks)-1)/2]
	return int64(2*float64(spread)/math.Sqrt(count)+0.1*float64(highest)/count) + min(spread, 2*padding)
}

// most bounds a start, so that a task that fills any limit cannot raise its own. Only a kill or a larger input does.
func (l Learner) most(e evidence) int64 {
	// unprompted is the largest size that no peak has caused: the declared one, or twice a kill.
	unprompted, worked, filled := mebibytes(l.Declared), int64(0), int64(0)
	for _, o := range l.History {
		switch size := mebibytes(o.Size); {
		case o.Outcome == Killed:
			unprompted = max(unprompted, 2*size)
		case o.need() >= size:
			filled = max(filled, size)
			fallthrough
		case o.Outcome == Succeeded:
			worked = max(worked, size)
		}
	}
	if filled >= e.need {
		return max(filled, e.need)
	}
	return int64(float64(max(l.withHeadroom(unprompted), worked)) * e.beyond)
}

// withoutPeaks returns Mi, from the sizes that worked above the largest kill.
func (l Learner) withoutPeaks(kill int64) int64 {
	smallest := int64(math.MaxInt64)
	var largest, latest int64
	for _, o := range l.History {
		if size := mebibytes(o.Size); o.Outcome == Succeeded && size > kill {
			smallest = min(smallest, size)
			largest = max(largest, size)
			latest = size
		}
	}
	switch {
	case largest == 0:
		return 2 * kill
	case !l.Fit && kill == 0:
		return latest // A larger size before it may be from a leak whose kills have left the history.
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

func toBytes(mebibytes int64) int64 { return min(mebibytes, math.MaxInt64/idl.Mi) * idl.Mi }

// ExpectedPeak is the most bytes that the history predicts for this run, with a little for noise, or zero.
func (l Learner) ExpectedPeak() int64 {
	l.History = withoutRunaway(l.History)
	return toBytes(percent(l.evidence(false).need, noisePercent))
}

// Grounds says what Start is based on, such as "a peak of 300Mi". input is the caller's words for Input.
func (l Learner) Grounds(input string) string {
	l.History = withoutRunaway(l.History)
	switch e := l.evidence(true); {
	case e.kill > e.need:
		return "a failure at " + idl.FormatMemory(toBytes(e.kill))
	case e.followsInput:
		return input
	case e.need > 0:
		highest := l.History[slices.IndexFunc(l.History, func(o Observation) bool { return o.need() == e.need })]
		if !highest.Peak.IsExact() {
			return fmt.Sprintf("a sampled peak of %s, plus %d%% for what samples miss",
				highest.Peak.Figure(), sampledPercent-100)
		}
		return "a peak of " + idl.FormatMemory(toBytes(e.need))
	default:
		return "the sizes that worked"
	}
}
