package admin_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/flyteorg/flyte/flyteidl/clients/go/coreutils"
	idladmin "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/flyte-oom/flyte-oom/admin"
	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/testaid/fakeadmin"
)

var old = &core.WorkflowExecutionIdentifier{Project: "p", Domain: "d", Name: "old"}

func TestRecover(t *testing.T) {
	server, client := serve(t)
	request := executionRequest("old", map[string]string{
		"team": "genomics", idl.PolicyKey: "factor=3,limit=4Gi", idl.KilledAtKey: `{"later":{"n9":{"":"1Gi"}}}`,
	})
	request.Inputs = coreutils.MustMakeLiteral(map[string]any{"given": 1, "fixed": 2}).GetMap()
	server.FixedInputs = coreutils.MustMakeLiteral(map[string]any{"fixed": 2}).GetMap()
	_, err := client.CreateExecution(t.Context(), request)
	require.NoError(t, err)

	killed, worked := fakeadmin.Killed, fakeadmin.Worked
	worker := idl.Report{
		Mode:   "enforce",
		Action: "stop", Containers: []idl.ContainerReport{
			{Group: "master", Limit: "1Gi"}, {Group: "worker", Limit: "8Gi", Evidence: "oom-killed"},
		},
	}
	server.Seed("child", core.WorkflowExecution_FAILED,
		fakeadmin.Node{ID: "n0", Task: "inner", Attempts: []idl.Report{killed("1Gi")}})
	server.Seed("old", core.WorkflowExecution_FAILED,
		fakeadmin.Node{ID: "n0", Task: "done", Attempts: []idl.Report{killed("1Gi"), worked("3Gi")}},
		fakeadmin.Node{ID: "n1", Task: "stuck", Attempts: []idl.Report{killed("1Gi"), killed("3Gi"), killed("4Gi")}},
		fakeadmin.Node{ID: "n2", Task: "mapped", Elements: [][]idl.Report{{worked("1Gi")}, {killed("1Gi"), worked("3Gi")}}},
		fakeadmin.Node{ID: "n3", Task: "train", Attempts: []idl.Report{worker}},
		fakeadmin.Node{ID: "n4", ChildExecution: "child"},
	)

	recovery, err := admin.Recover(t.Context(), client, old, policy(t, "limit=8Gi"), "")
	require.NoError(t, err)
	assert.Regexp(t, `^[a-z][a-z0-9]{19}$`, recovery.Execution)
	created := server.Request(recovery.Execution)
	assert.Equal(t, map[string]string{
		"team":          "genomics",
		idl.PolicyKey:   "factor=3,limit=8Gi",
		idl.KilledAtKey: `{"inner":{"n0":{"":"1Gi"}},"later":{"n9":{"":"1Gi"}},"mapped":{"[1]":{"":"1Gi"}},"stuck":{"n1":{"":"4Gi"}},"train":{"n3":{"worker/":"8Gi"}}}`,
	}, created.GetSpec().GetAnnotations().GetValues())
	assert.Equal(t, idladmin.ExecutionMetadata_RECOVERED, created.GetSpec().GetMetadata().GetMode())
	assert.Equal(t, "old", created.GetSpec().GetMetadata().GetReferenceExecution().GetName())
	assert.Contains(t, created.GetInputs().GetLiterals(), "given")
	assert.NotContains(t, created.GetInputs().GetLiterals(), "fixed")
	require.Len(t, recovery.Warnings, 2)
	assert.Contains(t, recovery.Warnings[0], "train was killed at 8Gi, and the ceiling of 8Gi leaves no room")
	assert.Contains(t, recovery.Warnings[1], "child execution child")

	server.Seed("old", core.WorkflowExecution_FAILED,
		fakeadmin.Node{ID: "n5", Task: "plain", Stock: []fakeadmin.StockAttempt{{Code: "OOMKilled"}}})
	recovery, err = admin.PlanRecovery(t.Context(), client, old, nil, "")
	require.NoError(t, err)
	assert.Contains(t, recovery.Warnings[0], "flyte-oom did not handle plain in old")
}

func TestRecoverKeepsItsAnnotationWithinBounds(t *testing.T) {
	server, client := serve(t)
	_, err := client.CreateExecution(t.Context(), executionRequest("old", nil))
	require.NoError(t, err)
	server.Seed("old", core.WorkflowExecution_FAILED,
		fakeadmin.Node{ID: "n0", Task: "mapped", Elements: slices.Repeat([][]idl.Report{{fakeadmin.Killed("1Gi")}}, 5000)})

	recovery, err := admin.Recover(t.Context(), client, old, policy(t, "limit=8Gi"), "new")
	require.NoError(t, err)
	killedAt, err := idl.ParseKilledAt(server.Request("new").GetSpec().GetAnnotations().GetValues()[idl.KilledAtKey])
	require.NoError(t, err)
	assert.Greater(t, len(killedAt["mapped"]), 3000)
	assert.Contains(t, recovery.Warnings[0], "too many tasks died")
}

