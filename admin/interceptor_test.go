package admin_test

import (
	"context"
	"testing"

	idladmin "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/service"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/flyte-oom/flyte-oom/admin"
	"github.com/flyte-oom/flyte-oom/idl"
)

// intercepted sends a request through the interceptor over gRPC, and returns what came out behind it.
func intercepted[M proto.Message](t *testing.T, request M) (passed M, err error) {
	received := make(chan any, 1)
	record := func(_ context.Context, request any, _ *grpc.UnaryServerInfo, _ grpc.UnaryHandler) (any, error) {
		received <- request
		return &emptypb.Empty{}, nil
	}
	_, client := serve(t, grpc.ChainUnaryInterceptor(admin.UnaryServerInterceptor, record))
	if err := send(t.Context(), client, request); err != nil {
		return passed, err
	}
	return (<-received).(M), nil
}

func send(ctx context.Context, client service.AdminServiceClient, request any) (err error) {
	switch request := request.(type) {
	case *idladmin.TaskCreateRequest:
		_, err = client.CreateTask(ctx, request)
	case *idladmin.WorkflowCreateRequest:
		_, err = client.CreateWorkflow(ctx, request)
	case *idladmin.LaunchPlanCreateRequest:
		_, err = client.CreateLaunchPlan(ctx, request)
	case *idladmin.ExecutionCreateRequest:
		_, err = client.CreateExecution(ctx, request)
	case *idladmin.ObjectGetRequest:
		_, err = client.GetTask(ctx, request)
	}
	return err
}

func task(t *testing.T, template string) *idladmin.TaskCreateRequest {
	return message(t, &idladmin.TaskCreateRequest{}, "spec {template {"+template+"}}")
}

func workflow(t *testing.T, spec string) *idladmin.WorkflowCreateRequest {
	return message(t, &idladmin.WorkflowCreateRequest{}, "spec {"+spec+"}")
}

func TestBadPoliciesAreRefusedWithTheirPath(t *testing.T) {
	const bad, key = `{key: "flyte-oom/policy" value: "limit=16GB"}`, `["flyte-oom/policy"]`
	nativeTask := task(t, "metadata {}")
	nativeTask.Spec.Template.Metadata.Retries = native(t, &idl.Policy{Limit: proto.String("16GB")})
	nativeElement := workflow(t, `template {nodes {array_node {node {task_node {} metadata {}}}}}`)
	nativeElement.Spec.Template.Nodes[0].GetArrayNode().Node.Metadata.Retries = native(t, policy(t, "factor=2"))

	for _, c := range []struct {
		request    proto.Message
		path, want string
	}{
		{request: task(t, "config "+bad), path: "spec.template.config" + key, want: "did you mean 16Gi"},
		{
			request: task(t, "metadata {metadata {annotations "+bad+"}}"),
			path:    "spec.template.metadata.metadata.annotations" + key, want: "did you mean 16Gi",
		},
		{request: nativeTask, path: "spec.template.metadata.retries.on_oom", want: "did you mean 16Gi"},
		{
			request: workflow(t, `sub_workflows {nodes {} nodes {branch_node {if_else {other {then_node {task_node {} metadata {name: "a [oom: factor=1]"}}}}}}}`),
			path:    "spec.sub_workflows[0].nodes[1].branch_node.if_else.other[0].then_node.metadata.name", want: "above 1",
		},
		{
			request: workflow(t, `template {nodes {workflow_node {} metadata {name: "a [oom: factor=2]"}}}`),
			path:    "spec.template.nodes[0].metadata.name", want: "only a task node",
		},
		{
			request: nativeElement, path: "spec.template.nodes[0].array_node.node.metadata.retries.on_oom",
			want: "put it on the mapped task",
		},
		{
			request: message(t, &idladmin.LaunchPlanCreateRequest{}, "spec {annotations {values "+bad+"}}"),
			path:    "spec.annotations.values" + key, want: "did you mean 16Gi",
		},
		{
			request: executionRequest("e", map[string]string{idl.PolicyKey: "limit=16GB"}),
			path:    "spec.annotations.values" + key, want: "did you mean 16Gi",
		},
	} {
		_, err := intercepted(t, c.request)
		refusal := status.Convert(err)
		require.Equal(t, codes.InvalidArgument, refusal.Code(), c.path)
		assert.Contains(t, refusal.Message(), c.path+": ")
		assert.Contains(t, refusal.Message(), c.want)
		assert.Equal(t, c.path, refusal.Details()[0].(*errdetails.BadRequest).GetFieldViolations()[0].GetField())
	}
}

