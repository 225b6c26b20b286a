package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	idladmin "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/service"
	"k8s.io/utils/ptr"

	"github.com/flyte-oom/flyte-oom/idl"
)

const pageSize = 100

var oldestFirst = &idladmin.Sort{Key: "created_at", Direction: idladmin.Sort_ASCENDING}

// ListAttempts follows an execution down into its subworkflows, conditionals, dynamic workflows,
// child executions and map elements.
func ListAttempts(ctx context.Context, client service.AdminServiceClient, id *core.WorkflowExecutionIdentifier) (History, error) {
	// Listing the nodes of an execution that does not exist gives no error.
	if _, err := getExecution(ctx, client, id); err != nil {
		return History{}, err
	}
	w := walker{client: client, visited: map[string]bool{}}
	if err := w.children(ctx, id, nil); err != nil {
		return History{}, err
	}
	return summarise(w.tasks), nil
}

func getExecution(ctx context.Context, client service.AdminServiceClient, id *core.WorkflowExecutionIdentifier) (*idladmin.Execution, error) {
	execution, err := client.GetExecution(ctx, &idladmin.WorkflowExecutionGetRequest{Id: id})
	if err != nil {
		return nil, fmt.Errorf("reading execution %s in %s/%s: %w", id.GetName(), id.GetProject(), id.GetDomain(), err)
	}
	return execution, nil
}

type walker struct {
	client  service.AdminServiceClient
	visited map[string]bool
	tasks   []TaskRun
}

