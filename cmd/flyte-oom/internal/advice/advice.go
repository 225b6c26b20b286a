// Package advice says what a task should declare. The commands attempts and report both ask it.
package advice

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine/learn"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
)

// FromPeak is the usual Grounds.
const FromPeak = "from its peak"

// Run is one run of a task.
type Run struct {
	// Override names the workflow and the node that declare its size. It is empty if the task does.
	Override string
	// Declared is zero if it is not known.
	Declared sizing.Size
	Attempts []Attempt
}

// Attempt is one try of a run.
type Attempt struct {
	Succeeded, OutOfMemory bool
	// Containers is empty on stock Flyte.
	Containers []idl.ContainerReport
	Peak       int64
	Sampled    bool
	Seconds    float64
	// Ceiling is zero unless the attempt's event shows it.
	Ceiling int64
}

// Place is where a size is declared.
type Place struct {
	Override string
	sizing.ContainerID
}

// Advice is for one place.
type Advice struct {
	Place
	Replicas int
	Declared sizing.Size
	// Worked is the largest size that has succeeded.
	Worked sizing.Size
	// Size is zero if the runs show too little. Grounds then may say why.
	Size sizing.Size
	// Kills counts the attempts in which this container ran out of memory.
	Kills int
	// Grounds is empty for a size that has worked.
	Grounds string
	// Leak describes a run that died at every size up to the ceiling, or is empty.
	Leak string

	// parts are those of the latest attempt, for a job that has its own settings for memory.
	parts   map[string]string
	seen    []learn.Observation
	ceiling int64
}

// For takes the runs oldest first. It advises on a sidecar only if that ran out of memory.
func For(runs []Run) (all []Advice) {
	for _, run := range runs {
		leaked := diedUpToTheCeiling(run)
		for number, attempt := range run.Attempts {
			for _, container := range containersOf(run, attempt) {
				place := Place{run.Override, sizing.ContainerID{Group: container.Group, Name: container.Name}}
				i := slices.IndexFunc(all, func(a Advice) bool { return a.Place == place })
				if i < 0 {
					i = len(all)
					all = append(all, Advice{Place: place})
				}
				if place.ContainerID == sizing.Primary {
					all[i].Declared = cmp.Or(run.Declared, all[i].Declared)
				} else if number == 0 {
					all[i].Declared = sizeOf(container)
				}
				all[i].see(attempt, container, leaked)
			}
		}
	}
	for i := range all {
		all[i].conclude()
	}
	return slices.DeleteFunc(all, func(a Advice) bool { return a.Name != "" && a.Kills == 0 })
}

// diedUpToTheCeiling reports whether a run grew until the ceiling, and was killed at each size.
func diedUpToTheCeiling(run Run) bool {
	last := run.Attempts[len(run.Attempts)-1]
	killedAt := func(attempt Attempt) (limit int64) {
		for _, container := range attempt.Containers {
			if container.Evidence != "" {
				limit = max(limit, container.Bytes())
			}
		}
		return limit
	}
	grew := slices.ContainsFunc(run.Attempts, func(a Attempt) bool {
		return a.OutOfMemory && killedAt(a) < killedAt(last)
	})
	return last.Ceiling > 0 && killedAt(last) >= last.Ceiling && grew
}

// containersOf takes an attempt with no report to have had the declared size.
func containersOf(run Run, attempt Attempt) []idl.ContainerReport {
	if len(attempt.Containers) > 0 {
		return attempt.Containers
	}
	primary := idl.ContainerReport{
		Request: idl.FormatMemory(run.Declared.Request), Limit: idl.FormatMemory(run.Declared.Limit),
	}
	if attempt.OutOfMemory {
		primary.Evidence = string(diagnose.OOMKilled)
	}
	return []idl.ContainerReport{primary}
}

func sizeOf(container idl.ContainerReport) sizing.Size {
	return sizing.Size{Request: idl.MemoryBytes(container.Request), Limit: idl.MemoryBytes(container.Limit)}
}

