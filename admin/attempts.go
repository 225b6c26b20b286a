package admin

import (
	"cmp"
	"context"
	"strings"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/service"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/advice"
	"github.com/flyte-oom/flyte-oom/internal/engine/grow"
	"github.com/flyte-oom/flyte-oom/internal/executions"
	"github.com/flyte-oom/flyte-oom/internal/settings"
)

// ListAttempts follows an execution down into its subworkflows, conditionals, dynamic workflows, map
// elements, child executions and the executions that its eager tasks launched.
func ListAttempts(ctx context.Context, client service.AdminServiceClient,
	id *core.WorkflowExecutionIdentifier) (History, error) {
	runs, err := executions.Read(ctx, client, id)
	if err != nil {
		return History{}, err
	}
	return HistoryOf(runs), nil
}

// HistoryOf is for this module's commands, which add peaks to the runs first.
func HistoryOf(runs []*executions.Run) History {
	history := History{Tasks: []TaskRun{}}
	var tasks []string
	byTask := map[string][]*executions.Run{}
	for _, run := range runs {
		if len(run.Attempts) == 0 {
			history.Cached = append(history.Cached, taskRun(run))
			continue
		}
		history.Tasks = append(history.Tasks, taskRun(run))
		if byTask[run.Name()] = append(byTask[run.Name()], run); len(byTask[run.Name()]) == 1 {
			tasks = append(tasks, run.Name())
		}
		if run.LacksReport() {
			history.ElementsWithoutReport++
		}
	}
	history.GiBHoursLost = gibHoursLost(history.Tasks)
	for _, task := range tasks {
		for _, given := range advice.For(byTask[task]) {
			if given.Line() != "" || given.Leak != "" {
				history.Advice = append(history.Advice, Advice{
					Task: task, Override: given.Override, Group: given.Group, Container: given.Name,
					Request: idl.FormatMemory(given.Size.Request), Limit: idl.FormatMemory(given.Size.Limit),
					Line: given.Line(), Grounds: given.Grounds, Leak: given.Leak,
				})
			}
		}
	}
	return history
}

// gistOf leaves out a traceback, and a verdict of ours.
func gistOf(attempt executions.Attempt) string {
	message := attempt.Error.GetMessage()
	if attempt.Report.Reason != "" && (attempt.OutOfMemory || attempt.OutOfDisk) {
		return ""
	}
	if _, summary, found := strings.Cut(message, "\nMessage:\n"); found {
		message = summary
	}
	const most = 200
	words := []rune(strings.Join(strings.Fields(strings.TrimPrefix(message, attempt.Report.Reason+".")), " "))
	if len(words) > most {
		return string(words[:most]) + "..."
	}
	return cmp.Or(string(words), attempt.Error.GetCode())
}

func taskRun(run *executions.Run) TaskRun {
	declared := run.Declared
	converted := TaskRun{
		Execution: run.Execution, Node: run.Node, Element: run.Element, Task: run.Name(),
		Attempts: []Attempt{}, DeclaredRequest: idl.FormatMemory(declared.Request),
		DeclaredLimit: idl.FormatMemory(declared.Limit), Override: run.Override, registered: run.Task.GetName(),
		specNode: run.SpecNode, lineage: run.Lineage, handled: run.Mode() != "",
	}
	for _, attempt := range run.Attempts {
		report, outcome := attempt.Report, attempt.Phase.String()
		if attempt.OutOfMemory {
			outcome = OutcomeOOM
		} else if attempt.OutOfDisk {
			outcome = OutcomeOutOfDisk
		}
		converted.Attempts = append(converted.Attempts, Attempt{
			Number:        attempt.Number,
			Outcome:       outcome,
			Memory:        cmp.Or(report.Memory, attempt.Size.String()),
			Error:         gistOf(attempt),
			Origin:        report.Origin,
			Seconds:       attempt.Seconds,
			InstanceClass: attempt.InstanceClass,
			Reason:        report.Reason,
			Containers:    report.Containers,
			Disk:          report.Disk,
			Peak:          attempt.Peak.Figure(),
			PeakSampled:   attempt.Peak.Bytes > 0 && !attempt.Peak.IsExact(),
			PeakSource:    string(attempt.Peak.Source),
			ResizedFrom:   report.ResizedFrom,
			CPURequest:    idl.FormatCPU(attempt.CPURequest),
			CPUUsed:       idl.FormatCPU(attempt.MeanCPU),
			DeclaredCPU:   report.DeclaredCPU,
			Pod:           attempt.Pod,
			From:          attempt.From,
			To:            attempt.To,
			Ceiling:       report.Ceiling,
			ceiling:       executions.CeilingIn(report),
			atDiskCeiling: attempt.OutOfDisk && report.Action == string(grow.Stop),
			switchedOff: (attempt.OutOfMemory || attempt.OutOfDisk) && report.Mode != "" && report.Ceiling == "" &&
				report.Action == "",
			observed: report.Mode == string(settings.Observe),
		})
	}
	return converted
}