// children visits the nodes under parent, or an execution's top nodes if parent is nil.
func (w *walker) children(ctx context.Context, execution *core.WorkflowExecutionIdentifier, parent *idladmin.NodeExecution) error {
	nodes, err := allPages(func(token string) ([]*idladmin.NodeExecution, string, error) {
		page, err := w.client.ListNodeExecutions(ctx, &idladmin.NodeExecutionListRequest{
			WorkflowExecutionId: execution, UniqueParentId: parent.GetId().GetNodeId(), Limit: pageSize, Token: token, SortBy: oldestFirst,
		})
		return page.GetNodeExecutions(), page.GetToken(), err
	})
	if err != nil {
		return fmt.Errorf("listing the nodes of %s: %w", execution.GetName(), err)
	}
	for _, node := range nodes {
		key := strings.Join([]string{execution.GetProject(), execution.GetDomain(), execution.GetName(), node.GetId().GetNodeId()}, "/")
		if w.visited[key] {
			continue // Pages shift while an execution runs.
		}
		w.visited[key] = true
		if err := w.node(ctx, node, parent); err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) node(ctx context.Context, node, parent *idladmin.NodeExecution) error {
	attempts, err := allPages(func(token string) ([]*idladmin.TaskExecution, string, error) {
		page, err := w.client.ListTaskExecutions(ctx, &idladmin.TaskExecutionListRequest{
			NodeExecutionId: node.GetId(), Limit: pageSize, Token: token, SortBy: oldestFirst,
		})
		return page.GetTaskExecutions(), page.GetToken(), err
	})
	if err != nil {
		return fmt.Errorf("listing the attempts of node %s: %w", node.GetId().GetNodeId(), err)
	}
	w.tasks = append(w.tasks, taskRuns(node, parent, attempts)...)

	if node.GetMetadata().GetIsParentNode() {
		first := len(w.tasks)
		if err := w.children(ctx, node.GetId().GetExecutionId(), node); err != nil {
			return err
		}
		if node.GetMetadata().GetIsArray() {
			slices.SortStableFunc(w.tasks[first:], byElement)
		}
	}
	if child := node.GetClosure().GetWorkflowNodeMetadata().GetExecutionId(); child != nil {
		return w.children(ctx, child, nil)
	}
	return nil
}

func allPages[T any](fetch func(token string) (items []T, next string, err error)) ([]T, error) {
	var all []T
	for token := ""; ; {
		items, next, err := fetch(token)
		if all = append(all, items...); err != nil || next == "" {
			return all, err
		}
		if next == token {
			return nil, errors.New("flyteadmin gave the same page twice")
		}
		token = next
	}
}

func taskRuns(node, parent *idladmin.NodeExecution, attempts []*idladmin.TaskExecution) []TaskRun {
	// A map task announces its elements with attempts that never start.
	attempts = slices.DeleteFunc(attempts, func(a *idladmin.TaskExecution) bool { return a.GetClosure().GetPhase() == core.TaskExecution_UNDEFINED })
	if len(attempts) == 0 {
		return nil
	}
	slices.SortFunc(attempts, func(a, b *idladmin.TaskExecution) int {
		return cmp.Compare(a.GetId().GetRetryAttempt(), b.GetId().GetRetryAttempt())
	})
	run := TaskRun{
		Execution: node.GetId().GetExecutionId().GetName(), Node: node.GetId().GetNodeId(), Task: attempts[0].GetId().GetTaskId().GetName(),
		specNode: cmp.Or(node.GetMetadata().GetSpecNodeId(), node.GetId().GetNodeId()),
		finished: node.GetClosure().GetPhase() == core.NodeExecution_SUCCEEDED,
	}
	if last := attempts[len(attempts)-1].GetClosure(); last.GetTaskType() == "container_array" {
		return elementRuns(run, last)
	}
	// With array-node-config.event-version 1, each element is a node of its own.
	if index, err := strconv.Atoi(strings.TrimPrefix(run.specNode, "n")); err == nil && parent.GetMetadata().GetIsArray() {
		run.Node, run.Element = parent.GetId().GetNodeId(), &index
	}
	for _, execution := range attempts {
		closure := execution.GetClosure()
		report, reported := idl.ReportFrom(closure.GetCustomInfo())
		attempt := newAttempt(execution.GetId().GetRetryAttempt(), closure.GetPhase(), report)
		attempt.Seconds = cmp.Or(attempt.Seconds, max(closure.GetDuration().AsDuration().Seconds(), 0))
		attempt.InstanceClass = cmp.Or(attempt.InstanceClass, closure.GetMetadata().GetInstanceClass().String())
		if code := closure.GetError().GetCode(); (!reported || report.Action == "") && strings.Contains(code, "OOMKilled") {
			attempt.Outcome = OutcomeOOM
		}
		run.Attempts = append(run.Attempts, attempt)
	}
	return []TaskRun{run}
}

func elementRuns(mapRun TaskRun, closure *idladmin.TaskExecutionClosure) []TaskRun {
	byIndex := map[int][]Attempt{}
	for _, element := range closure.GetMetadata().GetExternalResources() {
		if report, reported := idl.ReportFrom(element.GetCustomInfo()); reported || element.GetPhase() != core.TaskExecution_UNDEFINED {
			index := int(element.GetIndex())
			byIndex[index] = append(byIndex[index], newAttempt(element.GetRetryAttempt(), element.GetPhase(), report))
		}
	}
	var runs []TaskRun
	for index, attempts := range byIndex {
		slices.SortFunc(attempts, func(a, b Attempt) int { return cmp.Compare(a.Number, b.Number) })
		mapRun.Element, mapRun.Attempts = &index, attempts
		runs = append(runs, mapRun)
	}
	slices.SortFunc(runs, byElement)
	return runs
}

func byElement(a, b TaskRun) int {
	return cmp.Compare(ptr.Deref(a.Element, -1), ptr.Deref(b.Element, -1))
}

func newAttempt(number uint32, phase core.TaskExecution_Phase, report idl.Report) Attempt {
	attempt := Attempt{
		Number: number, Outcome: phase.String(), Memory: report.Memory, Origin: report.Origin, Seconds: report.Seconds,
		InstanceClass: report.InstanceClass, Reason: report.Reason, Containers: report.Containers,
	}
	switch {
	case slices.ContainsFunc(report.Containers, func(c idl.ContainerReport) bool { return c.Evidence != "" }):
		attempt.Outcome = OutcomeOOM
	case report.Action != "":
		// Flyte overwrites the phase of an element that it retries with ABORTED.
		attempt.Outcome = core.TaskExecution_FAILED.String()
	}
	return attempt
}
