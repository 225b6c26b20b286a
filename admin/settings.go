package admin

import (
	"context"
	"fmt"

	idladmin "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/flyte-oom/flyte-oom/idl"
)

//go:generate go tool mockgen -source=settings.go -destination=settings_mock_test.go -package=admin_test

// SettingsClient is the part of flyteidl's admin client that tells what an execution inherits.
type SettingsClient interface {
	GetLaunchPlan(ctx context.Context, in *idladmin.ObjectGetRequest,
		opts ...grpc.CallOption) (*idladmin.LaunchPlan, error)
	GetWorkflow(ctx context.Context, in *idladmin.ObjectGetRequest, opts ...grpc.CallOption) (*idladmin.Workflow, error)
	GetWorkflowAttributes(ctx context.Context, in *idladmin.WorkflowAttributesGetRequest,
		opts ...grpc.CallOption) (*idladmin.WorkflowAttributesGetResponse, error)
	GetProjectAttributes(ctx context.Context, in *idladmin.ProjectAttributesGetRequest,
		opts ...grpc.CallOption) (*idladmin.ProjectAttributesGetResponse, error)
}

// inherited is what an execution gets from flyteadmin when its request says nothing.
type inherited struct {
	// launchPlan is nil for the execution of a single task.
	launchPlan  *idladmin.LaunchPlan
	annotations map[string]string
	// platformLimit is zero if flyteadmin's own configuration decides, which its API does not show.
	platformLimit int64
}

func lookUp(ctx context.Context, client SettingsClient, request *idladmin.ExecutionCreateRequest) (inherited, error) {
	var found inherited
	target := request.GetSpec().GetLaunchPlan()
	// flyteadmin runs a single task in a workflow of this name.
	workflow := &core.Identifier{
		Project: target.GetProject(), Domain: target.GetDomain(), Name: ".flytegen." + target.GetName(),
	}
	if target.GetResourceType() != core.ResourceType_TASK {
		var err error
		if found.launchPlan, err = client.GetLaunchPlan(ctx, &idladmin.ObjectGetRequest{Id: target}); err != nil {
			return found, fmt.Errorf("reading launch plan %s: %w", target.GetName(), err)
		}
		workflow = found.launchPlan.GetSpec().GetWorkflowId()
	}

	resources, err := attributes(ctx, client, workflow.GetProject(), workflow.GetDomain(), workflow.GetName(),
		idladmin.MatchableResource_TASK_RESOURCE)
	if err != nil {
		return found, err
	}
	found.platformLimit = idl.MemoryBytes(resources.GetTaskResourceAttributes().GetLimits().GetMemory())
	found.annotations, err = inheritedAnnotations(ctx, client, request, found.launchPlan, workflow.GetName())
	return found, err
}

// inheritedAnnotations follows flyteadmin: the first place that has any annotations gives them all.
func inheritedAnnotations(
	ctx context.Context, client SettingsClient, request *idladmin.ExecutionCreateRequest, launchPlan *idladmin.LaunchPlan,
	workflow string,
) (map[string]string, error) {
	if values := launchPlan.GetSpec().GetAnnotations().GetValues(); len(values) > 0 {
		return values, nil
	}
	const kind = idladmin.MatchableResource_WORKFLOW_EXECUTION_CONFIG
	nearest, err := attributes(ctx, client, request.GetProject(), request.GetDomain(), workflow, kind)
	if values := nearest.GetWorkflowExecutionConfig().GetAnnotations().GetValues(); err != nil || len(values) > 0 {
		return values, err
	}
	// This answer includes the defaults in flyteadmin's configuration.
	project, err := client.GetProjectAttributes(ctx,
		&idladmin.ProjectAttributesGetRequest{Project: request.GetProject(), ResourceType: kind})
	if err != nil && status.Code(err) != codes.NotFound {
		return nil, fmt.Errorf("reading the attributes of project %s: %w", request.GetProject(), err)
	}
	return project.GetAttributes().GetMatchingAttributes().GetWorkflowExecutionConfig().GetAnnotations().GetValues(), nil
}

// attributes returns those of the workflow, else of its domain, else of its project, else nil.
func attributes(
	ctx context.Context, client SettingsClient, project, domain, workflow string, kind idladmin.MatchableResource,
) (*idladmin.MatchingAttributes, error) {
	response, err := client.GetWorkflowAttributes(ctx, &idladmin.WorkflowAttributesGetRequest{
		Project: project, Domain: domain, Workflow: workflow, ResourceType: kind,
	})
	if err != nil && status.Code(err) != codes.NotFound {
		return nil, fmt.Errorf("reading the %s attributes of workflow %s: %w", kind, workflow, err)
	}
	return response.GetAttributes().GetMatchingAttributes(), nil
}
