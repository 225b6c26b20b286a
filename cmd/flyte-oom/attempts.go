package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/flyte-oom/flyte-oom/admin"
	"github.com/flyte-oom/flyte-oom/idl"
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
	if len(history.Tasks) == 0 {
		out.line("No task has run in %s.", execution)
		return
	}
	rows := [][]string{{"NODE", "TASK", "ATTEMPT", "MEMORY", "ORIGIN", "OUTCOME", "DURATION", "INSTANCE"}}
	unreported := false
	for _, run := range history.Tasks {
		for _, attempt := range run.Attempts {
			unreported = unreported || attempt.Origin == ""
			rows = append(rows, []string{
				nodeLabel(execution, run), run.Task, strconv.Itoa(int(attempt.Number) + 1), memoryLabel(attempt), attempt.Origin, outcomeLabel(attempt),
				time.Duration(attempt.Seconds * float64(time.Second)).Round(time.Second).String(), strings.ToLower(attempt.InstanceClass),
			})
		}
	}
	out.table(rows)
	if len(history.Worked) > 0 {
		out.line("")
		out.line("Sizes that worked:")
	}
	for _, worked := range history.Worked {
		out.line("  %s: %s", strings.Join(strings.Fields(worked.Task+" "+worked.Group+" "+worked.Container), " "), resourcesLine(worked))
	}
	out.line("")
	out.line("Lost to kills: %s GiB-hours", strconv.FormatFloat(history.GiBHoursLost, 'f', 3, 64))
	if unreported {
		out.line("Only attempts under an OOM policy report their memory, and only those are counted.")
	}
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
