package main

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/flyte-oom/flyte-oom/admin"
	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/plugin/sizing"
)

func attemptsCommand(out *printer) *cobra.Command {
	var remote remoteFlags
	cmd := &cobra.Command{
		Use:   "attempts EXECUTION -p PROJECT -d DOMAIN",
		Short: "List each task's attempts, and the size that worked",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			client, id, err := remote.connect(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			history, err := admin.ListAttempts(cmd.Context(), client, id)
			if err != nil {
				return remoteError{err}
			}
			out.result(history, func() { printHistory(out, args[0], history) })
			return nil
		},
	}
	remote.addTo(cmd)
	return cmd
}

func printHistory(out *printer, execution string, history admin.History) {
	if len(history.Tasks) > 0 {
		printAttempts(out, execution, history)
	} else if len(history.Cached) == 0 {
		out.line("No task has run in %s.", execution)
	}
	var cached []string
	for _, run := range history.Cached {
		cached = append(cached, nodeLabel(execution, run))
	}
	if len(cached) > 0 {
		out.line("From the cache, with no attempt: %s", strings.Join(cached, ", "))
	}
}

func printAttempts(out *printer, execution string, history admin.History) {
	rows := [][]string{{"NODE", "TASK", "ATTEMPT", "MEMORY", "ORIGIN", "OUTCOME", "DURATION", "INSTANCE"}}
	unreported, seen := false, observations(history)
	if len(seen) > 0 {
		rows[0] = append(rows[0], "PEAK")
	}
	for _, run := range history.Tasks {
		for _, attempt := range run.Attempts {
			unreported = unreported || attempt.Origin == ""
			rows = append(rows, []string{
				nodeLabel(execution, run), run.Task, strconv.Itoa(int(attempt.Number) + 1), memoryLabel(attempt), attempt.Origin, outcomeLabel(attempt),
				durationLabel(attempt), strings.ToLower(attempt.InstanceClass), attempt.Peak,
			}[:len(rows[0])])
		}
	}
	out.table(rows)
	if len(history.Worked) > 0 {
		out.line("")
		if len(seen) > 0 {
			out.line("Sizes to declare:")
		} else {
			out.line("Sizes that worked:")
		}
	}
	for _, worked := range history.Worked {
		grounds := ""
		if enough := sizing.Enough(seen[worked.Task]); worked.Container == "" && enough > 0 && enough < idl.MemoryBytes(worked.Limit) {
			grounds = "  # from its peak; it ran with " + worked.Limit
			worked.Request, worked.Limit = idl.FormatMemory(min(idl.MemoryBytes(worked.Request), enough)), idl.FormatMemory(enough)
		}
		if killed := largestKill(history, worked); killed >= idl.MemoryBytes(worked.Limit) && killed > 0 {
			grounds = "  # too little for a run that was killed at " + idl.FormatMemory(killed)
		}
		out.line("  %s: %s%s", strings.Join(strings.Fields(worked.Task+" "+worked.Group+" "+worked.Container), " "), resourcesLine(worked), grounds)
	}
	out.line("")
	out.line("Lost to kills: %s GiB-hours", strconv.FormatFloat(history.GiBHoursLost, 'f', 3, 64))
	if unreported {
		out.line("Only attempts under an OOM policy report their memory, and only those are counted.")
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

func durationLabel(attempt admin.Attempt) string {
	if attempt.Seconds == 0 {
		return ""
	}
	return time.Duration(attempt.Seconds * float64(time.Second)).Round(time.Second).String()
}

// observations has the attempts of each task that reported a peak.
func observations(history admin.History) map[string][]sizing.Observation {
	seen := map[string][]sizing.Observation{}
	for _, run := range history.Tasks {
		for _, attempt := range run.Attempts {
			observation := sizing.Observation{Outcome: sizing.Killed, Size: idl.MemoryBytes(attempt.Memory), Peak: idl.MemoryBytes(attempt.Peak)}
			if attempt.Outcome == "SUCCEEDED" {
				observation.Outcome = sizing.Succeeded
			} else if attempt.Outcome != admin.OutcomeOOM {
				continue
			}
			seen[run.Task] = append(seen[run.Task], observation)
		}
	}
	maps.DeleteFunc(seen, func(_ string, all []sizing.Observation) bool {
		return !slices.ContainsFunc(all, func(o sizing.Observation) bool { return o.Peak > 0 })
	})
	return seen
}

func nodeLabel(execution string, run admin.TaskRun) string {
	label := run.Node
	if run.Execution != execution {
		label = run.Execution + "/" + label
	}
	if run.Element != nil {
		label += idl.ElementKey(*run.Element)
	}
	return label
}

// memoryLabel gives each replica group of a job, as in "master 1Gi, worker 4x2Gi".
func memoryLabel(attempt admin.Attempt) string {
	var groups []string
	for _, container := range attempt.Containers {
		if container.Name == "" && container.Group != "" {
			groups = append(groups, fmt.Sprintf("%s %dx%s", container.Group, max(container.Replicas, 1), idl.FormatMemory(container.Bytes())))
		}
	}
	if attempt.ResizedFrom != "" {
		return attempt.ResizedFrom + " resized to " + attempt.Memory
	}
	if len(groups) == 0 {
		return attempt.Memory
	}
	return strings.Join(groups, ", ")
}

// outcomeLabel says where an OOM was, unless that is the task's own container.
func outcomeLabel(attempt admin.Attempt) string {
	var places []string
	for _, container := range attempt.Containers {
		place := container.Group
		if container.Name != "" {
			place = idl.ContainerKey(container.Group, container.Name)
		}
		if container.Evidence != "" && place != "" && !slices.Contains(places, place) {
			places = append(places, place)
		}
	}
	if len(places) == 0 {
		return attempt.Outcome
	}
	return attempt.Outcome + " in " + strings.Join(places, ", ")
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
