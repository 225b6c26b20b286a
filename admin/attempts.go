package admin

import (
	"context"
	"fmt"

	idladmin "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/service"

	"github.com/flyte-oom/flyte-oom/internal/base/taskname"
	"github.com/flyte-oom/flyte-oom/internal/executions"
)

// ListAttempts follows an execution down into its subworkflows, conditionals, dynamic workflows, map
// elements, child executions and the executions that its eager tasks launched.
func ListAttempts(ctx context.Context, client service.AdminServiceClient, id *core.WorkflowExecutionIdentifier) (History, error) {
	// Listing the nodes of an execution that does not exist gives no error.
	if _, err := getExecution(ctx, client, id); err != nil {
		return History{}, err
	}
	runs, err := executions.Walk(ctx, client, id, true)
	if err != nil {
		return History{}, err
	}
	var ran, cached []TaskRun
	for _, run := range runs {
		if converted := taskRun(run); len(run.Attempts) > 0 {
			ran = append(ran, converted)
		} else {
			cached = append(cached, converted)
		}
	}
	history := summarise(ran)
	history.Cached = cached
	return history, nil
}

func getExecution(ctx context.Context, client service.AdminServiceClient, id *core.WorkflowExecutionIdentifier) (*idladmin.Execution, error) {
	execution, err := client.GetExecution(ctx, &idladmin.WorkflowExecutionGetRequest{Id: id})
	if err != nil {
		return nil, fmt.Errorf("reading execution %s in %s/%s: %w", id.GetName(), id.GetProject(), id.GetDomain(), err)
	}
	return execution, nil
}

func taskRun(run executions.Run) TaskRun {
	converted := TaskRun{
		Execution: run.Execution, Node: run.Node, Element: run.Element, Task: taskname.Plain(run.Task.GetName()), Attempts: []Attempt{},
		registered: run.Task.GetName(), specNode: run.SpecNode, lineage: run.Lineage,
	}
	for _, attempt := range run.Attempts {
		report, outcome := attempt.Report, attempt.Phase.String()
		if attempt.OutOfMemory {
			outcome = OutcomeOOM
		}
		converted.Attempts = append(converted.Attempts, Attempt{
			Number: attempt.Number, Outcome: outcome, Memory: report.Memory, Origin: report.Origin, Seconds: attempt.Seconds,
			InstanceClass: attempt.InstanceClass, Reason: report.Reason, Containers: report.Containers, Peak: report.Peak, ResizedFrom: report.ResizedFrom, ceiling: report.Ceiling,
			Pod: attempt.Pod, From: attempt.From, To: attempt.To,
		})
	}
	return converted
}