func TestRecoverNeedsAnExecutionThatFailed(t *testing.T) {
	server, client := serve(t)
	recoverOld := func() error {
		_, err := admin.Recover(t.Context(), client, old, policy(t, "limit=8Gi"), "new")
		return err
	}
	require.ErrorContains(t, recoverOld(), "reading execution old in p/d")
	server.Seed("old", core.WorkflowExecution_RUNNING)
	require.ErrorContains(t, recoverOld(), "is RUNNING; wait for it to end")
	server.Seed("old", core.WorkflowExecution_SUCCEEDED)
	require.ErrorContains(t, recoverOld(), "nothing to recover")
	assert.Nil(t, server.Request("new"))
}

func TestRecoverNeverRunsWithoutItsInputs(t *testing.T) {
	server, client := serve(t)
	server.LaunchPlans = map[string]*idladmin.LaunchPlan{
		"plan": message(t, &idladmin.LaunchPlan{}, `closure {expected_inputs {parameters {key: "given"}}}`),
	}
	_, err := client.CreateExecution(t.Context(), executionRequest("old", nil))
	require.NoError(t, err)
	server.Seed("old", core.WorkflowExecution_FAILED)
	stored, err := proto.Marshal(coreutils.MustMakeLiteral(map[string]any{"given": 1}).GetMap())
	require.NoError(t, err)
	bucket := httptest.NewServer(http.FileServerFS(fstest.MapFS{"inputs": {Data: stored}, "empty": {}}))
	t.Cleanup(bucket.Close)
	recoverFrom := func(url string) error {
		server.Data = message(t, &idladmin.WorkflowExecutionGetDataResponse{}, fmt.Sprintf("inputs {url: %q}", url))
		_, err := admin.Recover(t.Context(), client, old, nil, "new")
		return err
	}

	require.ErrorContains(t, recoverFrom(""), "no signed URL")
	require.ErrorContains(t, recoverFrom(bucket.URL+"/missing"), "404")
	require.ErrorContains(t, recoverFrom(bucket.URL+"/empty"), "the file is empty")
	require.Nil(t, server.Request("new"))
	require.NoError(t, recoverFrom(bucket.URL+"/inputs"))
	assert.Contains(t, server.Request("new").GetInputs().GetLiterals(), "given")
	assert.NotContains(t, server.Request("new").GetSpec().GetAnnotations().GetValues(), idl.PolicyKey)
}

func TestRecoverWarnsOfWhatElseItsPolicyChanges(t *testing.T) {
	server, client := serve(t)
	server.LaunchPlans = map[string]*idladmin.LaunchPlan{
		"child": message(t, &idladmin.LaunchPlan{}, `spec {annotations {values {key: "team"}}}`),
	}
	server.Register("plan", message(t, &core.CompiledWorkflowClosure{}, `
		primary {template {
			nodes {task_node {reference_id {name: "large"}}}
			nodes {task_node {reference_id {name: "small"}}}
			nodes {workflow_node {launchplan_ref {name: "child"}}}
		}}
		tasks {template {id {name: "large"} config {key: "flyte-oom/policy" value: "limit=8Gi"}}}
		tasks {template {id {name: "small"} config {key: "flyte-oom/policy" value: "limit=300Mi"} metadata {is_eager: true}}}`))
	_, err := client.CreateExecution(t.Context(), executionRequest("old", nil))
	require.NoError(t, err)
	server.Seed("old", core.WorkflowExecution_FAILED)

	recovery, err := admin.Recover(t.Context(), client, old, policy(t, "limit=400Mi"), "new")
	require.NoError(t, err)
	require.Len(t, recovery.Warnings, 3)
	assert.Contains(t, recovery.Warnings[0], "the eager task small")
	assert.Contains(t, recovery.Warnings[1], "the launch plan child loses its own (team)")
	assert.Regexp(t, `lowers the limit of large \(from 8Gi\)$`, recovery.Warnings[2])
}

func TestRecoverNamesTheTasksThatWouldRunTwice(t *testing.T) {
	mapped := "mail.map_send_" + strings.Repeat("0f", 16) + "-arraynode"
	for text, want := range map[string]string{
		"retries=2": ": mail.send;", "retries=2,enabled=true": ": charge, mail.send;", "limit=8Gi": "",
	} {
		server, client := serve(t)
		closure := &core.CompiledWorkflowClosure{Primary: &core.CompiledWorkflow{Template: &core.WorkflowTemplate{}}}
		for name, rest := range map[string]string{
			mapped: "", "done": "", "retried": "metadata {retries {retries: 1}}",
			"charge": `config {key: "flyte-oom/policy" value: "enabled=false"}`,
		} {
			closure.Tasks = append(closure.Tasks,
				message(t, &core.CompiledTask{}, fmt.Sprintf("template {id {name: %q} %s}", name, rest)))
			closure.Primary.Template.Nodes = append(closure.Primary.Template.Nodes,
				message(t, &core.Node{}, fmt.Sprintf("task_node {reference_id {name: %q}}", name)))
		}
		server.Register("plan", closure)
		_, err := client.CreateExecution(t.Context(), executionRequest("old", nil))
		require.NoError(t, err)
		server.Seed("old", core.WorkflowExecution_FAILED,
			fakeadmin.Node{ID: "n0", Task: "done", Attempts: []idl.Report{fakeadmin.Worked("1Gi")}})

		recovery, err := admin.Recover(t.Context(), client, old, policy(t, text), "new")
		require.NoError(t, err)
		assert.Equal(t, want, regexp.MustCompile(`: [^:]*;`).FindString(strings.Join(recovery.Warnings, "")), text)
	}
}
