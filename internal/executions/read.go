package executions

import (
	"context"
	"fmt"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/service"
)

// Get names the execution in its error.
func Get(ctx context.Context, client service.AdminServiceClient,
	id *core.WorkflowExecutionIdentifier) (*admin.Execution, error) {
	execution, err := client.GetExecution(ctx, &admin.WorkflowExecutionGetRequest{Id: id})
	if err != nil {
		return nil, fmt.Errorf("reading execution %s in %s/%s: %w", id.GetName(), id.GetProject(), id.GetDomain(), err)
	}
	return execution, nil
}

// Read returns the runs of an execution and of its children. A declared size that cannot be read stays zero.
func Read(ctx context.Context, client service.AdminServiceClient,
	id *core.WorkflowExecutionIdentifier) ([]*Run, error) {
	// Listing the nodes of an execution that does not exist gives no error.
	execution, err := Get(ctx, client, id)
	if err != nil {
		return nil, err
	}
	runs, err := Walk(ctx, client, id, true)
	if err != nil {
		return nil, err
	}
	declarations := Declarations{Client: client}
	workflows := map[string]*core.Identifier{id.GetName(): execution.GetClosure().GetWorkflowId()}
	for _, run := range runs {
		if len(run.Attempts) == 0 {
			continue
		}
		if _, known := workflows[run.Execution]; !known {
			child, _ := Get(ctx, client,
				&core.WorkflowExecutionIdentifier{Project: run.Project, Domain: run.Domain, Name: run.Execution})
			workflows[run.Execution] = child.GetClosure().GetWorkflowId()
		}
		declaration, _ := declarations.Of(ctx, workflows[run.Execution], run)
		run.Declare(declaration, 0)
	}
	return runs, nil
}
