// Package advice says what a task should declare. The commands attempts and report both ask it.
package advice

import (
	"cmp"
	"math"
	"slices"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/memory"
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
	Declared memory.Size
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
}

// Place is where a size is declared.
type Place struct {
	Override string
	memory.ContainerID
}

// Where puts the Override into words.
func (p Place) Where() string {
	if p.Override == "" {
		return "on the task"
	}
	return "in the override on " + p.Override
}

// Advice is for one place.
type Advice struct {
	Place
	Replicas int
	Declared memory.Size
	// Worked is the largest size that has succeeded.
	Worked memory.Size
	// Size is zero if the runs show neither a peak nor a kill.
	Size memory.Size
	// Kills counts the attempts in which this container ran out of memory.
	Kills int
	// Grounds is empty for a size that has worked.
	Grounds string

	seen []learn.Observation
}

// For takes the runs oldest first. It advises on a sidecar only if that ran out of memory.
func For(runs []Run) (all []Advice) {
	for _, run := range runs {
		for number, attempt := range run.Attempts {
			for _, container := range containersOf(run, attempt) {
				place := Place{run.Override, memory.ContainerID{Group: container.Group, Name: container.Name}}
				i := slices.IndexFunc(all, func(a Advice) bool { return a.Place == place })
				if i < 0 {
					i = len(all)
					all = append(all, Advice{Place: place})
				}
				if place.ContainerID == memory.Primary {
					all[i].Declared = cmp.Or(run.Declared, all[i].Declared)
				} else if number == 0 {
					all[i].Declared = sizeOf(container)
				}
				all[i].see(attempt, container)
			}
		}
	}
	for i := range all {
		all[i].conclude()
	}
	return slices.DeleteFunc(all, func(a Advice) bool { return a.Name != "" && a.Kills == 0 })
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

func sizeOf(container idl.ContainerReport) memory.Size {
	return memory.Size{Request: idl.MemoryBytes(container.Request), Limit: idl.MemoryBytes(container.Limit)}
}

func (a *Advice) see(attempt Attempt, container idl.ContainerReport) {
	size := sizeOf(container)
	a.Replicas = container.Replicas
	if container.Evidence != "" {
		a.Kills++
	}
	switch {
	case attempt.Succeeded:
		a.Worked = memory.Size{Request: max(a.Worked.Request, size.Request), Limit: max(a.Worked.Limit, size.Limit)}
		success := learn.Observation{Outcome: learn.Succeeded, Size: size.Bytes(), Seconds: attempt.Seconds}
		if a.ContainerID == memory.Primary && attempt.Peak > 0 {
			success.Size = cmp.Or(size.Limit, math.MaxInt64) // Only a limit bounds a peak.
			success.Peak = attempt.Peak
			success.Sampled = attempt.Sampled
		}
		a.seen = append(a.seen, success)
	// An eviction says nothing about the limit.
	case container.Evidence != "" && container.Evidence != string(diagnose.Eviction):
		a.seen = append(a.seen, learn.Observation{Outcome: learn.Killed, Size: size.Bytes()})
	}
}

func (a *Advice) conclude() {
	limit := enough(a.seen)
	successes := slices.DeleteFunc(slices.Clone(a.seen), func(o learn.Observation) bool {
		return o.Outcome == learn.Killed
	})
	byPeaks := enough(successes)
	switch {
	case byPeaks > 0:
		a.Size = memory.Size{Request: min(learn.Learner{History: successes}.Request(limit).Bytes, limit), Limit: limit}
	case limit > 0 && limit != a.Worked.Bytes():
		a.Size = memory.Scale(cmp.Or(a.Declared, memory.Size{Request: limit, Limit: limit}), limit)
	case a.Kills > 0:
		a.Size = a.Worked
	}
	switch {
	case slices.Contains(a.seen, learn.Observation{Outcome: learn.Killed}):
		a.Grounds = "may be too little, since a run of unknown size was killed"
	case limit == 0:
	case limit == byPeaks:
		a.Grounds = FromPeak
	case !slices.ContainsFunc(successes, func(o learn.Observation) bool { return o.Size == limit }):
		a.Grounds = "a guess: twice the size at which a run was killed"
	}
	a.seen = nil
}
