package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/flyte-oom/flyte-oom/admin"
	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/executions"
	"github.com/flyte-oom/flyte-oom/internal/usage"
)

const succeeded = "SUCCEEDED"

func attemptsCommand(out *printer) *cobra.Command {
	var (
		remote     remoteFlags
		prometheus prometheusFlags
	)
	cmd := &cobra.Command{
		Use:   "attempts (URL | EXECUTION -p PROJECT -d DOMAIN) [--prometheus URL]",
		Short: "List each task's attempts, and the size that worked",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			sampler, err := prometheus.client()
			if err != nil {
				return err
			}
			id, err := remote.execution(args[0])
			if err != nil {
				return err
			}
			client, err := remote.connect(cmd.Context())
			if err != nil {
				return err
			}
			history, err := admin.ListAttempts(cmd.Context(), client, id)
			if err != nil {
				return remoteError{err}
			}
			if sampler != nil {
				var warnings []string
				warnings, err = addSampledPeaks(cmd.Context(), sampler,
					executions.Scope{Project: id.GetProject(), Domain: id.GetDomain()}, history)
				(&printer{to: cmd.ErrOrStderr()}).warnings(warnings)
			}
			out.result(history, func() { printHistory(out, id.GetName(), history) })
			if err != nil {
				return remoteError{err}
			}
			return nil
		},
	}
	remote.addTo(cmd)
	prometheus.addTo(cmd)
	return cmd
}

func addSampledPeaks(ctx context.Context, client *usage.Client, scope executions.Scope,
	history admin.History) (warnings []string, err error) {
	attempts := map[*executions.PeakQuery]*admin.Attempt{}
	for _, run := range history.Tasks {
		for i, attempt := range run.Attempts {
			if attempt.Outcome == succeeded && attempt.Peak == "" && attempt.Pod != "" {
				attempts[&executions.PeakQuery{
					Name: attempt.Pod, UsualNamespace: scope.UsualNamespace(), From: attempt.From, To: attempt.To,
					Seconds: attempt.Seconds,
				}] = &run.Attempts[i]
			}
		}
	}
	warnings, err = executions.Sample(ctx, client, slices.Collect(maps.Keys(attempts)), func(int) {})
	for pod, attempt := range attempts {
		if pod.Peak > 0 {
			attempt.Peak, attempt.PeakSampled = idl.FormatMemory((pod.Peak+idl.Mi-1)/idl.Mi*idl.Mi), true
		}
	}
	return warnings, err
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
	unreported := false
	hasPeak := func(run admin.TaskRun) bool {
		return slices.ContainsFunc(run.Attempts, func(attempt admin.Attempt) bool { return attempt.Peak != "" })
	}
	if slices.ContainsFunc(history.Tasks, hasPeak) {
		rows[0] = append(rows[0], "PEAK")
	}
	for _, run := range history.Tasks {
		for _, attempt := range run.Attempts {
			unreported = unreported || attempt.Memory == "" && len(attempt.Containers) == 0
			rows = append(rows, []string{
				nodeLabel(execution, run), run.Task, strconv.Itoa(int(attempt.Number) + 1), memoryLabel(attempt), attempt.Origin,
				outcomeLabel(attempt),
				durationLabel(attempt), strings.ToLower(attempt.InstanceClass), peakLabel(attempt),
			}[:len(rows[0])])
		}
	}
	out.table(rows)
	printFailures(out, execution, history)
	printSizes(out, history)
	out.line("")
	out.line("Lost to kills: %s GiB-hours", strconv.FormatFloat(history.GiBHoursLost, 'f', 3, 64))
	if unreported {
		out.line("An attempt with no OOM policy and no declared memory has no known size, and is not counted.")
	}
}

// printFailures gives each reason once, since a map's elements often fail alike.
func printFailures(out *printer, execution string, history admin.History) {
	var reasons []string
	attempts := map[string][]string{}
	for _, run := range history.Tasks {
		for _, attempt := range run.Attempts {
			reason := strings.Join(slices.DeleteFunc([]string{attempt.Reason, attempt.Error}, func(text string) bool {
				return text == ""
			}), ". ")
			if reason != "" && attempts[reason] == nil {
				reasons = append(reasons, reason)
			}
			attempts[reason] = append(attempts[reason], fmt.Sprint(nodeLabel(execution, run), " attempt ", attempt.Number+1))
		}
	}
	if len(reasons) > 0 {
		out.line("")
		out.line("Failures:")
	}
	for _, reason := range reasons {
		which := attempts[reason][0]
		if others := len(attempts[reason]) - 1; others > 0 {
			which += fmt.Sprintf(" and %d more", others)
		}
		out.line("  %s: %s", which, reason)
	}
}

func peakLabel(attempt admin.Attempt) string {
	if attempt.PeakSampled {
		return "at least " + attempt.Peak
	}
	return attempt.Peak
}

func durationLabel(attempt admin.Attempt) string {
	if attempt.Seconds == 0 {
		return ""
	}
	return time.Duration(attempt.Seconds * float64(time.Second)).Round(time.Second).String()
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
			groups = append(groups, fmt.Sprintf("%s %dx%s", container.Group, max(container.Replicas, 1),
				idl.FormatMemory(container.Bytes())))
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
