package executions

import (
	"context"
	"fmt"
	"sync"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/service"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// dynamicNode is a dynamic task. Its children and their overrides are in the workflow that it has generated, and not
// in the execution's.
type dynamicNode struct {
	task string
	// workflow makes one call at most. It returns nil if flyteadmin does not have the workflow.
	workflow func() (*workflow, error)
}

func newDynamicNode(ctx context.Context, client service.AdminServiceClient, id *core.NodeExecutionIdentifier,
	task string) *dynamicNode {
	node := &dynamicNode{task: task}
	node.workflow = sync.OnceValues(func() (*workflow, error) {
		answer, err := client.GetDynamicNodeWorkflow(ctx, &admin.GetDynamicNodeWorkflowRequest{Id: id})
		if code := status.Code(err); code == codes.NotFound || code == codes.Unimplemented {
			return nil, nil
		} else if err != nil {
			return nil, fmt.Errorf("reading the workflow of %s: %w", node.name(), err)
		}
		closure := answer.GetCompiledWorkflow()
		generated := &workflow{tasks: map[string]Declaration{}, nodes: nodesIn(closure, node.name())}
		for _, task := range closure.GetTasks() {
			generated.tasks[task.GetTemplate().GetId().GetName()] = declaredIn(task.GetTemplate())
		}
		return generated, nil
	})
	return node
}

func (d *dynamicNode) name() string { return "the dynamic task " + d.task }
