package fakeadmin

import (
	"context"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/event"
)

// CreateWorkflowEvent records the event.
func (s *Server) CreateWorkflowEvent(_ context.Context,
	r *admin.WorkflowExecutionEventRequest) (*admin.WorkflowExecutionEventResponse, error) {
	s.change(r.GetEvent().GetExecutionId().GetName(), func(e *execution) {
		e.workflowEvents = append(e.workflowEvents, r.GetEvent())
	})
	return &admin.WorkflowExecutionEventResponse{}, nil
}

// CreateNodeEvent records the event.
func (s *Server) CreateNodeEvent(_ context.Context,
	r *admin.NodeExecutionEventRequest) (*admin.NodeExecutionEventResponse, error) {
	s.change(r.GetEvent().GetId().GetExecutionId().GetName(), func(e *execution) {
		e.nodeEvents = append(e.nodeEvents, r.GetEvent())
	})
	return &admin.NodeExecutionEventResponse{}, nil
}

// CreateTaskEvent records the event.
func (s *Server) CreateTaskEvent(_ context.Context,
	r *admin.TaskExecutionEventRequest) (*admin.TaskExecutionEventResponse, error) {
	name := r.GetEvent().GetParentNodeExecutionId().GetExecutionId().GetName()
	s.change(name, func(e *execution) { e.taskEvents = append(e.taskEvents, r.GetEvent()) })
	return &admin.TaskExecutionEventResponse{}, nil
}

// TaskEvents returns an execution's task events in the order of arrival.
func (s *Server) TaskEvents(name string) []*event.TaskExecutionEvent {
	e, _ := s.snapshot(name)
	return e.taskEvents
}

// End returns the event that ended an execution, or nil.
func (s *Server) End(name string) *event.WorkflowExecutionEvent {
	e, _ := s.snapshot(name)
	for _, ev := range e.workflowEvents {
		switch ev.GetPhase() {
		case core.WorkflowExecution_SUCCEEDED, core.WorkflowExecution_FAILED, core.WorkflowExecution_ABORTED:
			return ev
		default:
		}
	}
	return nil
}
