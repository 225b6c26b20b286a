package fakeadmin

import (
	"context"
	"fmt"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

var errNotFound = status.Error(codes.NotFound, "missing entity")

// CreateExecution stores the request and calls Launch.
func (s *Server) CreateExecution(_ context.Context, r *admin.ExecutionCreateRequest) (*admin.ExecutionCreateResponse, error) {
	if r.GetName() == "" {
		s.mu.Lock()
		r.Name = fmt.Sprintf("generated%d", len(s.executions))
		s.mu.Unlock()
	}
	s.change(r.GetName(), func(e *execution) { e.request = r })
	if s.Launch != nil {
		if err := s.Launch(r); err != nil {
			return nil, err
		}
	}
	return &admin.ExecutionCreateResponse{Id: &core.WorkflowExecutionIdentifier{Project: r.GetProject(), Domain: r.GetDomain(), Name: r.GetName()}}, nil
}

// Request returns what an execution was created with, or nil.
func (s *Server) Request(name string) *admin.ExecutionCreateRequest {
	e, _ := s.snapshot(name)
	return e.request
}

// GetExecution gives the request's spec and the latest phase.
func (s *Server) GetExecution(_ context.Context, r *admin.WorkflowExecutionGetRequest) (*admin.Execution, error) {
	e, found := s.snapshot(r.GetId().GetName())
	if !found {
		return nil, errNotFound
	}
	closure := &admin.ExecutionClosure{}
	for _, ev := range e.workflowEvents {
		closure.Phase = ev.GetPhase()
	}
	return &admin.Execution{Id: r.GetId(), Spec: e.request.GetSpec(), Closure: closure}, nil
}

// GetExecutionData gives the request's inputs.
func (s *Server) GetExecutionData(_ context.Context, r *admin.WorkflowExecutionGetDataRequest) (*admin.WorkflowExecutionGetDataResponse, error) {
	e, _ := s.snapshot(r.GetId().GetName())
	return &admin.WorkflowExecutionGetDataResponse{FullInputs: e.request.GetInputs()}, nil
}

// GetLaunchPlan gives a launch plan that has only FixedInputs.
func (s *Server) GetLaunchPlan(_ context.Context, r *admin.ObjectGetRequest) (*admin.LaunchPlan, error) {
	return &admin.LaunchPlan{Id: r.GetId(), Spec: &admin.LaunchPlanSpec{WorkflowId: r.GetId(), FixedInputs: s.FixedInputs}}, nil
}

// GetWorkflowAttributes answers from Attributes.
func (s *Server) GetWorkflowAttributes(_ context.Context, r *admin.WorkflowAttributesGetRequest) (*admin.WorkflowAttributesGetResponse, error) {
	if attributes := s.Attributes[r.GetResourceType()]; attributes != nil {
		return &admin.WorkflowAttributesGetResponse{Attributes: &admin.WorkflowAttributes{MatchingAttributes: attributes}}, nil
	}
	return nil, errNotFound
}

// GetProjectAttributes finds none.
func (s *Server) GetProjectAttributes(context.Context, *admin.ProjectAttributesGetRequest) (*admin.ProjectAttributesGetResponse, error) {
	return nil, errNotFound
}
