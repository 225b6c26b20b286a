package learn_test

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
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine/learn"
)

// play runs a task that needs the given Mi. It writes each run's sizes, with > after a kill.
func play(learner learn.Learner, peaks bool, needs ...int64) []string {
	var runs []string
	for _, need := range needs {
		size, text := learner.Start(), ""
		var observed []learn.Observation
		for size < need*idl.Mi {
			text += fmt.Sprint(size/idl.Mi, ">")
			observed = append(observed, learn.Observation{Outcome: learn.Killed, Size: size})
			if size < learner.Declared {
				size = learner.Declared
			} else {
				size *= 2
			}
		}
		success := learn.Observation{Outcome: learn.Succeeded, Size: size}
		if peaks {
			success.Peak = sizing.Peak{Bytes: need * idl.Mi, Source: sizing.Reported}
		}
		learner.History = append(learner.History, append(observed, success)...)
		learner.History = learner.History[max(len(learner.History)-learn.MaxObservations, 0):]
		runs = append(runs, text+fmt.Sprint(size/idl.Mi))
	}
	return runs
}

func TestWhatTheLearnerDoes(t *testing.T) {
	raise, fit := learn.Learner{Declared: 100 * idl.Mi}, learn.Learner{Declared: 2048 * idl.Mi, Fit: true}
	for want, got := range map[string][]string{
		"100>200>400 400 400":                         play(raise, false, 300, 300, 300),
		"100>200>400 341 341":                         play(raise, true, 300, 300, 300),
		"100 100 100":                                 play(raise, true, 95, 20, 95),
		"2048 862 434>2048 1735":                      play(fit, true, 300, 300, 900, 900),
		"2048 1434 1004 703 493 346 256>2048 327 327": play(fit, false, slices.Repeat([]int64{300}, 9)...),
		"2048 264":                                    play(fit, true, 1, 1),
	} {
		assert.Equal(t, want, strings.Join(got, " "))
	}
}

func TestFitFollowsNeedsThatFall(t *testing.T) {
	needs := slices.Concat(slices.Repeat([]int64{1500}, 10), slices.Repeat([]int64{300}, 31))
	runs := play(learn.Learner{Declared: 2048 * idl.Mi, Fit: true}, true, needs...)
	assert.Equal(t, []string{"2039", "341"}, runs[39:])
}

func TestASuspectFailureMovesAStartBackButNotPastDeclared(t *testing.T) {
	learner := learn.Learner{Declared: 1000 * idl.Mi, Fit: true, History: []learn.Observation{
		success(1000, 100, 0), {Outcome: learn.Suspect, Size: 900 * idl.Mi},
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
		learner := learn.Learner{Declared: anyBytes()/2 + 1, Fit: random.IntN(2) == 0, Input: anyInput()}
		for range random.IntN(12) {
			outcome := []learn.Outcome{learn.Succeeded, learn.Killed, learn.Suspect}[random.IntN(3)]
			learner.History = append(
				learner.History,
				learn.Observation{
					Outcome: outcome,
					Size:    anyBytes(),
					Peak:    sizing.Peak{Bytes: anyBytes() * random.Int64N(2), Source: sizing.Reported},
					Input:   anyInput(),
				},
			)
		}
		start := learner.Start()
		require.GreaterOrEqual(t, start, min(learner.Declared, 64*idl.Mi), "%+v", learner)
		require.True(t, learner.Fit || start >= learner.Declared, "%+v", learner)
	}
}
