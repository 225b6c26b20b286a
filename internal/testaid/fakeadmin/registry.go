package fakeadmin

import (
	"context"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
)

// Register stores a workflow under a name, and its tasks under theirs. Versions are not told apart.
func (s *Server) Register(name string, closure *core.CompiledWorkflowClosure) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.workflows[name] = closure
	for _, task := range closure.GetTasks() {
		s.tasks[task.GetTemplate().GetId().GetName()] = task
	}
}

// GetWorkflow gives what was registered.
func (s *Server) GetWorkflow(_ context.Context, r *admin.ObjectGetRequest) (*admin.Workflow, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if closure := s.workflows[r.GetId().GetName()]; closure != nil {
		return &admin.Workflow{Id: r.GetId(), Closure: &admin.WorkflowClosure{CompiledWorkflow: closure}}, nil
	}
	return nil, errNotFound
}

// GetTask gives what was registered.
func (s *Server) GetTask(_ context.Context, r *admin.ObjectGetRequest) (*admin.Task, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if task := s.tasks[r.GetId().GetName()]; task != nil {
		return &admin.Task{Id: r.GetId(), Closure: &admin.TaskClosure{CompiledTask: task}}, nil
	}
	return nil, errNotFound
}

// GetDynamicNodeWorkflow gives the workflow in the node's events.
func (s *Server) GetDynamicNodeWorkflow(_ context.Context,
	r *admin.GetDynamicNodeWorkflowRequest) (*admin.DynamicNodeWorkflowResponse, error) {
	e, _ := s.snapshot(r.GetId().GetExecutionId().GetName())
	for _, ev := range e.nodeEvents {
		generated := ev.GetTaskNodeMetadata().GetDynamicWorkflow().GetCompiledWorkflow()
		if ev.GetId().GetNodeId() == r.GetId().GetNodeId() && generated != nil {
			return &admin.DynamicNodeWorkflowResponse{CompiledWorkflow: generated}, nil
		}
	}
	return nil, errNotFound
}
