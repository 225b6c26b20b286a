package engine

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine/learn"
	"github.com/flyte-oom/flyte-oom/internal/engine/placement"
	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
)

func runs(count int, peak int64) []learn.Observation {
	return slices.Repeat(
		[]learn.Observation{
			{Outcome: learn.Succeeded, Size: 1024 * idl.Mi, Peak: sizing.Peak{Bytes: peak * idl.Mi, Source: sizing.Reported}},
		},
		count,
	)
}

func TestLearningTheRequest(t *testing.T) {
	sized := func(input float64) (history []learn.Observation) {
		for i, run := range runs(100, 0) {
			run.Peak.Bytes, run.Input = int64(i%10+1)*100*idl.Mi, input*float64(i%10+1)
			history = append(history, run)
		}
		return history
	}
	killedWithNoPeak := append(runs(7, 0), learn.Observation{Outcome: learn.Killed, Size: 2048 * idl.Mi})
	workingSets := runs(100, 0)
	for i := range workingSets {
		workingSets[i].Peak = sizing.Peak{Bytes: 300 * idl.Mi, Source: sizing.MetricsAPI}
	}
	long := learn.Observation{
		Outcome: learn.Succeeded,
		Size:    1024 * idl.Mi,
		Peak:    sizing.Peak{Bytes: 700 * idl.Mi, Source: sizing.Reported},
		Seconds: 3600,
	}
	for name, c := range map[string]struct {
		policy  string
		history []learn.Observation
		edit    func(*Start)
		want    string
	}{
		"a first run": {want: "declared  1023Mi/1Gi"},
		"with no peaks": {
			history: runs(3, 0), want: "declared  1023Mi/1Gi the request is not learnt, since no run has a peak",
		},
		"with no peaks, after a kill": {history: killedWithNoPeak, want: "learnt lowered 1Gi/4Gi"},
		"the same for one that may run once": {history: killedWithNoPeak, edit: func(s *Start) {
			s.Limits.Attempts = 1
		}, want: "learnt above 4Gi/4Gi"},
		"working sets": {history: workingSets, want: "learnt lowered 361Mi/1Gi"},
		"beside a running pod": {history: runs(100, 30), edit: func(s *Start) {
			s.Histories[sizing.Primary] = learn.History{Observations: s.Histories[sizing.Primary].Observations, Running: 800 * idl.Mi}
		}, want: "learnt lowered 800Mi/1Gi"},
		"a steady task":    {history: runs(100, 300), want: "learnt lowered 316Mi/1Gi"},
		"a few large runs": {history: slices.Concat(runs(80, 300), runs(20, 900)), want: "learnt lowered 316Mi/1Gi"},
		"one long run":     {history: append(runs(99, 300), long), want: "learnt lowered 716Mi/1Gi"},
		"headroom":         {policy: ",headroom=50", history: runs(100, 300), want: "learnt lowered 466Mi/1Gi"},
		"an input": {policy: ",scales-with=x", history: sized(1), edit: func(s *Start) {
			s.Histories[sizing.Primary] = learn.History{Observations: s.Histories[sizing.Primary].Observations, Input: learn.Input{Amount: 2}}
		}, want: "learnt lowered 21"},
		"an unknown input": {policy: ",scales-with=x", history: sized(1), want: "declared  1Gi/1Gi"},
		"above the request": {history: runs(100, 600), edit: func(s *Start) {
			s.Declared[sizing.Primary] = burstable
		}, want: "learnt above 616Mi/1Gi"},
		"after a kill": {
			history: append(runs(99, 300), learn.Observation{Outcome: learn.Killed, Size: 1024 * idl.Mi}),
			want:    "learnt lowered 317Mi/2Gi",
		},
		"a LimitRange's ratio": {history: runs(100, 300), edit: func(s *Start) {
			s.Floor.Memory.MaxRatio = 2
		}, want: "learnt lowered 512Mi/1Gi"},
		"a ratio of one": {history: runs(100, 300), edit: func(s *Start) {
			s.Floor.Memory.MaxRatio = 1
		}, want: "declared  1Gi/1Gi"},
		"a GPU": {history: runs(100, 300), edit: func(s *Start) {
			s.Floor = placement.Floor{Fixed: "of a GPU"}
		}, want: "declared  1Gi/1Gi the request is not learnt, since of a GPU"},
		"one that may run once": {history: runs(100, 300), edit: func(s *Start) {
			s.Limits.Attempts = 1
		}, want: "declared  1Gi/1Gi the request is not learnt, since it may not run twice"},
	} {
		plan := starting(t, "learn=request"+c.policy, func(s *Start) {
			s.Histories = Histories{sizing.Primary: {Observations: c.history}}
			if c.edit != nil {
				c.edit(s)
			}
		}).Plan()
		size := plan.Sizes[sizing.Primary]
		got := fmt.Sprint(plan.Origin, " ", plan.Variant, " ", idl.FormatMemory(size.Request), "/", size, " ",
			strings.Join(plan.Notes, ""))
		assert.True(t, strings.HasPrefix(got, c.want), "%s: %s", name, got)
	}
}

