package main

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/flyte-oom/flyte-oom/admin"
	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/engine/learn"
)

// printSizes ends the output of attempts with a line to paste into each task.
func printSizes(out *printer, history admin.History, seen map[string][]learn.Observation) {
	sizes := slices.Clone(history.Worked)
	for _, task := range slices.Sorted(maps.Keys(seen)) {
		if !slices.ContainsFunc(sizes, func(w admin.WorkedSize) bool { return w.Task == task }) {
			sizes = append(sizes, admin.WorkedSize{Task: task})
		}
	}
	if len(sizes) == 0 {
		return
	}
	if out.line(""); len(seen) > 0 {
		out.line("Sizes to declare:")
	} else {
		out.line("Sizes that worked:")
	}
	for _, size := range sizes {
		grounds := ""
		switch enough := learn.Enough(seen[size.Task]); {
		case size.Container != "" || enough == 0:
		case size.Limit == "" && size.Request == "":
			size.Request, size.Limit, grounds = idl.FormatMemory(enough), idl.FormatMemory(enough), "  # from its peak"
		case enough < idl.MemoryBytes(size.Limit):
			grounds = "  # from its peak; it ran with " + size.Limit
			size.Request, size.Limit = idl.FormatMemory(min(idl.MemoryBytes(size.Request), enough)), idl.FormatMemory(enough)
		}
		if killed := largestKill(history, size); killed >= idl.MemoryBytes(size.Limit) && killed > 0 {
			grounds = "  # too little for a run that was killed at " + idl.FormatMemory(killed)
		} else if slices.Contains(seen[size.Task], learn.Observation{Outcome: learn.Killed}) {
			grounds = "  # may be too little, since a run of unknown size was killed"
		}
		out.line("  %s: %s%s", strings.Join(strings.Fields(size.Task+" "+size.Group+" "+size.Container), " "), resourcesLine(size), grounds)
	}
}

func largestKill(history admin.History, worked admin.WorkedSize) (bytes int64) {
	for _, run := range history.Tasks {
		for _, attempt := range run.Attempts {
			for _, c := range attempt.Containers {
				if run.Task == worked.Task && c.Evidence != "" && c.Group == worked.Group && c.Name == worked.Container {
					bytes = max(bytes, idl.MemoryBytes(c.Limit))
				}
			}
		}
	}
	return bytes
}

// observations has the attempts of each task that has a peak.
func observations(history admin.History) map[string][]learn.Observation {
	seen := map[string][]learn.Observation{}
	for _, run := range history.Tasks {
		for _, attempt := range run.Attempts {
			observation := learn.Observation{Outcome: learn.Killed, Size: idl.MemoryBytes(attempt.Memory), Peak: idl.MemoryBytes(attempt.Peak), Sampled: attempt.PeakSampled}
			if attempt.Outcome == succeeded {
				// Stock Flyte does not tell the size, which then puts no bound on the peak.
				observation.Outcome, observation.Size = learn.Succeeded, cmp.Or(observation.Size, math.MaxInt64)
			} else if attempt.Outcome != admin.OutcomeOOM {
				continue
			}
			seen[run.Task] = append(seen[run.Task], observation)
		}
	}
	maps.DeleteFunc(seen, func(_ string, all []learn.Observation) bool {
		return !slices.ContainsFunc(all, func(o learn.Observation) bool { return o.Peak > 0 })
	})
	return seen
}

func resourcesLine(worked admin.WorkedSize) string {
	var arguments []string
	if worked.Request != "" {
		arguments = append(arguments, fmt.Sprintf("requests=Resources(mem=%q)", worked.Request))
	}
	if worked.Limit != "" {
		arguments = append(arguments, fmt.Sprintf("limits=Resources(mem=%q)", worked.Limit))
	}
	return strings.Join(arguments, ", ")
}
