package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	idladmin "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/testaid/fakeadmin"
)

// serve starts an admin with the execution "run". It returns the text of a flytectl config file.
func serve(t *testing.T, options ...grpc.ServerOption) (*fakeadmin.Server, string) {
	server, err := fakeadmin.Start(options...)
	require.NoError(t, err)
	t.Cleanup(server.Stop)
	_, err = server.CreateExecution(t.Context(),
		&idladmin.ExecutionCreateRequest{Name: "run", Spec: &idladmin.ExecutionSpec{LaunchPlan: &core.Identifier{}}})
	require.NoError(t, err)

	killed, worked := fakeadmin.Killed, fakeadmin.Worked
	job := func(workers, evidence, action string) idl.Report {
		return idl.Report{Origin: "declared", InstanceClass: "INTERRUPTIBLE", Action: action, Seconds: 1800,
			Containers: []idl.ContainerReport{
				{Group: "master", Replicas: 1, Limit: "1Gi"}, {Group: "worker", Replicas: 3, Limit: workers, Evidence: evidence},
			}}
	}
	server.Seed("child", core.WorkflowExecution_SUCCEEDED,
		fakeadmin.Node{ID: "n0", Task: "align", Attempts: []idl.Report{worked("8Gi")}})
	server.Seed("run", core.WorkflowExecution_FAILED,
		fakeadmin.Node{ID: "n0", Task: "align", Attempts: []idl.Report{killed("1Gi"), killed("2Gi"), worked("4Gi")}},
		fakeadmin.Node{ID: "n1"},
		fakeadmin.Node{
			ID: "n1-0-n0", Parent: "n1", Task: "sort\x1b[2J", Elements: [][]idl.Report{{worked("1Gi")}, {killed("1Gi")}},
		},
		fakeadmin.Node{ID: "n2", ChildExecution: "child"},
		fakeadmin.Node{ID: "n3", Task: "train", Attempts: []idl.Report{job("1Gi", "oom-killed", "grow"), job("2Gi", "", "")}},
	)
	return server, fmt.Sprintf("admin:\n  endpoint: dns:///%s\n  insecure: true\nconsole:\n  endpoint: http://localhost\n",
		server.Address())
}

func TestAttempts(t *testing.T) {
	var withoutDeadline atomic.Int32
	_, config := serve(t, grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo,
		next grpc.UnaryHandler) (any, error) {
		if _, found := ctx.Deadline(); !found {
			withoutDeadline.Add(1)
		}
		return next(ctx, request)
	}))
	const want = `NODE        TASK      ATTEMPT  MEMORY                      OUTCOME        DURATION  INSTANCE
n0          align     1        1Gi                         OOM            1h0m0s    default
n0          align     2        2Gi                         OOM            1h0m0s    default
n0          align     3        4Gi                         SUCCEEDED      1h0m0s    default
n1-0-n0[0]  sort [2J  1        1Gi                         SUCCEEDED      1h0m0s    default
n1-0-n0[1]  sort [2J  1        1Gi                         OOM            1h0m0s    default
child/n0    align     1        8Gi                         SUCCEEDED      1h0m0s    default
n3          train     1        master 1x1Gi, worker 3x1Gi  OOM in worker  30m0s     interruptible
n3          train     2        master 1x1Gi, worker 3x2Gi  SUCCEEDED      30m0s     interruptible

Sizes to declare:
  sort [2J: requests=Resources(mem="2Gi"), limits=Resources(mem="2Gi")  # a guess: twice the 1Gi at which a run was killed
  train worker: requests=Resources(mem="2Gi"), limits=Resources(mem="2Gi")  # a run was killed at 1Gi

Lost to kills: 6.000 GiB-hours
`
	for _, form := range asPeopleSaveIt(t, config) {
		assert.Equal(t, result{stdout: want}, cli(t, "", "attempts", "run", "-p", "p", "-d", "d", "--config", file(t, form)))
	}
	assert.Zero(t, withoutDeadline.Load())

	var history struct {
		Tasks        []struct{ Node string }
		GiBHoursLost float64
	}
	cli(t, "", "attempts", "run", "-p", "p", "-d", "d", "--config", file(t, config), "-o", "json").decode(t, &history)
	assert.Len(t, history.Tasks, 5)
	assert.InDelta(t, 6, history.GiBHoursLost, 1e-9)
}

func TestRecover(t *testing.T) {
	server, _ := serve(t)
	answer := cli(t, "", "recover", "run", "-p", "p", "-d", "d", "--endpoint", server.Address(), "--insecure", "--policy",
		"limit=64Gi", "--name", "again")
	assert.Contains(t, answer.stdout,
		"Started execution again with the policy limit=64Gi.\n  sort [2J ([1]) starts above 1Gi\n", answer.stderr)
	assert.Equal(t, "limit=64Gi", server.Request("again").GetSpec().GetAnnotations().GetValues()[idl.PolicyKey])
}

