package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/flyte-oom/flyte-oom/admin"
	"github.com/flyte-oom/flyte-oom/cmd/flyte-oom/internal/waste"
	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/executions"
)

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
	rows := [][]string{
		{"NODE", "TASK", "ATTEMPT", "MEMORY", "DISK", "ORIGIN", "OUTCOME", "DURATION", "INSTANCE", "PEAK", "CPU"},
	}
	unreported := false
	for _, runs := range withElementsSummed(history.Tasks) {
		for _, attempt := range runs[0].Attempts {
			unreported = unreported || attempt.Memory == "" && len(attempt.Containers) == 0
			row := []string{
				nodeLabel(execution, runs[0]),
				runs[0].Task,
				strconv.Itoa(int(attempt.Number) + 1),
				memoryLabel(runs[0], attempt),
				diskLabel(runs[0], attempt),
				attempt.Origin,
				outcomeLabel(attempt),
				durationLabel(attempt),
				strings.ToLower(attempt.InstanceClass),
				peakLabel(attempt),
				cpuLabel(attempt),
			}
			if len(runs) > 1 {
				row = summedRow(execution, runs)
			}
			rows = append(rows, row)
		}
	}
	out.table(withoutConstant(rows, "ATTEMPT", "DISK", "ORIGIN", "INSTANCE", "PEAK", "DURATION", "CPU"))
	printFailures(out, execution, history)
	printAdvice(out, history)
	out.line("")
	printSources(out, history)
	out.line("Lost to kills: %s GiB-hours", strconv.FormatFloat(history.GiBHoursLost, 'f', 3, 64))
	if saved := coreHoursSaved(history); saved > 0 {
		out.line("CPU saved by learning: %.3f core-hours", saved)
	}
	if history.ElementsWithoutReport > 0 {
		out.line("%s", waste.WithoutReport(history.ElementsWithoutReport))
	}
	if unreported {
		out.line("An attempt with no OOM policy and no declared memory has no known size, and is not counted.")
	}
}

// withElementsSummed groups each map's elements that succeeded at their first attempt. Any other run stands alone.
func withElementsSummed(runs []admin.TaskRun) (groups [][]admin.TaskRun) {
	positions := map[[2]string]int{}
	for _, run := range runs {
		uneventful := run.Element != nil && len(run.Attempts) == 1 && run.Attempts[0].Outcome == succeeded &&
			run.Attempts[0].ResizedFrom == ""
		node := [2]string{run.Execution, run.Node}
		if i, found := positions[node]; found && uneventful {
			groups[i] = append(groups[i], run)
			continue
		}
		if uneventful {
			positions[node] = len(groups)
		}
		groups = append(groups, []admin.TaskRun{run})
	}
	return groups
}

// summedRow has the largest size, duration and peak of the elements, where those differ.
func summedRow(execution string, runs []admin.TaskRun) []string {
	upTo := func(amount func(admin.Attempt) float64, label func(admin.TaskRun) string) string {
		most := slices.MaxFunc(runs, func(a, b admin.TaskRun) int {
			return cmp.Compare(amount(a.Attempts[0]), amount(b.Attempts[0]))
		})
		if slices.ContainsFunc(runs, func(run admin.TaskRun) bool { return label(run) != label(most) }) {
			return "up to " + strings.TrimPrefix(label(most), "at least ")
		}
		return label(most)
	}
	each := func(text func(admin.Attempt) string) string {
		var texts []string
		for _, run := range runs {
			texts = append(texts, text(run.Attempts[0]))
		}
		slices.Sort(texts)
		return strings.Join(slices.Compact(texts), ",")
	}
	whole := runs[0]
	whole.Element = nil
	return []string{
		fmt.Sprintf("%s[%d elements]", nodeLabel(execution, whole), len(runs)), whole.Task, "1",
		upTo(
			func(a admin.Attempt) float64 {
				return float64(idl.MemoryBytes(a.Memory) + executions.SizeIn(a.Containers).Request)
			},
			func(run admin.TaskRun) string { return memoryLabel(run, run.Attempts[0]) },
		),
		each(func(a admin.Attempt) string { return diskLabel(whole, a) }),
		each(func(a admin.Attempt) string { return a.Origin }), succeeded,
		upTo(func(a admin.Attempt) float64 { return a.Seconds },
			func(run admin.TaskRun) string { return durationLabel(run.Attempts[0]) }),
		each(func(a admin.Attempt) string { return strings.ToLower(a.InstanceClass) }),
		upTo(func(a admin.Attempt) float64 { return float64(idl.MemoryBytes(a.Peak)) },
			func(run admin.TaskRun) string { return peakLabel(run.Attempts[0]) }),
		upTo(func(a admin.Attempt) float64 { return float64(idl.Millicores(a.CPUUsed)) },
			func(run admin.TaskRun) string { return cpuLabel(run.Attempts[0]) }),
	}
}

