package fakeadmin

import (
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/event"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/flyte-oom/flyte-oom/idl"
)

// Node is a node for a test that has no propeller. It is a task node if it has Attempts.
type Node struct {
	ID, Parent, Task, Version, ChildExecution string
	// Attempts with an Action failed, and the others succeeded.
	Attempts []idl.Report
	// Elements has the attempts of each element of a map.
	Elements [][]idl.Report
	// Stock has the attempts of a task with no policy.
	Stock         []StockAttempt
	Cached, Eager bool
	// Dynamic makes it a dynamic task, whose workflow flyteadmin has unless Generated is nil.
	Dynamic   bool
	Generated *core.CompiledWorkflowClosure
}

// StockAttempt succeeded unless it has an error code.
type StockAttempt struct {
	Pod, Code, Message string
	Started            time.Time
	Ran                time.Duration
	// Report makes it the attempt of a task with a policy after all, with a pod and times.
	Report *idl.Report
}

// Launched is where and when an execution was created.
type Launched struct {
	Project, Domain, Workflow string
	At                        time.Time
	Archived                  bool
}

// Place puts a seeded execution into one project.
func (s *Server) Place(name string, launched Launched) {
	s.change(name, func(e *execution) {
		e.createdAt = launched.At
		e.archived = launched.Archived
		e.request = &admin.ExecutionCreateRequest{
			Project: launched.Project, Domain: launched.Domain,
			Spec: &admin.ExecutionSpec{LaunchPlan: &core.Identifier{Name: launched.Workflow}},
		}
	})
}

// Seed records the events of an execution that has reached the given phase.
func (s *Server) Seed(name string, phase core.WorkflowExecution_Phase, nodes ...Node) {
	s.change(name, func(e *execution) {
		e.workflowEvents = append(e.workflowEvents, &event.WorkflowExecutionEvent{Phase: phase})
		for _, node := range nodes {
			e.seed(&core.NodeExecutionIdentifier{NodeId: node.ID, ExecutionId: &core.WorkflowExecutionIdentifier{Name: name}},
				node)
		}
	})
}

func (e *execution) seed(id *core.NodeExecutionIdentifier, node Node) {
	nodeEvent := &event.NodeExecutionEvent{
		Id: id, ParentNodeMetadata: &event.ParentNodeExecutionMetadata{NodeId: node.Parent}, Phase: core.NodeExecution_FAILED,
		IsEager: node.Eager,
	}
	nodeEvent.IsDynamic = node.Dynamic
	if node.Generated != nil {
		nodeEvent.TargetMetadata = &event.NodeExecutionEvent_TaskNodeMetadata{TaskNodeMetadata: &event.TaskNodeMetadata{
			DynamicWorkflow: &event.DynamicWorkflowNodeMetadata{CompiledWorkflow: node.Generated},
		}}
	}
	if node.Cached {
		nodeEvent.Phase = core.NodeExecution_SUCCEEDED
		nodeEvent.TargetMetadata = &event.NodeExecutionEvent_TaskNodeMetadata{
			TaskNodeMetadata: &event.TaskNodeMetadata{CacheStatus: core.CatalogCacheStatus_CACHE_HIT},
		}
	}
	if node.ChildExecution != "" {
		nodeEvent.TargetMetadata = &event.NodeExecutionEvent_WorkflowNodeMetadata{
			WorkflowNodeMetadata: &event.WorkflowNodeMetadata{
				ExecutionId: &core.WorkflowExecutionIdentifier{Name: node.ChildExecution},
			},
		}
	}
	e.nodeEvents = append(e.nodeEvents, nodeEvent)

	task := &core.Identifier{Name: node.Task, Version: node.Version}
	for attempt, report := range node.Attempts {
		phase, customInfo := seeded(report)
		e.taskEvents = append(e.taskEvents, &event.TaskExecutionEvent{
			TaskId: task, ParentNodeExecutionId: id, RetryAttempt: uint32(attempt), Phase: phase, CustomInfo: customInfo,
		})
		if phase == core.TaskExecution_SUCCEEDED {
			nodeEvent.Phase = core.NodeExecution_SUCCEEDED
		}
	}
	for number, attempt := range node.Stock {
		started := &event.TaskExecutionEvent{
			TaskId: task, ParentNodeExecutionId: id, RetryAttempt: uint32(number), Phase: core.TaskExecution_RUNNING,
			OccurredAt: timestamppb.New(attempt.Started), Metadata: &event.TaskExecutionMetadata{GeneratedName: attempt.Pod},
		}
		ended := proto.CloneOf(started)
		ended.Phase, ended.OccurredAt = core.TaskExecution_SUCCEEDED, timestamppb.New(attempt.Started.Add(attempt.Ran))
		if attempt.Code != "" {
			ended.Phase, ended.OutputResult = core.TaskExecution_FAILED,
				&event.TaskExecutionEvent_Error{Error: &core.ExecutionError{Code: attempt.Code, Message: attempt.Message}}
		}
		if attempt.Report != nil {
			ended.Phase, ended.CustomInfo = seeded(*attempt.Report)
		}
		e.taskEvents = append(e.taskEvents, started, ended)
	}
	if len(node.Elements) == 0 {
		return
	}
	metadata := &event.TaskExecutionMetadata{}
	for index, attempts := range node.Elements {
		for attempt, report := range attempts {
			element := &event.ExternalResourceInfo{Index: uint32(index), RetryAttempt: uint32(attempt)}
			element.Phase, element.CustomInfo = seeded(report)
			metadata.ExternalResources = append(metadata.ExternalResources, element)
		}
	}
	e.taskEvents = append(e.taskEvents, &event.TaskExecutionEvent{
		TaskId: task, ParentNodeExecutionId: id, TaskType: "container_array", Phase: core.TaskExecution_FAILED,
		Metadata: metadata,
	})
}

func seeded(report idl.Report) (core.TaskExecution_Phase, *structpb.Struct) {
	customInfo := &structpb.Struct{Fields: map[string]*structpb.Value{idl.ReportKey: report.Value()}}
	if report.Action != "" {
		return core.TaskExecution_FAILED, customInfo
	}
	return core.TaskExecution_SUCCEEDED, customInfo
}

// Worked is the report of a success after an hour.
func Worked(memory string) idl.Report {
	return idl.Report{
		Mode: "enforce", Memory: memory, Origin: "declared", InstanceClass: "DEFAULT", Seconds: 3600,
		Containers: []idl.ContainerReport{{Request: memory, Limit: memory}},
	}
}

// Killed is the report of a kill after an hour.
func Killed(memory string) idl.Report {
	report := Worked(memory)
	report.Action, report.Containers[0].Evidence = "grow", "oom-killed"
	return report
}
