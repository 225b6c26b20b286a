package admin

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	idladmin "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/service"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/taskname"
	"github.com/flyte-oom/flyte-oom/internal/engine/grow"
	"github.com/flyte-oom/flyte-oom/internal/executions"
	"github.com/flyte-oom/flyte-oom/internal/settings"
)

// ListAttempts follows an execution down into its subworkflows, conditionals, dynamic workflows, map
// elements, child executions and the executions that its eager tasks launched.
func ListAttempts(ctx context.Context, client service.AdminServiceClient,
	id *core.WorkflowExecutionIdentifier) (History, error) {
	// Listing the nodes of an execution that does not exist gives no error.
	execution, err := getExecution(ctx, client, id)
	if err != nil {
		return History{}, err
	}
	runs, err := executions.Walk(ctx, client, id, true)
	if err != nil {
		return History{}, err
	}
	history := History{Tasks: []TaskRun{}}
	sizes := declaredSizes{
		Declarations: &executions.Declarations{Client: client}, asked: id,
		workflows: map[string]*core.Identifier{id.GetName(): execution.GetClosure().GetWorkflowId()},
	}
	for _, run := range runs {
		if converted := taskRun(run, sizes.of(ctx, run)); len(run.Attempts) > 0 {
			history.Tasks = append(history.Tasks, converted)
		} else {
			history.Cached = append(history.Cached, converted)
		}
	}
	history.GiBHoursLost = gibHoursLost(history.Tasks)
	return history, nil
}

func getExecution(ctx context.Context, client service.AdminServiceClient,
	id *core.WorkflowExecutionIdentifier) (*idladmin.Execution, error) {
	execution, err := client.GetExecution(ctx, &idladmin.WorkflowExecutionGetRequest{Id: id})
	if err != nil {
		return nil, fmt.Errorf("reading execution %s in %s/%s: %w", id.GetName(), id.GetProject(), id.GetDomain(), err)
	}
	return execution, nil
}

// declaredSizes finds the workflow that each run belongs to.
type declaredSizes struct {
	*executions.Declarations
	asked *core.WorkflowExecutionIdentifier
	// workflows is keyed by execution.
	workflows map[string]*core.Identifier
}

// of is empty where the size cannot be read.
func (d declaredSizes) of(ctx context.Context, run executions.Run) executions.Declaration {
	if len(run.Attempts) == 0 {
		return executions.Declaration{}
	}
	if _, known := d.workflows[run.Execution]; !known {
		child, _ := getExecution(ctx, d.Client,
			&core.WorkflowExecutionIdentifier{Project: d.asked.GetProject(), Domain: d.asked.GetDomain(), Name: run.Execution})
		d.workflows[run.Execution] = child.GetClosure().GetWorkflowId()
	}
	declared, _ := d.Of(ctx, d.workflows[run.Execution], run)
	return declared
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

func taskRun(run executions.Run, declaration executions.Declaration) TaskRun {
	declared := declaration.Size(run, 0)
	converted := TaskRun{
		Execution: run.Execution, Node: run.Node, Element: run.Element, Task: taskname.Plain(run.Task.GetName()),
		Attempts: []Attempt{}, DeclaredRequest: idl.FormatMemory(declared.Request),
		DeclaredLimit: idl.FormatMemory(declared.Limit), Override: declaration.Override, registered: run.Task.GetName(),
		specNode: run.SpecNode, lineage: run.Lineage,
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
			Memory:        cmp.Or(report.Memory, declared.String()),
			Error:         gistOf(attempt),
			Origin:        report.Origin,
			Seconds:       attempt.Seconds,
			InstanceClass: attempt.InstanceClass,
			Reason:        report.Reason,
			Containers:    report.Containers,
			Disk:          report.Disk,
			Peak:          report.Peak,
			ResizedFrom:   report.ResizedFrom,
			CPURequest:    cmp.Or(report.CPURequest, idl.FormatCPU(declaration.CPU)),
			CPUUsed:       report.CPUUsed,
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
