package engine

import (
	"cmp"
	"context"
	"time"

	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine/learn"
	"github.com/flyte-oom/flyte-oom/internal/engine/resize"
	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
)

// loweringSteps bound the calls for one pod. The later ones wait until the learnt request has settled.
var loweringSteps = [...]struct {
	peaks int
	// keeps is the most of the request, in percent, that a step may leave.
	keeps int64
}{{peaks: 1, keeps: 80}, {peaks: 5, keeps: 80}, {peaks: 20, keeps: 90}}

// Lowering has the requests that a task's pods would start with by now.
type Lowering struct {
	memory learn.Request
	cpu    learn.CPURequest
}

// Lowering takes the Start of a pod that exists already.
func (s Start) Lowering() (l Lowering) {
	if !LearnsRequest(s.Policy) || s.Floor.Fixed != "" || s.lacksInput() {
		return l
	}
	declared, history := s.Declared[sizing.Primary], s.Histories[sizing.Primary]
	l.memory = learn.For(s.Policy, declared.Limit, history).Request(sizing.Requested(declared))
	if LearnsCPU(s.Policy) {
		l.cpu = history.CPURequest(s.DeclaredCPU)
	}
	return l
}

// Requests is a container's memory in bytes, and its CPU in millicores.
type Requests struct{ Memory, CPU int64 }

// LivePod is a pod that waits or runs.
type LivePod struct {
	// Stamp says which of its requests may be lowered.
	Stamp workload.Stamp
	// Has is what it asks for now, and Least the lowest that it may get.
	Has, Least Requests
	// Changes counts the resizes that it has had.
	Changes int
	// Age is how long it has been running.
	Age time.Duration
}

// For returns the pod's next requests, with zero for one that stays. Once either is worth a call, both are lowered.
// A pod that has run far longer than any known run is doing other work than they did, so they say nothing about it.
func (l Lowering) For(pod LivePod) Requests {
	if pod.Changes >= len(loweringSteps) || pod.Age > 2*l.memory.Longest+time.Minute {
		return Requests{}
	}
	step, worthACall := loweringSteps[pod.Changes], false
	lower := func(may bool, has, wanted int64, runs int) int64 {
		if !may || runs < step.peaks || wanted >= has {
			return 0
		}
		worthACall = worthACall || 100*float64(wanted) <= float64(has)*float64(step.keeps)
		return wanted
	}
	next := Requests{
		Memory: lower(pod.Stamp.Lowerable, pod.Has.Memory, max(l.memory.Bytes, l.memory.Evicted, pod.Least.Memory),
			l.memory.Peaks),
		CPU: lower(pod.Stamp.DeclaredCPU > 0, pod.Has.CPU, max(l.cpu.Millicores, pod.Least.CPU), l.cpu.Runs),
	}
	if !worthACall {
		return Requests{}
	}
	return next
}

// lowerInPlace applies what other runs have shown since the pod was created. used is the most that the pod is known
// to have used. With no sample of its own, it may use as much as its siblings do.
func lowerInPlace(ctx context.Context, host Host, round Round, seen Status, used int64) resize.Step {
	pod, launched := resize.Target{Workload: seen.Workload}, seen.Launched
	if !launched.MayLower() || len(launched.Began) > 0 || pod.Changes() >= len(loweringSteps) {
		return resize.Step{}
	}
	start := recall(ctx, host, round, sizing.Sizes{sizing.Primary: launched.Declared})
	start.DeclaredCPU = launched.DeclaredCPU
	size := pod.Asked()
	live := LivePod{
		Stamp: launched.Stamp,
		Has:   Requests{Memory: size.Request, CPU: launched.CPU},
		Least: Requests{
			Memory: max(cmp.Or(sizing.WholeMi(used), start.running()), start.leastRequest(size.Limit)),
			CPU:    start.LeastCPU,
		},
		Changes: pod.Changes(),
		Age:     round.Now.Sub(cmp.Or(seen.Wait.Started, round.Now)),
	}
	next := start.Lowering().For(live)
	return pod.Lower(next.Memory, next.CPU)
}