func TestRequestsWithNoNativePolicyPassUnchanged(t *testing.T) {
	for _, request := range []proto.Message{
		task(t, `metadata {retries {retries: 3} metadata {annotations {key: "flyte-oom/policy" value: " Factor = 2, "}}}`),
		workflow(t, `template {nodes {task_node {} metadata {name: "a [ OOM: factor=2.0]" retries {retries: 1}}}}`),
		executionRequest("e", map[string]string{idl.PolicyKey: "{factor: 2}"}),
		&idladmin.TaskCreateRequest{}, &idladmin.WorkflowCreateRequest{}, &idladmin.ObjectGetRequest{},
	} {
		passed, err := intercepted(t, request)
		require.NoError(t, err)
		assert.True(t, proto.Equal(request, passed), "%v", passed)
	}
}

func TestANativePolicyIsCarriedOnATask(t *testing.T) {
	for present, want := range map[string]string{
		"": "limit=8Gi,max-delay=1s",
		`metadata {annotations {key: "flyte-oom/policy" value: "factor=3,limit=1Gi,delay=1m"}}`: "factor=3,limit=8Gi,delay=1s,max-delay=1s",
	} {
		request := task(t, "metadata {"+present+"}")
		request.Spec.Template.Metadata.Retries = native(t, policy(t, "limit=8Gi,max-delay=1s"))
		passed, err := intercepted(t, request)
		require.NoError(t, err)
		_, annotation := idl.TaskPolicyTexts(passed.GetSpec().GetTemplate())
		assert.Equal(t, want, annotation)
		assert.EqualValues(t, 3, passed.GetSpec().GetTemplate().GetMetadata().GetRetries().GetRetries())

		again, err := intercepted(t, passed)
		require.NoError(t, err)
		assert.True(t, proto.Equal(passed, again), "carrying twice changes nothing more")
	}
}

func TestANativePolicyIsCarriedOnNestedNodes(t *testing.T) {
	const node = `{task_node {} metadata {name: "align [oom: factor=3]"}}`
	request := workflow(t, `template {failure_node `+node+` nodes {branch_node {if_else {case {then_node `+node+
		`} else_node `+node+`}}}} sub_workflows {nodes `+node+`}`)
	nodes := func(spec *idladmin.WorkflowSpec) []*core.Node {
		branch := spec.GetTemplate().GetNodes()[0].GetBranchNode().GetIfElse()
		return []*core.Node{spec.GetTemplate().GetFailureNode(), branch.GetCase().GetThenNode(), branch.GetElseNode(),
			spec.GetSubWorkflows()[0].GetNodes()[0]}
	}
	for _, node := range nodes(request.GetSpec()) {
		node.Metadata.Retries = native(t, policy(t, "limit=8Gi"))
	}
	passed, err := intercepted(t, request)
	require.NoError(t, err)
	for _, node := range nodes(passed.GetSpec()) {
		assert.Equal(t, "align [oom: factor=3,limit=8Gi]", node.GetMetadata().GetName())
	}
}

func TestTheInterceptorReportsAnExecutionsCeiling(t *testing.T) {
	server, client := serve(t, grpc.UnaryInterceptor(admin.UnaryServerInterceptor))
	server.Attributes = map[idladmin.MatchableResource]*idladmin.MatchingAttributes{
		idladmin.MatchableResource_TASK_RESOURCE:             platformLimit(t, "8Gi"),
		idladmin.MatchableResource_WORKFLOW_EXECUTION_CONFIG: annotated(t, "domain"),
	}
	var header metadata.MD
	_, err := client.CreateExecution(t.Context(), executionRequest("e", map[string]string{idl.PolicyKey: "limit=64Gi"}),
		grpc.Header(&header))
	require.NoError(t, err)
	assert.Equal(t, []string{"8Gi"}, header.Get(admin.CeilingHeader))
	require.Len(t, header.Get(admin.WarningHeader), 2)
	assert.Contains(t, header.Get(admin.WarningHeader)[0], "the platform's memory limit of 8Gi")
	assert.Contains(t, header.Get(admin.WarningHeader)[1], "replace those of the launch plan")
}
