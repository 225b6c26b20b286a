// Package executions reads from flyteadmin what has run, down to each attempt of each task.
package executions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/service"
)

const pageSize = 100

var oldestFirst = &admin.Sort{Key: "created_at", Direction: admin.Sort_ASCENDING}

// List returns the executions of a project and domain that pass a filter, oldest first.
func List(ctx context.Context, client service.AdminServiceClient, project, domain, filter string,
	each func(*admin.Execution) error) error {
	seen := map[string]bool{}
	return eachPage(func(token string) (string, error) {
		page, err := client.ListExecutions(ctx, &admin.ResourceListRequest{
			Id: &admin.NamedEntityIdentifier{Project: project, Domain: domain}, Filters: filter, Limit: pageSize, Token: token,
			SortBy: oldestFirst,
		})
		if err != nil {
			return "", fmt.Errorf("listing the executions in %s/%s: %w", project, domain, err)
		}
		for _, execution := range page.GetExecutions() {
			if name := execution.GetId().GetName(); !seen[name] && err == nil {
				seen[name], err = true, each(execution)
			}
		}
		return page.GetToken(), err
	})
}

// Walk returns the task runs of an execution, with those in its subworkflows, conditionals, dynamic workflows
// and maps. With children, it also follows launch plans and eager workflows into their executions. A call that
// fails costs only the runs under it, and is in the error.
func Walk(ctx context.Context, client service.AdminServiceClient, id *core.WorkflowExecutionIdentifier,
	children bool) ([]*Run, error) {
	w := walker{client: client, followChildren: children, visited: map[string]bool{}}
	err := w.nodes(ctx, id, nil, Lineage{})
	for _, run := range w.runs {
		run.Scope = Scope{id.GetProject(), id.GetDomain()} // Flyte launches a child in its parent's.
	}
	return w.runs, err
}

type walker struct {
	client         service.AdminServiceClient
	followChildren bool
	visited        map[string]bool
	runs           []*Run
}

// nodes visits the nodes under parent, or an execution's top nodes if parent is nil.
func (w *walker) nodes(ctx context.Context, execution *core.WorkflowExecutionIdentifier, parent *admin.NodeExecution,
	lineage Lineage) error {
	var nodes []*admin.NodeExecution
	err := eachPage(func(token string) (string, error) {
		page, err := w.client.ListNodeExecutions(ctx, &admin.NodeExecutionListRequest{
			WorkflowExecutionId: execution, UniqueParentId: parent.GetId().GetNodeId(), Limit: pageSize, Token: token,
			SortBy: oldestFirst,
		})
		nodes = append(nodes, page.GetNodeExecutions()...)
		return page.GetToken(), err
	})
	if err != nil {
		err = fmt.Errorf("listing the nodes of %s: %w", execution.GetName(), err)
	}
	faults := []error{err}
	for _, node := range nodes {
		key := strings.Join([]string{execution.GetProject(), execution.GetDomain(), execution.GetName(),
			node.GetId().GetNodeId()}, "/")
		// Pages shift while an execution runs.
		if spec := node.GetMetadata().GetSpecNodeId(); w.visited[key] || spec == "start-node" || spec == "end-node" {
			continue
		}
		w.visited[key] = true
		faults = append(faults, w.node(ctx, node, parent, lineage))
	}
	return errors.Join(faults...)
}

func (w *walker) node(ctx context.Context, node, parent *admin.NodeExecution, lineage Lineage) error {
	var attempts []*admin.TaskExecution
	err := eachPage(func(token string) (string, error) {
		page, err := w.client.ListTaskExecutions(ctx,
			&admin.TaskExecutionListRequest{NodeExecutionId: node.GetId(), Limit: pageSize, Token: token, SortBy: oldestFirst})
		attempts = append(attempts, page.GetTaskExecutions()...)
		return page.GetToken(), err
	})
	if err != nil {
		return fmt.Errorf("listing the attempts of node %s in %s: %w", node.GetId().GetNodeId(),
			node.GetId().GetExecutionId().GetName(), err)
	}
	// A child execution that runs again does so from its start, whichever of its nodes had succeeded.
	if !lineage.InChild {
		lineage.Finished = lineage.Finished || node.GetClosure().GetPhase() == core.NodeExecution_SUCCEEDED
	}
	execution := node.GetId().GetExecutionId()
	w.runs = append(w.runs, runsOf(node, parent, attempts, lineage)...)

	if node.GetMetadata().GetIsDynamic() {
		task := node.GetMetadata().GetSpecNodeId()
		if len(attempts) > 0 {
			task = cmp.Or(attempts[0].GetId().GetTaskId().GetName(), task)
		}
		lineage.dynamic = newDynamicNode(ctx, w.client, node.GetId(), task)
	}
	if node.GetMetadata().GetIsParentNode() {
		first := len(w.runs)
		if err := w.nodes(ctx, execution, node, lineage); err != nil {
			return err
		}
		if node.GetMetadata().GetIsArray() {
			slices.SortStableFunc(w.runs[first:], byElement)
		}
	}
	lineage.InChild, lineage.dynamic = true, nil
	switch child := node.GetClosure().GetWorkflowNodeMetadata().GetExecutionId(); {
	case !w.followChildren:
		return nil
	case child != nil:
		return w.nodes(ctx, child, nil, lineage)
	case node.GetMetadata().GetIsEager():
		// An eager task launches executions of its own, and labels them with the name of its execution.
		lineage.UnderEager = true
		filter := "eq(execution_tag.key,eager-exec)+value_in(execution_tag.value," + execution.GetName() + ")"
		return List(ctx, w.client, execution.GetProject(), execution.GetDomain(), filter, func(child *admin.Execution) error {
			return w.nodes(ctx, child.GetId(), nil, lineage)
		})
	default:
		return nil
	}
}

func eachPage(fetch func(token string) (next string, err error)) error {
	for token := ""; ; {
		next, err := fetch(token)
		if err != nil || next == "" {
			return err
		}
		if next == token {
			return errors.New("flyteadmin gave the same page twice")
		}
		token = next
	}
}
