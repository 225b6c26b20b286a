package engine

import (
	"cmp"
	"context"
	"time"

	"github.com/flyte-oom/flyte-oom/internal/base/memory"
	"github.com/flyte-oom/flyte-oom/internal/engine/learn"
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

// Lowering takes the Start of a pod that exists already.
func (s Start) Lowering() Lowering {
	if s.History == nil || !LearnsRequest(s.Policy) || s.Floor.Fixed != "" || s.lacksInput() {
		return Lowering{}
	}
	declared := s.Declared[memory.Primary]
	return Lowering{learn.For(s.Policy, declared.Limit, *s.History).Request(memory.Requested(declared))}
}

// LivePod is a pod that waits or runs.
type LivePod struct {
	// Request is what it asks for now, and Least the lowest request that it may get.
	Request, Least int64
	// Changes counts the resizes that it has had.
	Changes int
	// Age is how long it has been running.
	Age time.Duration
}

// For returns the pod's next request, or zero to leave it. A pod that has run far longer than any known run is
// doing other work than they did, so their peaks say nothing about it.
func (l Lowering) For(pod LivePod) int64 {
	if pod.Changes >= len(loweringSteps) || pod.Age > 2*l.request.Longest+time.Minute {
		return 0
	}
	step := loweringSteps[pod.Changes]
	wanted := max(l.request.Bytes, pod.Least)
	if l.request.Peaks < step.peaks || wanted > pod.Request/100*step.keeps {
		return 0
	}
	return wanted
}

// lowerInPlace applies what other runs have shown since the pod was created. used is the most that the pod is known
// to have used.
func lowerInPlace(ctx context.Context, host Host, round Round, seen Status, used int64) resize.Step {
	pod := resize.Target{Workload: seen.Workload}
	if !seen.Launched.Lowerable || len(seen.Launched.Began) > 0 || pod.Changes() >= len(loweringSteps) {
		return resize.Step{}
	}
	start := recall(ctx, host, round, memory.Sizes{memory.Primary: seen.Launched.Declared})
	size := pod.Asked()
	return pod.Lower(start.Lowering().For(LivePod{
		Request: size.Request,
		Least:   max(memory.WholeMi(used), start.Floor.RequestFor(size.Limit)),
		Changes: pod.Changes(),
		Age:     round.Now.Sub(cmp.Or(seen.Wait.Started, round.Now)),
	}))
}
