package sizing_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/plugin/sizing"
)

// play runs a task that needs the given Mi. It writes each run's sizes, with > after a kill.
func play(learner sizing.Learner, peaks bool, needs ...int64) []string {
	var runs []string
	for _, need := range needs {
		size, text := learner.Start(), ""
		var observed []sizing.Observation
		for size < need*idl.Mi {
			text += fmt.Sprint(size/idl.Mi, ">")
			if observed = append(observed, sizing.Observation{Outcome: sizing.Killed, Size: size}); len(observed) == 1 {
				size = learner.FirstRetry(size, 2*size)
			} else {
				size *= 2
			}
		}
		success := sizing.Observation{Outcome: sizing.Succeeded, Size: size}
		if peaks {
			success.Peak = need * idl.Mi
		}
		learner.History = append(learner.History, append(observed, success)...)
		learner.History = learner.History[max(len(learner.History)-sizing.MaxObservations, 0):]
		runs = append(runs, text+fmt.Sprint(size/idl.Mi))
	}
	return runs
}

func TestWhatTheLearnerDoes(t *testing.T) {
	raise, fit := sizing.Learner{Declared: 100 * idl.Mi}, sizing.Learner{Declared: 2048 * idl.Mi, Fit: true}
	for want, got := range map[string][]string{
		"100>200>400 400 400":                        play(raise, false, 300, 300, 300),
		"100>200>400 341 341":                        play(raise, true, 300, 300, 300),
		"100 100 100":                                play(raise, true, 95, 20, 95),
		"2048 836 427>836>1672 1001":                 play(fit, true, 300, 300, 900, 900),
		"2048 1434 1004 703 493 346 256>346 327 327": play(fit, false, slices.Repeat([]int64{300}, 9)...),
		"2048 264":                                   play(fit, true, 1, 1),
	} {
		assert.Equal(t, want, strings.Join(got, " "))
	}
}

func TestFitFollowsNeedsThatFall(t *testing.T) {
	needs := slices.Concat(slices.Repeat([]int64{1500}, 10), slices.Repeat([]int64{300}, 31))
	runs := play(sizing.Learner{Declared: 2048 * idl.Mi, Fit: true}, true, needs...)
	assert.Equal(t, []string{"1577", "341"}, runs[39:])
}

func TestASuspectFailureMovesAStartBackButNotPastDeclared(t *testing.T) {
	learner := sizing.Learner{Declared: 1000 * idl.Mi, Fit: true, History: []sizing.Observation{
		{Outcome: sizing.Succeeded, Size: 1000 * idl.Mi, Peak: 100 * idl.Mi}, {Outcome: sizing.Suspect, Size: 900 * idl.Mi},
	}}
	assert.Equal(t, 1000*idl.Mi, learner.Start())
	learner.History = learner.History[1:]
	assert.Equal(t, 1000*idl.Mi, learner.Start())
}

func TestAnyHistoryGivesASaneStart(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 4))
	anyBytes := func() int64 { return random.Int64() >> random.IntN(63) }
	anyInput := func() float64 { return math.Pow(10, float64(random.IntN(700)-350)) * float64(random.IntN(4)-1) }
	for range 20_000 {
		learner := sizing.Learner{Declared: anyBytes()/2 + 1, Fit: random.IntN(2) == 0, Input: anyInput()}
		for range random.IntN(12) {
			outcome := []sizing.Outcome{sizing.Succeeded, sizing.Killed, sizing.Suspect}[random.IntN(3)]
			learner.History = append(learner.History, sizing.Observation{Outcome: outcome, Size: anyBytes(), Peak: anyBytes() * random.Int64N(2), Input: anyInput()})
		}
		start := learner.Start()
		require.GreaterOrEqual(t, start, min(learner.Declared, 64*idl.Mi), "%+v", learner)
		require.True(t, learner.Fit || start >= learner.Declared, "%+v", learner)
	}
}
