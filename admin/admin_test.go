package admin_test

import (
	"testing"

	idladmin "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/service"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/flyte-oom/flyte-oom/idl"
	flyteoomv1 "github.com/flyte-oom/flyte-oom/idl/gen/flyteoom/v1"
	"github.com/flyte-oom/flyte-oom/internal/testaid/fakeadmin"
)

func serve(t *testing.T, options ...grpc.ServerOption) (*fakeadmin.Server, service.AdminServiceClient) {
	server, err := fakeadmin.Start(options...)
	require.NoError(t, err)
	t.Cleanup(server.Stop)
	conn, err := grpc.NewClient(server.Address(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, conn.Close()) })
	return server, service.NewAdminServiceClient(conn)
}

func message[M proto.Message](t *testing.T, empty M, text string) M {
	require.NoError(t, prototext.Unmarshal([]byte(text), empty))
	return empty
}

func policy(t *testing.T, text string) *idl.Policy {
	parsed, err := idl.ParsePolicy(text)
	require.NoError(t, err)
	return parsed
}

// native is what a client built on the extended IDL sends.
func native(t *testing.T, onOOM *idl.Policy) *core.RetryStrategy {
	strategy, err := idl.ToFlyte(&flyteoomv1.RetryStrategy{Retries: 3, OnOom: onOOM})
	require.NoError(t, err)
	return strategy
}

func executionRequest(name string, annotations map[string]string) *idladmin.ExecutionCreateRequest {
	return &idladmin.ExecutionCreateRequest{Project: "p", Domain: "d", Name: name, Spec: &idladmin.ExecutionSpec{
		LaunchPlan:  &core.Identifier{ResourceType: core.ResourceType_LAUNCH_PLAN, Project: "p", Domain: "d", Name: "plan"},
		Annotations: &idladmin.Annotations{Values: annotations},
	}}
}

func platformLimit(t *testing.T, memory string) *idladmin.MatchingAttributes {
	return message(t, &idladmin.MatchingAttributes{}, `task_resource_attributes {limits {memory: "`+memory+`"}}`)
}

func annotated(t *testing.T, from string) *idladmin.MatchingAttributes {
	return message(t, &idladmin.MatchingAttributes{},
		`workflow_execution_config {annotations {values {key: "from" value: "`+from+`"}}}`)
}
