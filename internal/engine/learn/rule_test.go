package learn_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/utils/ptr"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine/learn"
)

func success(size, peak int64, input float64) learn.Observation {
	return learn.Observation{
		Outcome: learn.Succeeded,
		Size:    size * idl.Mi,
		Peak:    sizing.Peak{Bytes: peak * idl.Mi, Source: sizing.Reported},
		Input:   input,
	}
}

func kill(size int64) learn.Observation {
	return learn.Observation{Outcome: learn.Killed, Size: size * idl.Mi}
}

func times(count int, seen learn.Observation) []learn.Observation {
	return slices.Repeat([]learn.Observation{seen}, count)
}

// runsOn has one run for each input from 1 to count.
func runsOn(count int, peak func(input int64) int64) (history []learn.Observation) {
	for input := range int64(count) {
		history = append(history, success(4096, peak(input+1), float64(input+1)))
	}
	return history
}

func TestAStartFollowsTheInputWhereThatExplainsThePeaks(t *testing.T) {
	line := runsOn(10, func(input int64) int64 { return 100 + 50*input })
	for name, c := range map[string]struct {
		history []learn.Observation
		input   float64
		want    int64
		grounds string
	}{
		"a small input":             {history: line, input: 2, want: 238, grounds: "the input"},
		"ten times the largest":     {history: line, input: 100, want: 5285, grounds: "the input"},
		"at most 16 times the peak": {history: line, input: 1e9, want: 9920, grounds: "the input"},
		"an unknown input":          {history: line, input: 0, want: 860, grounds: "a peak of 600Mi"},
		"too few runs":              {history: line[:2], input: 100, want: 491, grounds: "a peak of 200Mi"},
		"an unrelated input": {
			history: runsOn(10, func(input int64) int64 { return 500 + 100*(input%2) }), input: 100, want: 765,
			grounds: "a peak of 600Mi",
		},
		"a plateau": {
			history: runsOn(30, func(input int64) int64 { return min(100*input, 1000) }), input: 300, want: 1062,
			grounds: "the input",
		},
		"a kill at a larger input": {
			history: append(slices.Clip(line), learn.Observation{Outcome: learn.Killed, Size: 2 << 30, Input: 50}), input: 2,
			want: 238, grounds: "the input",
		},
	} {
		learner := learn.Learner{Declared: 4096 * idl.Mi, Fit: true, History: c.history, Input: c.input}
		assert.InDelta(t, c.want, learner.Start()/idl.Mi, 2, name)
		assert.Equal(t, c.grounds, learner.Grounds("the input"), name)
	}
	assert.Greater(t, learn.Learner{Declared: 4096 * idl.Mi, History: line, Input: 100}.Start(), 5100*idl.Mi,
		"learn=raise needs no kill for that")
}

func TestATaskThatFillsWhatItGetsDoesNotRaiseItsOwnSize(t *testing.T) {
	for _, c := range []struct {
		share, most int64
		headroom    uint32
	}{
		{share: 100, most: 1000, headroom: 3}, {share: 150, most: 1000, headroom: 3}, {share: 100, most: 1000, headroom: 50},
		{share: 99, most: 1062, headroom: 3}, {share: 80, most: 1532, headroom: 50},
	} {
		learner := learn.Learner{Declared: 1000 * idl.Mi, Fit: true, Headroom: &c.headroom}
		for range 300 {
			size := learner.Start() / idl.Mi
			learner.History = append(learner.History[max(len(learner.History)-learn.MaxObservations+1, 0):],
				success(size, size*c.share/100, 0))
		}
		assert.Equal(t, c.most, learner.Start()/idl.Mi, "%+v", c)
	}
}

func TestOneRunawayIsForgotten(t *testing.T) {
	usual, later := times(10, success(341, 300, 0)), times(5, success(70_000, 300, 0))
	leak := []learn.Observation{kill(341), kill(682), success(341, 300, 0), kill(2048), kill(32_768)}
	huge := []learn.Observation{success(65_536, 60_000, 0)}
	for name, c := range map[string]struct {
		history   []learn.Observation
		forgotten bool
	}{
		"kills among other runs": {history: slices.Concat(usual, leak, later), forgotten: true},
		"kills and then a peak":  {history: slices.Concat(usual, leak, huge, later), forgotten: true},
		"with no peaks": {
			history: slices.Concat(times(3, success(341, 0, 0)), leak[3:], times(5, success(65_536, 0, 0))), forgotten: true,
		},
		"with no peaks, from the usual size up to eight times that": {
			history: slices.Concat(times(3, success(300, 0, 0)), []learn.Observation{kill(300), kill(600), kill(1200), kill(2400)},
				times(5, success(4800, 0, 0))),
			forgotten: true,
		},
		"with no peaks, twice": {
			history:   slices.Concat(times(3, success(341, 0, 0)), leak[4:], leak[4:], times(5, success(65_536, 0, 0))),
			forgotten: false,
		},
		"too soon":          {history: slices.Concat(usual, leak, later[1:]), forgotten: false},
		"it happened twice": {history: slices.Concat(usual, leak, later, leak, later), forgotten: false},
		"two such peaks":    {history: slices.Concat(usual, huge, later, huge, later), forgotten: false},
	} {
		for _, fit := range []bool{false, true} {
			if start := (learn.Learner{Declared: 200 * idl.Mi, Fit: fit, History: c.history}).Start() / idl.Mi; c.forgotten {
				assert.LessOrEqual(t, start, int64(341), name)
			} else {
				assert.Greater(t, start, int64(32_768), name)
			}
		}
	}
}

func TestOneLeakIsForgottenWithNoPeaks(t *testing.T) {
	needs := slices.Concat(slices.Repeat([]int64{900}, 3), []int64{9000}, slices.Repeat([]int64{900}, 250))
	runs := play(learn.Learner{Declared: 1024 * idl.Mi}, false, needs...)
	assert.Equal(t, []string{"1024>2048>4096>8192>16384", "16384"}, runs[3:5])
	assert.Equal(t, []string{"1024"}, slices.Compact(runs[8:]))

	needs = slices.Concat(needs[:3], slices.Repeat([]int64{9000}, 250))
	assert.Equal(t, []string{"16384"}, slices.Compact(play(learn.Learner{Declared: 1024 * idl.Mi}, false, needs...)[9:]),
		"a need that stays is learnt again")
}

func TestTheMarginGoesToPeaksThatVary(t *testing.T) {
	start := func(history []learn.Observation) int64 {
		return learn.Learner{Declared: 4096 * idl.Mi, Fit: true, History: history}.Start() / idl.Mi
	}
	assert.EqualValues(t, 1062, start(times(16, success(4096, 1000, 0))))
	assert.EqualValues(t, 1000+32+200+6+64, start(append(times(15, success(4096, 600, 0)), success(4096, 1000, 0))))
}

func TestHeadroomIsAddedToThePeak(t *testing.T) {
	for headroom, want := range map[uint32]int64{0: 1052, 3: 1062, 50: 1532} {
		learner := learn.Learner{
			Declared: 4096 * idl.Mi, Fit: true, History: times(5, success(4096, 1000, 0)), Headroom: ptr.To(headroom),
		}
		assert.Equal(t, want*idl.Mi, learner.Start())
	}
}

func BenchmarkStart(b *testing.B) {
	history := runsOn(learn.MaxObservations, func(input int64) int64 { return 100 + 20*input })
	for i := range history {
		history[i], history[i*37%100] = history[i*37%100], history[i]
	}
	learner := learn.Learner{Declared: 4096 * idl.Mi, Fit: true, History: history, Input: 42}
	for b.Loop() {
		learner.Start()
	}
}
