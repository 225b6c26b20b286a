package engine

import (
	"context"
	"time"

	"github.com/flyte-oom/flyte-oom/internal/base/memory"
	"github.com/flyte-oom/flyte-oom/internal/engine/learn"
	"github.com/flyte-oom/flyte-oom/internal/engine/record"
	"github.com/flyte-oom/flyte-oom/internal/engine/resize"
)

// loweringSteps bound the calls for one pod. The later ones wait until the learnt request has settled.
var loweringSteps = [...]struct {
	peaks int
	// keeps is the most of the request, in percent, that a step may leave.
	keeps int64
}{{peaks: 1, keeps: 80}, {peaks: 5, keeps: 80}, {peaks: 20, keeps: 90}}

// Lowering is the request that a task's pods would start with by now.
type Lowering struct {
	request learn.Request
}

// Lowering takes the Start of a pod that is there already.
func (s Start) Lowering() Lowering {
	if s.History == nil || !LearnsRequest(s.Policy) || s.Floor.Fixed != "" || s.lacksInput() {
		return Lowering{}
	}
	declared := s.Declared[memory.Primary]
	return Lowering{learn.For(s.Policy, declared.Limit, *s.History).Request(memory.Requested(declared))}
}

// For returns the request for a pod that has been changed so many times, or zero to leave it. It is never below least.
func (l Lowering) For(request, least int64, changes int) int64 {
	if changes >= len(loweringSteps) {
		return 0
	}
	step := loweringSteps[changes]
	wanted := max(l.request.Bytes, least)
	if l.request.Peaks < step.peaks || wanted > request/100*step.keeps {
		return 0
	}
	return wanted
}

// lowerInPlace passes on what other runs have shown since the pod was created. held is the most that it is known to have used.
func lowerInPlace(ctx context.Context, host Host, round Round, pod resize.Pod, held int64) (again time.Duration) {
	launched := pod.Launched()
	changes, possible := pod.Changes()
	if launched.Bet != record.Lowered || len(launched.Began) > 0 || !possible || changes >= len(loweringSteps) {
		return 0
	}
	start := recall(ctx, host, round, memory.Sizes{memory.Primary: launched.Declared})
	size := pod.Asked()
	request := start.Lowering().For(size.Request, max(memory.WholeMi(held), start.Floor.Under(size.Limit)), changes)
	if request == 0 {
		return 0
	}
	return host.Lower(ctx, request)
}