func TestRecoverSaysIfNothingRanOut(t *testing.T) {
	server, config := serve(t)
	recovery := []string{"recover", "run", "-p", "p", "-d", "d", "-c", file(t, config), "--dry-run"}
	const nothing = "No task starts above a size that was killed."
	assert.NotContains(t, cli(t, "", recovery...).stdout, nothing)

	_, err := server.CreateExecution(t.Context(),
		&idladmin.ExecutionCreateRequest{Name: "crashed", Spec: &idladmin.ExecutionSpec{LaunchPlan: &core.Identifier{}}})
	require.NoError(t, err)
	server.Seed("crashed", core.WorkflowExecution_FAILED,
		fakeadmin.Node{ID: "n0", Task: "align", Stock: []fakeadmin.StockAttempt{{Code: "USER:ValueError"}}})
	recovery[1] = "crashed"
	assert.Contains(t, cli(t, "", recovery...).stdout, nothing)
}

func TestAConsoleURLNamesTheExecution(t *testing.T) {
	_, text := serve(t)
	config := file(t, text)
	want := cli(t, "", "attempts", "run", "-p", "p", "-d", "d", "-c", config)
	for _, url := range []string{"https://flyte.example.com/console/projects/p/domains/d/executions/run?duration=all#x",
		"flyte.example.com/console/projects/p/domains/d/executions/run/nodeId/n0/nodes"} {
		assert.Equal(t, want, cli(t, "", "attempts", url, "-c", config))
		cli(t, "", "recover", url, "-p", "other", "-c", config).isRefusal(t, "the URL is of p/d")
	}
	cli(t, "", "attempts", "https://flyte.example.com/console/projects/p", "-c", config).isRefusal(t, "no execution's URL")
}

func TestRecoverShowsItsPlanAndRefusesARunWithNoRoom(t *testing.T) {
	server, config := serve(t)
	recovery := func(args ...string) result {
		return cli(t, "", append([]string{"recover", "run", "-p", "p", "-d", "d", "-c", file(t, config), "--name", "again"},
			args...)...)
	}
	assert.Contains(t, recovery("--dry-run", "--policy", "limit=8Gi").stdout,
		"Would start an execution with the policy limit=8Gi.\n  sort [2J ([1]) starts above 1Gi")
	refused := recovery("--policy", "limit=1Gi")
	assert.Equal(t, exitBadInput, refused.code)
	assert.Contains(t, refused.stderr, "give --force")

	stopped := fakeadmin.Killed("1Gi")
	stopped.Ceiling, stopped.Reason = "1Gi", "OOMKilled at 1Gi; the platform's memory limit of 1Gi leaves no room to grow"
	server.Seed("run", core.WorkflowExecution_FAILED,
		fakeadmin.Node{ID: "n9", Task: "capped", Attempts: []idl.Report{stopped}})
	assert.Contains(t, recovery("--policy", "limit=64Gi").stderr, "capped would be killed",
		"no policy lifts the platform's limit")
	require.Nil(t, server.Request("again"))
	assert.Contains(t, recovery("--force").stdout, "Started execution again")
	assert.NotNil(t, server.Request("again"))
}

func TestAttemptsGivesEachReasonOnce(t *testing.T) {
	server, config := serve(t)
	observed := fakeadmin.Killed("1Gi")
	observed.Reason = "Observe mode, so nothing changes. If enforced: OOMKilled at 1Gi; retrying with 2Gi"
	server.Seed("watched", core.WorkflowExecution_FAILED,
		fakeadmin.Node{ID: "n0", Task: "t", Elements: [][]idl.Report{{observed}, {observed}}})
	assert.Contains(t, cli(t, "", "attempts", "watched", "-p", "p", "-d", "d", "-c", file(t, config)).stdout,
		"Failures:\n  n0[0] attempt 1 and 1 more: "+observed.Reason+"\n")
}

func TestRemoteFailures(t *testing.T) {
	server, config := serve(t)
	server.Projects, server.Domains = []string{"p"}, []string{"d"}
	missing := cli(t, "", "attempts", "nothing", "-p", "p", "-d", "d", "-c", file(t, config))
	assert.Equal(t, exitFailed, missing.code)
	assert.Contains(t, missing.stderr, "reading execution nothing in p/d")

	_, hanging := serve(t, grpc.UnaryInterceptor(func(ctx context.Context, _ any, _ *grpc.UnaryServerInfo,
		_ grpc.UnaryHandler) (any, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}))
	late := cli(t, "", "attempts", "run", "-p", "p", "-d", "d", "-c", file(t, hanging), "--timeout", "100ms")
	assert.Equal(t, exitFailed, late.code)
	assert.Contains(t, late.stderr, "DeadlineExceeded")

	cli(t, "", "attempts", "run").isRefusal(t, "with -p and -d")
	cli(t, "", "attempts", "run", "-p", "p", "-d", "d").isRefusal(t, "found no admin.endpoint")
	cli(t, "", "attempts", "run", "-p", "p", "-d", "d", "-c", file(t, "admin: [")).isRefusal(t, "file.yaml")
	cli(t, "", "recover", "run", "-p", "p", "-d", "d", "-c", file(t, config), "--policy", "limit=16GB").isRefusal(t,
		"did you mean 16Gi")
}

