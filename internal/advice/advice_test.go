package advice_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/advice"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/executions"
)

// attempt is a constructed report. It is a kill unless it has a source, and "none" is a success with no peak.
func attempt(limitMi, peakMi int64, source sizing.Source) executions.Attempt {
	size := idl.FormatMemory(limitMi * idl.Mi)
	report := idl.Report{Mode: "enforce", Seconds: 100, Containers: []idl.ContainerReport{{Request: size, Limit: size}}}
	if source == "" {
		report.Containers[0].Evidence = "oom-killed"
		return executions.Reported(core.TaskExecution_FAILED, report)
	}
	report.Peak, report.Sampled, report.SampledBy = sizing.Peak{Bytes: peakMi * idl.Mi, Source: source}.Fields()
	return executions.Reported(core.TaskExecution_SUCCEEDED, report)
}

func runs(count int, declaredMi int64, attempts ...executions.Attempt) []*executions.Run {
	run := &executions.Run{
		Declared: sizing.Size{Request: declaredMi * idl.Mi, Limit: declaredMi * idl.Mi},
		Attempts: attempts,
	}
	return slices.Repeat([]*executions.Run{run}, count)
}

func TestAdviceFollowsWhatASourceCanProve(t *testing.T) {
	const large = 16 << 10
	atCeiling := attempt(32<<10, 0, "")
	atCeiling.Report.Ceiling = "32Gi"
	for name, c := range map[string]struct {
		runs           []*executions.Run
		request, limit string
		leaks          bool
	}{
		"one exact peak":       {runs: runs(1, large, attempt(large, 600, sizing.Reported)), request: "768Mi", limit: "768Mi"},
		"one Prometheus peak":  {runs: runs(1, large, attempt(large, 600, sizing.Prometheus)), request: "768Mi", limit: "16Gi"},
		"many of them":         {runs: runs(20, large, attempt(large, 600, sizing.Prometheus)), request: "768Mi", limit: "1536Mi"},
		"many working sets":    {runs: runs(99, large, attempt(large, 600, sizing.MetricsAPI)), request: "768Mi", limit: "16Gi"},
		"a full working set":   {runs: runs(9, 1024, attempt(1024, 1020, sizing.MetricsAPI)), request: "1Gi", limit: "1Gi"},
		"no peak, and no kill": {runs: runs(9, 1024, attempt(1024, 0, "none"))},
		"two runs too short to sample": {
			runs:    slices.Concat(runs(18, large, attempt(large, 1024, sizing.Reported)), runs(2, large, attempt(large, 0, "none"))),
			request: "1Gi", limit: "16Gi",
		},
		"samples that have expired": {
			runs:    slices.Concat(runs(60, large, attempt(large, 0, "none")), runs(20, large, attempt(large, 1000, sizing.Prometheus))),
			request: "1536Mi", limit: "16Gi",
		},
		"a rescue with a working set": {
			runs: runs(1, 1024, attempt(1024, 0, ""), attempt(2048, 1300, sizing.MetricsAPI)), request: "1536Mi", limit: "2Gi",
		},
		"one run that takes all, among small ones": {
			runs:    slices.Concat(runs(5, 1024, attempt(1024, 600, sizing.Reported)), runs(1, 1024, attempt(1024, 0, ""), atCeiling)),
			request: "768Mi", limit: "768Mi", leaks: true,
		},
	} {
		given := advice.For(c.runs)
		require.Len(t, given, 1, name)
		assert.Equal(t, []any{c.request, c.limit, c.leaks},
			[]any{idl.FormatMemory(given[0].Size.Request), idl.FormatMemory(given[0].Size.Limit), given[0].Leak != ""}, name)
	}
}

func TestAnAdvisedLimitIsSafeWhateverTheSources(t *testing.T) {
	sources := []sizing.Source{sizing.Reported, sizing.Prometheus, sizing.MetricsAPI, "none"}
	lowered := 0
	for seed := range uint64(5000) {
		random := rand.New(rand.NewPCG(seed, 0))
		declared, usual := int64(256)<<random.IntN(7), 50+random.Int64N(3000)
		mix := sources[random.IntN(len(sources)):]
		mix = mix[:1+random.IntN(len(mix))]
		var all []*executions.Run
		var seen, needed, sampled int64
		proven, unproven := 0, 0
		for range 1 + random.IntN(40) {
			need := usual + random.Int64N(usual/4)
			if random.IntN(15) == 0 {
				need *= 2 + random.Int64N(6)
			}
			var attempts []executions.Attempt
			limit := declared
			for ; limit < need; limit *= 2 {
				attempts = append(attempts, attempt(limit, 0, ""))
			}
			source, peak := mix[random.IntN(len(mix))], need
			switch source {
			case sizing.Prometheus:
				peak = need - random.Int64N(need*9/10) // Samples miss a spike.
				sampled = max(sampled, peak)
			case sizing.MetricsAPI:
				peak = min(need/3+random.Int64N(3*need), limit) // They may also count cached files.
			case "none":
				peak = 0
			}
			if source == sizing.Reported || source == sizing.Prometheus {
				proven++
			} else {
				unproven++
			}
			if seen = max(seen, peak); source != sizing.Prometheus {
				needed = max(needed, need)
			}
			all = append(all, runs(1, declared, append(attempts, attempt(limit, peak, source))...)...)
		}
		given := advice.For(all)[0]
		limit := given.Size.Limit / idl.Mi
		if limit == 0 {
			continue
		}
		require.GreaterOrEqual(t, limit, max(seen, needed), "seed %d", seed)
		require.LessOrEqual(t, given.Size.Request, given.Size.Limit, "seed %d", seed)
		if limit < declared {
			lowered++
			require.Zero(t, unproven, "seed %d", seed)
			require.True(t, sampled == 0 || (proven >= 20 && limit >= 2*sampled), "seed %d", seed)
		}
		if limit > declared {
			require.NotEmpty(t, given.Grounds, "seed %d", seed)
		}
	}
	assert.Greater(t, lowered, 100)
}
