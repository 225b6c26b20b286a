package admin

import (
	"context"
	"strconv"
	"strings"

	idladmin "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/service"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/flyte-oom/flyte-oom/idl"
)

// The response headers of CreateExecution when the request has a policy.
const (
	CeilingHeader = "flyte-oom-ceiling"
	WarningHeader = "flyte-oom-warning"
)

// UnaryServerInterceptor applies Carry, and so Validate, to each request. It rewrites only a request
// that has a native on_oom. For an execution with a policy, it reports the ceiling and any warnings
// in response headers.
//
// flyteadmin's middleware slot replaces its own checks, so chain this after them.
func UnaryServerInterceptor(ctx context.Context, request any, info *grpc.UnaryServerInfo,
	handler grpc.UnaryHandler) (any, error) {
	if err := Carry(request); err != nil {
		return nil, err
	}
	execution, isExecution := request.(*idladmin.ExecutionCreateRequest)
	if server, isAdmin := info.Server.(service.AdminServiceServer); isExecution && isAdmin {
		// The report is advice. Its failure must not cost the execution.
		_ = grpc.SetHeader(ctx, reportOverride(ctx, serverAsClient{server}, execution))
	}
	return handler(ctx, request)
}

func reportOverride(ctx context.Context, client SettingsClient, request *idladmin.ExecutionCreateRequest) metadata.MD {
	annotations, header := request.GetSpec().GetAnnotations().GetValues(), metadata.MD{}
	policy, _ := idl.ParsePolicy(annotations[idl.PolicyKey])
	if policy == nil {
		return header
	}
	settings, err := lookUp(ctx, client, request)
	if err != nil {
		return header
	}
	override := describeOverride(policy, settings.platformLimit)
	if override.Ceiling != "" {
		header.Set(CeilingHeader, override.Ceiling)
	}
	for key := range settings.annotations {
		if _, kept := annotations[key]; !kept {
			override.Warnings = append(override.Warnings,
				"the request's annotations replace those of the launch plan and project; repeat those that it should keep")
			break
		}
	}
	for _, warning := range override.Warnings {
		header.Append(WarningHeader, strings.Trim(strconv.QuoteToASCII(warning), `"`))
	}
	return header
}

// serverAsClient asks flyteadmin from inside its own process.
type serverAsClient struct{ server service.AdminServiceServer }

func (s serverAsClient) GetLaunchPlan(ctx context.Context, in *idladmin.ObjectGetRequest,
	_ ...grpc.CallOption) (*idladmin.LaunchPlan, error) {
	return s.server.GetLaunchPlan(ctx, in)
}

func (s serverAsClient) GetWorkflowAttributes(
	ctx context.Context, in *idladmin.WorkflowAttributesGetRequest, _ ...grpc.CallOption,
) (*idladmin.WorkflowAttributesGetResponse, error) {
	return s.server.GetWorkflowAttributes(ctx, in)
}

func (s serverAsClient) GetProjectAttributes(
	ctx context.Context, in *idladmin.ProjectAttributesGetRequest, _ ...grpc.CallOption,
) (*idladmin.ProjectAttributesGetResponse, error) {
	return s.server.GetProjectAttributes(ctx, in)
}

func (s serverAsClient) GetWorkflow(ctx context.Context, in *idladmin.ObjectGetRequest,
	_ ...grpc.CallOption) (*idladmin.Workflow, error) {
	return s.server.GetWorkflow(ctx, in)
}