func TestARequestIsLoweredThreeTimesAtMost(t *testing.T) {
	request, changes := 1023*idl.Mi, 0
	for peaks := range learn.MaxObservations {
		lowering := starting(t, "learn=request", func(s *Start) {
			s.Histories = Histories{sizing.Primary: {Observations: runs(peaks, 100)}}
		}).Lowering()
		pod := LivePod{Stamp: workload.Stamp{Lowerable: true}, Has: Requests{Memory: request}, Changes: changes}
		busy, old := pod, pod
		busy.Least.Memory, old.Age = request-idl.Mi, time.Hour
		assert.Zero(t, lowering.For(busy), "what it is known to use would free too little")
		assert.Zero(t, lowering.For(old), "no known run took that long")
		if lower := lowering.For(pod).Memory; lower > 0 {
			request, changes = lower, changes+1
		}
	}
	assert.Equal(t, 3, changes)
	assert.Less(t, request, 150*idl.Mi)
}

func TestAWorkingSetNeverMovesALimit(t *testing.T) {
	plain, sampled := runs(10, 0), runs(10, 0)
	for i := range sampled {
		sampled[i].Peak = sizing.Peak{Bytes: 100 * idl.Mi, Source: sizing.MetricsAPI}
	}
	plan := func(history []learn.Observation) workload.Launched {
		return starting(t, "learn=fit,resize=true", func(s *Start) {
			s.Histories = Histories{sizing.Primary: {Observations: history}}
		}).Plan().Launched
	}
	assert.Equal(t, plan(plain), plan(sampled))
}

func TestLearningTheCPURequest(t *testing.T) {
	for name, c := range map[string]struct {
		used int32
		edit func(*Start)
		want int64
	}{
		"a steady task":          {used: 500, want: 500},
		"an idle one":            {used: 1, want: 100},
		"one above its request":  {used: 9000, want: 4000},
		"one with no known use":  {want: 4000},
		"a LimitRange's minimum": {used: 500, edit: func(s *Start) { s.LeastCPU = 750 }, want: 750},
		"a retry":                {used: 500, edit: func(s *Start) { s.Attempt = 1 }, want: 4000},
		"a timeout":              {used: 500, edit: func(s *Start) { s.Limits.Timeout = time.Hour }, want: 4000},
		"a GPU":                  {used: 500, edit: func(s *Start) { s.Floor.Fixed = "of a GPU" }, want: 4000},
		"a pod with a deadline":  {used: 500, edit: func(s *Start) { s.PodHasDeadline = true }, want: 4000},
		"one run in ten":         {used: 500, edit: func(s *Start) { s.Name = "lowered-n0-0" }, want: 4000},
		"with no learn-cpu":      {used: 500, edit: func(s *Start) { s.Policy.LearnCpu = nil }, want: 4000},
	} {
		plan := starting(t, "learn=request,learn-cpu=true", func(s *Start) {
			s.DeclaredCPU, s.Histories = 4000, Histories{sizing.Primary: {Observations: runs(100, 300)}}
			for i := range s.Histories[sizing.Primary].Observations {
				s.Histories[sizing.Primary].Observations[i].CPU.Used = c.used
			}
			if c.edit != nil {
				c.edit(s)
			}
		}).Plan()
		assert.Equal(t, c.want, plan.CPU, name)
	}
}
