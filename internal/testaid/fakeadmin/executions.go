package fakeadmin

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

var errNotFound = status.Error(codes.NotFound, "missing entity")

// CreateExecution stores the request and calls Launch.
func (s *Server) CreateExecution(_ context.Context,
	r *admin.ExecutionCreateRequest) (*admin.ExecutionCreateResponse, error) {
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
	return &admin.ExecutionCreateResponse{
		Id: &core.WorkflowExecutionIdentifier{Project: r.GetProject(), Domain: r.GetDomain(), Name: r.GetName()},
	}, nil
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
	closure := &admin.ExecutionClosure{WorkflowId: e.request.GetSpec().GetLaunchPlan()}
	for _, ev := range e.workflowEvents {
		closure.Phase = ev.GetPhase()
	}
	return &admin.Execution{Id: r.GetId(), Spec: e.request.GetSpec(), Closure: closure}, nil
}

var filterPattern = regexp.MustCompile(`(\w+)\(([\w.]+),([^)]*)\)`)

// ListExecutions knows the filters that the product uses. An execution that was only seeded is in every project.
func (s *Server) ListExecutions(ctx context.Context, r *admin.ResourceListRequest) (*admin.ExecutionList, error) {
	filters := map[string]string{}
	for _, match := range filterPattern.FindAllStringSubmatch(r.GetFilters(), -1) {
		filters[match[1]+" "+match[2]] = match[3]
	}
	since, _ := time.Parse(time.RFC3339, filters["gte execution_created_at"])
	until, _ := time.Parse(time.RFC3339, filters["lt execution_created_at"])
	project, domain := r.GetId().GetProject(), r.GetId().GetDomain()
	s.mu.Lock()
	names := slices.DeleteFunc(slices.Clone(s.order), func(name string) bool {
		e := s.executions[name]
		return cmp.Or(e.request.GetProject(), project) != project || cmp.Or(e.request.GetDomain(), domain) != domain ||
			e.createdAt.Before(since) || (!until.IsZero() && !e.createdAt.Before(until)) ||
			(e.archived && filters["gte state"] == "") ||
			e.request.GetSpec().GetLabels().GetValues()[filters["eq execution_tag.key"]] !=
				filters["value_in execution_tag.value"]
	})
	s.mu.Unlock()
	names, next := page(names, r.GetToken(), s.PageSize)
	list := &admin.ExecutionList{Token: next}
	for _, name := range names {
		execution, _ := s.GetExecution(ctx, &admin.WorkflowExecutionGetRequest{
			Id: &core.WorkflowExecutionIdentifier{Project: project, Domain: domain, Name: name},
		})
		list.Executions = append(list.Executions, execution)
	}
	return list, nil
}

// ListProjects gives Projects and those with an execution, each with all Domains.
func (s *Server) ListProjects(_ context.Context, r *admin.ProjectListRequest) (*admin.Projects, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	names := slices.Clone(s.Projects)
	for _, e := range s.executions {
		if name := e.request.GetProject(); name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	names, next := page(names, r.GetToken(), s.PageSize)
	list := &admin.Projects{Token: next}
	for _, name := range names {
		project := &admin.Project{Id: name}
		for _, domain := range s.Domains {
			project.Domains = append(project.Domains, &admin.Domain{Id: domain})
		}
		list.Projects = append(list.Projects, project)
	}
	return list, nil
}

// GetExecutionData gives the request's inputs.
func (s *Server) GetExecutionData(_ context.Context,
	r *admin.WorkflowExecutionGetDataRequest) (*admin.WorkflowExecutionGetDataResponse, error) {
	e, _ := s.snapshot(r.GetId().GetName())
	return cmp.Or(s.Data, &admin.WorkflowExecutionGetDataResponse{FullInputs: e.request.GetInputs()}), nil
}

// GetLaunchPlan gives one of LaunchPlans, or else one that has only FixedInputs. Its workflow has its name.
func (s *Server) GetLaunchPlan(_ context.Context, r *admin.ObjectGetRequest) (*admin.LaunchPlan, error) {
	if known := s.LaunchPlans[r.GetId().GetName()]; known != nil {
		return known, nil
	}
	return &admin.LaunchPlan{
		Id: r.GetId(), Spec: &admin.LaunchPlanSpec{WorkflowId: r.GetId(), FixedInputs: s.FixedInputs},
	}, nil
}

// GetWorkflowAttributes answers from Attributes.
func (s *Server) GetWorkflowAttributes(_ context.Context,
	r *admin.WorkflowAttributesGetRequest) (*admin.WorkflowAttributesGetResponse, error) {
	if attributes := s.Attributes[r.GetResourceType()]; attributes != nil {
		return &admin.WorkflowAttributesGetResponse{Attributes: &admin.WorkflowAttributes{MatchingAttributes: attributes}},
			nil
	}
	return nil, errNotFound
}

// GetProjectAttributes finds none.
func (s *Server) GetProjectAttributes(context.Context,
	*admin.ProjectAttributesGetRequest) (*admin.ProjectAttributesGetResponse, error) {
	return nil, errNotFound
}
