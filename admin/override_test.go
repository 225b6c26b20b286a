package admin_test

import (
	"context"
	"testing"

	idladmin "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/golang/mock/gomock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/flyte-oom/flyte-oom/admin"
	"github.com/flyte-oom/flyte-oom/idl"
)

// settings is what flyteadmin knows. It answers NotFound for what is nil.
type settings struct {
	launchPlan                 map[string]string
	domain, project, resources *idladmin.MatchingAttributes
	err                        error
}

func (s settings) client(t *testing.T) admin.SettingsClient {
	notFound := status.Error(codes.NotFound, "none")
	client := NewMockSettingsClient(gomock.NewController(t))
	client.EXPECT().GetLaunchPlan(gomock.Any(), gomock.Any()).Return(
		&idladmin.LaunchPlan{Spec: &idladmin.LaunchPlanSpec{Annotations: &idladmin.Annotations{Values: s.launchPlan}}}, nil)
	client.EXPECT().GetWorkflowAttributes(gomock.Any(), gomock.Any()).AnyTimes().DoAndReturn(
		func(_ context.Context, in *idladmin.WorkflowAttributesGetRequest,
			_ ...grpc.CallOption) (*idladmin.WorkflowAttributesGetResponse, error) {
			found := s.domain
			if in.GetResourceType() == idladmin.MatchableResource_TASK_RESOURCE {
				found = s.resources
			}
			if found == nil {
				return nil, notFound
			}
			return &idladmin.WorkflowAttributesGetResponse{Attributes: &idladmin.WorkflowAttributes{MatchingAttributes: found}},
				nil
		})
	client.EXPECT().GetWorkflow(gomock.Any(), gomock.Any()).MaxTimes(1).Return(nil, notFound)
	client.EXPECT().GetProjectAttributes(gomock.Any(), gomock.Any()).MaxTimes(1).Return(
		&idladmin.ProjectAttributesGetResponse{Attributes: &idladmin.ProjectAttributes{MatchingAttributes: s.project}}, s.err)
	return client
}

func TestAnOverrideKeepsTheAnnotationsThatWouldHaveApplied(t *testing.T) {
	plan, domain, project := map[string]string{"from": "plan", idl.PolicyKey: "factor=3,limit=1Gi"},
		annotated(t, "domain"), annotated(t, "project")
	for _, c := range []struct {
		own      map[string]string
		settings settings
		want     map[string]string
	}{
		{
			own: map[string]string{"from": "request"}, settings: settings{launchPlan: plan},
			want: map[string]string{"from": "request", idl.PolicyKey: "limit=64Gi"},
		},
		{
			settings: settings{launchPlan: plan, domain: domain},
			want:     map[string]string{"from": "plan", idl.PolicyKey: "factor=3,limit=64Gi"},
		},
		{
			settings: settings{domain: domain, project: project},
			want:     map[string]string{"from": "domain", idl.PolicyKey: "limit=64Gi"},
		},
		{settings: settings{project: project}, want: map[string]string{"from": "project", idl.PolicyKey: "limit=64Gi"}},
		{settings: settings{}, want: map[string]string{idl.PolicyKey: "limit=64Gi"}},
	} {
		request := executionRequest("e", c.own)
		_, err := admin.SetOverride(t.Context(), c.settings.client(t), request, policy(t, "limit=64Gi"))
		require.NoError(t, err)
		assert.Equal(t, c.want, request.GetSpec().GetAnnotations().GetValues())
	}
}

func TestAnOverrideReportsItsCeiling(t *testing.T) {
	override := func(s settings) admin.Override {
		result, err := admin.SetOverride(t.Context(), s.client(t), executionRequest("e", nil), policy(t, "limit=64Gi"))
		require.NoError(t, err)
		return result
	}
	assert.Equal(t, admin.Override{Policy: "limit=64Gi", Ceiling: "64Gi", CeilingSource: "policy"}, override(settings{}))
	capped := override(settings{resources: platformLimit(t, "8Gi")})
	assert.Equal(t, "8Gi platform", capped.Ceiling+" "+capped.CeilingSource)
	assert.Contains(t, capped.Warnings[0], "below limit=64Gi")
}

func TestAnOverrideThatFailsChangesNothing(t *testing.T) {
	request := executionRequest("e", nil)
	_, err := admin.SetOverride(t.Context(), settings{err: status.Error(codes.PermissionDenied, "no")}.client(t), request,
		policy(t, "limit=64Gi"))
	require.ErrorContains(t, err, "reading the attributes of project p")
	_, err = admin.SetOverride(t.Context(), settings{}.client(t), request, &idl.Policy{Factor: proto.Float32(1)})
	require.ErrorContains(t, err, "above 1")
	assert.True(t, proto.Equal(executionRequest("e", nil), request))
}