func (a *Advice) see(attempt Attempt, container idl.ContainerReport, leaked bool) {
	size := sizeOf(container)
	a.Replicas, a.ceiling = container.Replicas, cmp.Or(attempt.Ceiling, a.ceiling)
	a.parts = container.Parts
	if container.Evidence != "" {
		a.Kills++
	}
	switch {
	case attempt.Succeeded:
		a.Worked = sizing.Size{Request: max(a.Worked.Request, size.Request), Limit: max(a.Worked.Limit, size.Limit)}
		success := learn.Observation{Outcome: learn.Succeeded, Size: size.Bytes(), Seconds: attempt.Seconds}
		if a.ContainerID == sizing.Primary && attempt.Peak > 0 {
			success.Peak, success.Sampled = attempt.Peak, attempt.Sampled
			// A limit bounds a peak only if the event gives it. One that was inferred may be wrong.
			if len(attempt.Containers) == 0 || size.Limit == 0 {
				success.Size = math.MaxInt64
			}
		}
		a.seen = append(a.seen, success)
	case container.Evidence == "" || container.Evidence == string(diagnose.Eviction):
		// An eviction says nothing about the limit.
	case leaked:
		a.Leak = "likely a leak: a run died at every size up to the ceiling of " + idl.FormatMemory(a.ceiling)
	default:
		a.seen = append(a.seen, learn.Observation{Outcome: learn.Killed, Size: size.Bytes()})
	}
}

// Peaks give advice only if four in five of the latest runs have one. The others may be the large ones, as when they
// are too short to sample.
const latestRuns = 20

func (a *Advice) conclude() {
	// Learning chooses requests such as 399Mi, which nobody would declare.
	if worked := a.Worked; worked.Limit > 0 && worked.Request != sizing.Scale(a.Declared, worked.Limit).Request {
		a.Worked.Request = min(roundUp(worked.Request), worked.Limit)
	}
	successes := slices.DeleteFunc(slices.Clone(a.seen), func(o learn.Observation) bool {
		return o.Outcome == learn.Killed
	})
	latest := successes[max(len(successes)-latestRuns, 0):]
	measured := len(slices.DeleteFunc(slices.Clone(latest), func(o learn.Observation) bool { return o.Peak == 0 }))
	limit, byPeaks := enough(a.seen), enough(successes)
	tooFew := byPeaks > 0 && 5*measured < 4*len(latest)
	switch {
	case tooFew && limit <= max(a.Worked.Bytes(), a.Declared.Bytes()):
		a.Grounds = fmt.Sprintf("only %d of its latest %d runs have a peak", measured, len(latest))
		if a.Kills > 0 {
			a.Size = a.Worked
		}
	case byPeaks > 0 && !tooFew:
		a.Size = sizing.Size{Request: min(learn.Learner{History: successes}.Request(limit).Bytes, limit), Limit: limit}
	case limit > 0 && limit != a.Worked.Bytes():
		a.Size = sizing.Scale(cmp.Or(a.Declared, sizing.Size{Request: limit, Limit: limit}), limit)
	case limit > 0 || (a.Kills > 0 && a.Leak == ""):
		a.Size = a.Worked
	}
	switch {
	case slices.Contains(a.seen, learn.Observation{Outcome: learn.Killed}):
		a.Grounds = "may be too little, since a run of unknown size was killed"
	case limit == 0 || a.Grounds != "":
	case limit == byPeaks:
		a.Grounds = FromPeak
	case !slices.ContainsFunc(successes, func(o learn.Observation) bool { return o.Size == limit }):
		a.Grounds = "a guess: twice the size at which a run was killed"
	}
	if !a.HasParts() { // Parts are multiples of what a person wrote, and rounding their sum would spoil that.
		a.Size = sizing.Size{Request: roundUp(a.Size.Request), Limit: roundUp(a.Size.Limit)}
	}
	a.keepToCeiling(successes)
	a.seen = nil
}

// keepToCeiling lets the advice pass the ceiling only if a known peak does.
func (a *Advice) keepToCeiling(successes []learn.Observation) {
	if a.ceiling == 0 || a.Size.Bytes() <= a.ceiling {
		return
	}
	ceiling := "the ceiling of " + idl.FormatMemory(a.ceiling)
	if slices.ContainsFunc(successes, func(o learn.Observation) bool { return o.Peak > a.ceiling }) {
		a.Grounds = "a known peak is above " + ceiling
		return
	}
	a.Size = sizing.AtMost(a.Size, sizing.Size{Request: a.ceiling, Limit: a.ceiling})
	a.Grounds = "held to " + ceiling + ", which may be too little"
}
