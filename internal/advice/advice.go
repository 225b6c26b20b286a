// Package advice says what a task should declare. The commands and the task's last event all ask it.
package advice

import (
	"cmp"
	"slices"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/executions"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
)

// Place is where a size is declared.
type Place struct {
	// Override names the workflow and the node that declare it. It is empty if the task does.
	Override string
	sizing.ContainerID
}

// Advice is for one place.
type Advice struct {
	Place
	Replicas int
	Declared sizing.Size
	// Size is zero if the runs show too little. Grounds says why, or what Size rests on.
	Size    sizing.Size
	Grounds string
	// Peak is the highest that any source has seen.
	Peak sizing.Peak
	// Kills counts the attempts in which this container ran out of memory.
	Kills int
	// Leak describes a run that is left out, since it died at every size while the others need far less.
	Leak string

	// parts are those of the latest attempt, for a job that has its own settings for memory.
	parts   map[string]string
	ceiling int64
	// grownRequest is the highest that growth has given after an eviction.
	grownRequest int64
	attempts     []attempt
	// measured means that enough of the latest runs have a peak.
	measured bool
}

// attempt is what a container did in one: it succeeded, or else it was killed at its limit.
type attempt struct {
	succeeded bool
	// size is zero if it is not known. declared is the limit that the task declared then.
	size     sizing.Size
	declared int64
	peak     sizing.Peak
	seconds  float64
	// inVain means that its run went on to be killed at the ceiling.
	inVain bool
}

// For takes the runs of one task, oldest first. It advises on a sidecar only if that ran out of memory.
func For(runs []*executions.Run) (all []Advice) {
	for _, run := range runs {
		for number := range run.Attempts {
			for _, container := range run.ContainersOf(number) {
				place := Place{run.Override, sizing.ContainerID{Group: container.Group, Name: container.Name}}
				i := slices.IndexFunc(all, func(a Advice) bool { return a.Place == place })
				if i < 0 {
					i = len(all)
					all = append(all, Advice{Place: place})
				}
				all[i].see(run, number, container)
			}
		}
	}
	for i := range all {
		all[i].conclude()
	}
	return slices.DeleteFunc(all, func(a Advice) bool { return a.Name != "" && a.Kills == 0 })
}

func (a *Advice) see(run *executions.Run, number int, container idl.ContainerReport) {
	from := run.Attempts[number]
	size := executions.SizeIn([]idl.ContainerReport{{Request: container.Request, Limit: container.Limit}})
	peak, sample := sizing.PeakIn(container.Peak, container.Sampled, container.SampledBy), sizing.Peak{}
	if a.ContainerID == sizing.Primary {
		a.Declared = cmp.Or(run.Declared, a.Declared)
		peak, sample = from.Peak, sizing.PeakIn("", from.Report.Sampled, from.Report.SampledBy)
	} else if number == 0 {
		a.Declared = executions.DeclaredIn([]idl.ContainerReport{{
			Request: container.Request, Limit: container.Limit,
			DeclaredRequest: container.DeclaredRequest, DeclaredLimit: container.DeclaredLimit,
		}})
	}
	// A limit bounds a peak only if the event gives it. One that was inferred may be wrong.
	if len(from.Report.Containers) > 0 && container.Limit != "" {
		peak.Bytes, sample.Bytes = min(peak.Bytes, size.Limit), min(sample.Bytes, size.Limit)
	}
	for _, seen := range []sizing.Peak{peak, sample} {
		if seen.Bytes > a.Peak.Bytes {
			a.Peak = seen
		}
	}
	a.Replicas, a.parts = container.Replicas, container.Parts
	a.ceiling = cmp.Or(idl.MemoryBytes(from.Report.Ceiling), a.ceiling)
	if a.HasParts() {
		peak = sizing.Peak{} // A JVM fills its heap, whatever it needs.
	}
	seen := attempt{succeeded: from.Succeeded(), size: size, declared: a.Declared.Limit, peak: peak, seconds: from.Seconds}
	if container.Evidence != "" {
		a.Kills++
	}
	switch {
	case seen.succeeded:
		a.attempts = append(a.attempts, seen)
	case container.Evidence == "" || run.LostToLearning(number):
	case container.Evidence == string(diagnose.Eviction): // It says nothing about the limit.
		a.grownRequest = max(a.grownRequest, idl.MemoryBytes(container.NextRequest))
	default:
		seen.inVain = run.DiedAtTheCeiling()
		a.attempts = append(a.attempts, seen)
	}
}