// usualCells has the value in a column that says nothing by itself.
var usualCells = map[string]string{"ATTEMPT": "1", "ORIGIN": "declared", "INSTANCE": "default"}

// withoutConstant drops each of the named columns in which every cell is empty or has the usual value.
func withoutConstant(rows [][]string, titles ...string) [][]string {
	for _, title := range titles {
		i := slices.Index(rows[0], title)
		if !slices.ContainsFunc(rows[1:], func(row []string) bool { return row[i] != "" && row[i] != usualCells[title] }) {
			for j := range rows {
				rows[j] = slices.Delete(rows[j], i, i+1)
			}
		}
	}
	return rows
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

// peaksOf has the attempt's peak under "", or those of a job's groups.
func peaksOf(attempt admin.Attempt) map[string]sizing.Peak {
	peaks := map[string]sizing.Peak{"": {Bytes: idl.MemoryBytes(attempt.Peak), Source: sizing.Source(attempt.PeakSource)}}
	for _, c := range attempt.Containers {
		if c.Group != "" && c.Name == "" {
			peaks[c.Group] = sizing.PeakIn(c.Peak, c.Sampled, c.SampledBy)
		}
	}
	maps.DeleteFunc(peaks, func(_ string, peak sizing.Peak) bool { return peak.Bytes == 0 })
	return peaks
}

func peakLabel(attempt admin.Attempt) string {
	var labels []string
	for group, peak := range peaksOf(attempt) {
		labels = append(labels, strings.TrimSpace(group+" "+peak.String()))
	}
	slices.Sort(labels)
	return strings.Join(labels, ", ")
}

func printSources(out *printer, history admin.History) {
	counts := map[sizing.Source]int{}
	for _, run := range history.Tasks {
		for _, attempt := range run.Attempts {
			for _, peak := range peaksOf(attempt) {
				counts[peak.Source]++
			}
		}
	}
	if len(counts) > 0 {
		out.line("Peaks: %s.", waste.Sources(counts))
	}
}

// cpuLabel is empty unless the use is known or the request was lowered.
func cpuLabel(attempt admin.Attempt) string {
	lowered := attempt.DeclaredCPU != "" && attempt.DeclaredCPU != attempt.CPURequest
	if attempt.CPUUsed == "" && !lowered {
		return ""
	}
	label := cmp.Or(attempt.CPUUsed, "?") + " used of " + cmp.Or(attempt.CPURequest, "?")
	if lowered {
		label += " (declared " + attempt.DeclaredCPU + ")"
	}
	return label
}

func coreHoursSaved(history admin.History) (saved float64) {
	for _, run := range history.Tasks {
		for _, attempt := range run.Attempts {
			lower := max(idl.Millicores(attempt.DeclaredCPU)-idl.Millicores(attempt.CPURequest), 0)
			saved += float64(lower) / 1000 * attempt.Seconds / 3600
		}
	}
	return saved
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

// memoryLabel gives the request and the limit if they differ, or each group of a job, as in "master 1Gi, worker 4x2Gi".
func memoryLabel(run admin.TaskRun, attempt admin.Attempt) string {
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
	if len(groups) > 0 {
		return strings.Join(groups, ", ")
	}
	request := cmp.Or(idl.FormatMemory(executions.SizeIn(attempt.Containers).Request), run.DeclaredRequest)
	if request == "" || request == attempt.Memory {
		return attempt.Memory
	}
	return request + "/" + attempt.Memory
}

// diskLabel is empty unless the run's disk may have grown.
func diskLabel(run admin.TaskRun, attempt admin.Attempt) string {
	if attempt.Origin != "recovered" &&
		!slices.ContainsFunc(run.Attempts, func(a admin.Attempt) bool { return a.Outcome == admin.OutcomeOutOfDisk }) {
		return ""
	}
	var labels []string
	for _, container := range attempt.Disk {
		labels = append(labels, strings.TrimSpace(placeOf(container)+" "+idl.FormatMemory(container.Bytes())))
	}
	return strings.Join(labels, ", ")
}

// placeOf is empty for the task's own container.
func placeOf(container idl.ContainerReport) string {
	if container.Name == "" {
		return container.Group
	}
	return idl.ContainerKey(container.Group, container.Name)
}

// outcomeLabel says where a kill was, unless that is the task's own container.
func outcomeLabel(attempt admin.Attempt) string {
	var places []string
	for _, container := range slices.Concat(attempt.Containers, attempt.Disk) {
		if place := placeOf(container); container.Evidence != "" && place != "" && !slices.Contains(places, place) {
			places = append(places, place)
		}
	}
	if len(places) == 0 {
		return attempt.Outcome
	}
	return attempt.Outcome + " in " + strings.Join(places, ", ")
}
