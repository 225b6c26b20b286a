package engine

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/memory"
	"github.com/flyte-oom/flyte-oom/internal/engine/learn"
	"github.com/flyte-oom/flyte-oom/internal/engine/placement"
)

func runs(count int, peak int64) []learn.Observation {
	return slices.Repeat([]learn.Observation{{Outcome: learn.Succeeded, Size: 1024 * idl.Mi, Peak: peak * idl.Mi}}, count)
}

func TestLearningTheRequest(t *testing.T) {
	sized := func(input float64) (history []learn.Observation) {
		for i, run := range runs(100, 0) {
			run.Peak, run.Input = int64(i%10+1)*100*idl.Mi, input*float64(i%10+1)
			history = append(history, run)
		}
		return history
	}
	long := learn.Observation{Outcome: learn.Succeeded, Size: 1024 * idl.Mi, Peak: 700 * idl.Mi, Seconds: 3600}
	for name, c := range map[string]struct {
		policy  string
		history []learn.Observation
		edit    func(*Start)
		want    string
	}{
		"a first run": {want: "declared  1023Mi/1Gi"},
		"with no peaks": {
			history: runs(3, 0), want: "declared  1Gi/1Gi the request is not learnt, since no run has a peak",
		},
		"a steady task":    {history: runs(100, 300), want: "learnt lowered 316Mi/1Gi"},
		"a few large runs": {history: slices.Concat(runs(80, 300), runs(20, 900)), want: "learnt lowered 316Mi/1Gi"},
		"one long run":     {history: append(runs(99, 300), long), want: "learnt lowered 716Mi/1Gi"},
		"headroom":         {policy: ",headroom=50", history: runs(100, 300), want: "learnt lowered 466Mi/1Gi"},
		"an input": {policy: ",scales-with=x", history: sized(1), edit: func(s *Start) {
			s.History.Input.Amount = 2
		}, want: "learnt lowered 21"},
		"an unknown input": {policy: ",scales-with=x", history: sized(1), want: "declared  1Gi/1Gi"},
		"above the request": {history: runs(100, 600), edit: func(s *Start) {
			s.Declared[memory.Primary] = burstable
		}, want: "learnt above 616Mi/1Gi"},
		"after a kill": {
			history: append(runs(99, 300), learn.Observation{Outcome: learn.Killed, Size: 1024 * idl.Mi}),
			want:    "learnt lowered 317Mi/2Gi",
		},
		"a LimitRange's ratio": {history: runs(100, 300), edit: func(s *Start) {
			s.Floor.Ratio = 2
		}, want: "learnt lowered 512Mi/1Gi"},
		"a ratio of one": {history: runs(100, 300), edit: func(s *Start) {
			s.Floor.Ratio = 1
		}, want: "declared  1Gi/1Gi"},
		"a GPU": {history: runs(100, 300), edit: func(s *Start) {
			s.Floor = placement.Floor{Fixed: "of a GPU"}
		}, want: "declared  1Gi/1Gi the request is not learnt, since of a GPU"},
		"one that may run once": {history: runs(100, 300), edit: func(s *Start) {
			s.Limits.Attempts = 1
		}, want: "declared  1Gi/1Gi the request is not learnt, since it may not run twice"},
	} {
		plan := starting(t, "learn=request"+c.policy, func(s *Start) {
			s.History = &learn.History{Observations: c.history}
			if c.edit != nil {
				c.edit(s)
			}
		}).Plan()
		size := plan.Sizes[memory.Primary]
		got := fmt.Sprint(plan.Origin, " ", plan.Bet, " ", idl.FormatMemory(size.Request), "/", size, " ",
			strings.Join(plan.Notes, ""))
		assert.True(t, strings.HasPrefix(got, c.want), "%s: %s", name, got)
	}
}

func TestARequestIsLoweredThreeTimesAtMost(t *testing.T) {
	request, changes := 1023*idl.Mi, 0
	for peaks := range learn.MaxObservations {
		lowering := starting(t, "learn=request", func(s *Start) {
			s.History = &learn.History{Observations: runs(peaks, 100)}
		}).Lowering()
		assert.Zero(t, lowering.For(LivePod{Request: request, Least: request - idl.Mi, Changes: changes}),
			"what it is known to use would free too little")
		assert.Zero(t, lowering.For(LivePod{Request: request, Changes: changes, Age: time.Hour}),
			"no known run took that long")
		if lower := lowering.For(LivePod{Request: request, Changes: changes}); lower > 0 {
			request, changes = lower, changes+1
		}
	}
	assert.Equal(t, 3, changes)
	assert.Less(t, request, 150*idl.Mi)
}