func TestAttemptsShowsPeaksCachedResultsAndEagerChildren(t *testing.T) {
	server, config := serve(t)
	attempts := func(name string) string {
		return cli(t, "", "attempts", name, "-p", "p", "-d", "d", "-c", file(t, config)).stdout
	}
	small := fakeadmin.Worked("3Gi")
	small.Peak = "83Mi"
	_, err := server.CreateExecution(t.Context(), &idladmin.ExecutionCreateRequest{
		Name: "launched", Spec: &idladmin.ExecutionSpec{
			Labels: &idladmin.Labels{Values: map[string]string{"eager-exec": "eager"}},
		},
	})
	require.NoError(t, err)
	server.Seed("launched", core.WorkflowExecution_SUCCEEDED,
		fakeadmin.Node{ID: "n0", Task: "small", Attempts: []idl.Report{small}})
	server.Seed("eager", core.WorkflowExecution_SUCCEEDED,
		fakeadmin.Node{ID: "n0", Task: "driver", Eager: true, Attempts: []idl.Report{fakeadmin.Worked("1Gi")}})
	assert.Regexp(t, `(?s)launched/n0 +small +3Gi .*83Mi.*small: requests=Resources\(mem="128Mi"\)`, attempts("eager"))

	server.Seed("hit", core.WorkflowExecution_SUCCEEDED, fakeadmin.Node{ID: "n0", Cached: true})
	assert.Contains(t, attempts("hit"), "cache")
}

func TestRecoverStartsNothingForATaskThatIsSwitchedOff(t *testing.T) {
	server, config := serve(t)
	died := ran("charge", "off", "OOMKilled", 1)
	server.Register("flow", &core.CompiledWorkflowClosure{
		Primary: &core.CompiledWorkflow{Template: &core.WorkflowTemplate{Nodes: []*core.Node{{
			Id: "off", Target: &core.Node_TaskNode{TaskNode: &core.TaskNode{
				Reference: &core.TaskNode_ReferenceId{ReferenceId: &core.Identifier{Name: "charge"}},
			}},
		}}}},
		Tasks: []*core.CompiledTask{{Template: &core.TaskTemplate{
			Id: &core.Identifier{Name: "charge"}, Config: map[string]string{idl.PolicyKey: "enabled=false"},
		}}},
	})
	server.Seed("billing", core.WorkflowExecution_FAILED, died)
	server.Place("billing", fakeadmin.Launched{Project: "p", Domain: "d", Workflow: "flow"})
	args := []string{"recover", "billing", "-p", "p", "-d", "d", "-c", file(t, config), "--name", "again"}

	refused := cli(t, "", args...)
	refused.isRefusal(t, "charge would run again with no more memory")
	assert.Contains(t, refused.stdout+refused.stderr, "its policy is switched off")
	require.Nil(t, server.Request("again"))
	assert.Contains(t, cli(t, "", append(args, "--force")...).stdout, "Started execution again")
}

func TestARecoveryThatExistsAlreadyIsASuccess(t *testing.T) {
	server, config := serve(t)
	server.Launch = func(*idladmin.ExecutionCreateRequest) error { return status.Error(codes.AlreadyExists, "it exists") }
	answer := cli(t, "", "recover", "run", "-p", "p", "-d", "d", "-c", file(t, config), "--name", "again")
	assert.Zero(t, answer.code, answer.stderr)
	assert.Contains(t, answer.stdout, "Started execution again")
}

func TestAMistypedProjectIsNamed(t *testing.T) {
	server, config := serve(t)
	server.Projects, server.Domains = []string{"genomics"}, []string{"d"}
	for _, command := range []string{"attempts", "recover"} {
		cli(t, "", command, "nothing", "-p", "genomcs", "-d", "d", "-c", file(t, config)).isRefusal(t, `no project "genomcs"`)
	}
}

func TestAttemptsSumsUpTheUneventfulElements(t *testing.T) {
	server, config := serve(t)
	worked := fakeadmin.Worked("2Gi")
	worked.Containers[0].Request = "1Gi"
	server.Seed("wide", core.WorkflowExecution_SUCCEEDED, fakeadmin.Node{
		ID: "n0", Task: "t", Elements: [][]idl.Report{{worked}, {fakeadmin.Killed("1Gi"), worked}, {worked}, {worked}},
	})
	assert.Regexp(t,
		`^NODE +TASK +ATTEMPT +MEMORY +OUTCOME +DURATION\nn0\[3 elements\] +t +1 +1Gi/2Gi +SUCCEEDED +1h0m0s\nn0\[1\] `,
		cli(t, "", "attempts", "wide", "-p", "p", "-d", "d", "-c", file(t, config)).stdout)
}
