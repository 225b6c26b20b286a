package engine

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine/learn"
)

// settlesWithin is how many runs a task's requests may take to come near a new use. A history holds 100.
const settlesWithin = 100

// A task is busy for four fifths of its time on a free node. A crowded one gives it only the CPU that it requests.
func TestRequestsFollowAChangeOfUse(t *testing.T) {
	const declaredCPU, declaredMi = 4000, 4096
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		crowded, source := seed%2 == 0, []sizing.Source{sizing.Reported, sizing.Prometheus, sizing.MetricsAPI}[seed%3]
		var history learn.History
		for phase := range 3 {
			busyCPU, peakMi := 200*math.Pow(20, random.Float64()), 150*math.Pow(20, random.Float64())
			for run := range settlesWithin + 20 {
				start := starting(t, "learn=request,learn-cpu=true", func(s *Start) {
					s.Name, s.Declared = fmt.Sprint("run-", seed, "-", phase, "-", run), primary(declaredMi)
					s.Histories, s.DeclaredCPU = Histories{sizing.Primary: history}, declaredCPU
				})
				plan := start.Plan()
				if run >= settlesWithin {
					at := fmt.Sprint("seed ", seed, ", phase ", phase)
					require.InEpsilon(t, 1.2*peakMi, plan.Sizes[sizing.Primary].Request/idl.Mi, 0.2, at)
					if !KeepsCPU(start.Name) {
						require.InEpsilon(t, 0.8*busyCPU, plan.CPU, 0.15, at)
					}
				}
				given, alone := busyCPU, 600*math.Exp(random.NormFloat64()/2)
				if crowded {
					given = min(given, float64(plan.CPU))
				}
				seconds := alone * (0.2 + 0.8*busyCPU/given)
				lesson := Success{Round: start.Round, Launched: plan.Launched, Seconds: seconds, Use: sizing.Use{
					Peak:    sizing.Peak{Bytes: int64(peakMi*(1+random.Float64()/10)) * idl.Mi, Source: source},
					MeanCPU: int64(0.8 * alone * busyCPU / seconds),
				}}.Lesson()
				history.Observations = append(history.Observations[max(len(history.Observations)+1-learn.MaxObservations, 0):],
					*lesson)
			}
		}
	}
}

func TestWhatHoldsARequestUp(t *testing.T) {
	evicted := learn.Observation{
		Outcome: learn.Evicted,
		Size:    1024 * idl.Mi,
		Peak:    sizing.Peak{Bytes: 600 * idl.Mi, Source: sizing.Eviction},
	}
	cached := learn.Observation{
		Outcome: learn.Succeeded,
		Size:    1024 * idl.Mi,
		Peak:    sizing.Peak{Bytes: 1000 * idl.Mi, Source: sizing.MetricsAPI},
	}
	for name, c := range map[string]struct {
		policy    string
		history   []learn.Observation
		runningMi int64
		declared  sizing.Size
		wantMi    int64
	}{
		"an eviction":                    {history: append(runs(99, 100), evicted), wantMi: 690},
		"an eviction, and 29 small runs": {history: append(append(runs(70, 100), evicted), runs(29, 100)...), wantMi: 690},
		"an eviction, and 30":            {history: append(append(runs(69, 100), evicted), runs(30, 100)...), wantMi: 117},
		"an eviction above the request":  {history: append(runs(99, 100), evicted), declared: burstable, wantMi: 200},
		"cached files":                   {history: []learn.Observation{cached}, declared: burstable, wantMi: 200},
		"cached files, with headroom":    {policy: ",headroom=50", history: []learn.Observation{cached}, declared: burstable, wantMi: 200},
		"a running pod":                  {history: runs(100, 100), runningMi: 900, wantMi: 900},
		"one above the declared request": {history: runs(100, 100), runningMi: 900, declared: burstable, wantMi: 200},
		"one with another input":         {policy: ",scales-with=reads", history: runs(100, 100), runningMi: 900, wantMi: 116},
	} {
		plan := starting(t, "learn=request"+c.policy, func(s *Start) {
			s.Histories = Histories{
				sizing.Primary: {Observations: c.history, Running: c.runningMi * idl.Mi, Input: learn.Input{Amount: 1}},
			}
			if c.declared != (sizing.Size{}) {
				s.Declared = sizing.Sizes{sizing.Primary: c.declared}
			}
		}).Plan()
		assert.Equal(t, c.wantMi, plan.Sizes[sizing.Primary].Request/idl.Mi, name)
	}
}
