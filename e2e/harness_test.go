package e2e_test

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/event"
	"github.com/flyteorg/flyte/flytepropeller/pkg/apis/flyteworkflow/v1alpha1"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/flow"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/engine"
)

// patience bounds each wait. It is generous because it only matters when a test fails.
const patience = 3 * time.Minute

// bothPlugins keeps stock's plugins beside ours, which takes the tasks unless a run overrides that.
const bothPlugins = `
tasks:
  task-plugins:
    enabled-plugins: [oom-pod, container, sidecar]
    default-for-task-types: {container: oom-pod, python-task: oom-pod, raw-container: oom-pod, sidecar: oom-pod}
`

// disabled keeps our plugins from taking over, so that they do not even load.
const disabled = "plugins: {oom: {mode: disabled}}"

const stockOnly = "tasks: {task-plugins: {enabled-plugins: [container, sidecar]}}\n" + disabled

// ourPanic leaves out Flyte's own, which it recovers from: the first elements of a map race to
// register a metric.
var ourPanic = regexp.MustCompile(`.*panic.*github\.com/flyte-oom/.*`)

type site struct{ *cluster.Site }

// idleSite has no propeller yet.
func idleSite(t testing.TB, env ...string) site {
	t.Helper()
	s, err := local.NewSite(t.Context(), env...)
	require.NoError(t, err)
	t.Cleanup(func() {
		s.Stop()
		if s.Propeller != nil {
			require.Empty(t, ourPanic.FindString(s.Propeller.Log()))
			if t.Failed() {
				t.Log("propeller's log ends with:\n" + s.Propeller.LogTail())
			}
		}
	})
	return site{s}
}

func newSite(t testing.TB, configs ...string) site {
	t.Helper()
	s := idleSite(t)
	s.restart(t, configs...)
	return s
}

// restart is kill -9 and a new propeller.
func (s site) restart(t testing.TB, configs ...string) {
	t.Helper()
	require.NoError(t, s.StartPropeller(patient(t), configs...))
}

func patient(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func (s site) await(t testing.TB, what string, done func() bool) {
	t.Helper()
	require.NoError(t, s.Await(patient(t), done), "waiting for %s", what)
}

func (s site) metrics(t testing.TB) string {
	page, err := s.Metrics(t.Context())
	require.NoError(t, err)
	return page
}

// shapes are the two ways in which Flyte keeps a task's state.
var shapes = map[string]func(flow.Task) flow.Workflow{
	"node":    flow.Task.Workflow,
	"element": func(task flow.Task) flow.Workflow { return flow.Sequence(flow.Map(task, 1)) },
}

// writeOutput stands in for a task that writes a file beside its outputs.
func (s site) writeOutput(pod *v1.Pod, name string, message proto.Message) {
	dir := s.Path(argument(pod, outputPrefix))
	content, err := proto.Marshal(message)
	if err = cmp.Or(err, os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, name), content, 0o600)); err != nil {
		panic(err) // Scripts do not run in the test's goroutine.
	}
}

// The positions in flow.Task's default command.
const (
	outputPrefix = 1 + iota
	checkpoint
	previousCheckpoint
)

func argument(pod *v1.Pod, position int) string { return pod.Spec.Containers[0].Command[position] }

// raises is a Script in which the task leaves an error file and exits 0, as flytekit does.
func (s site) raises(exception string, kind core.ContainerError_Kind) kubelet.Script {
	return func(pod *v1.Pod) *v1.PodStatus {
		s.writeOutput(pod, "error.pb", &core.ErrorDocument{Error: &core.ContainerError{
			Code: "USER:RuntimeError", Kind: kind, Origin: core.ExecutionError_USER, Worker: pod.Name,
			Message: fmt.Sprintf("Trace:\n\n    Traceback (most recent call last):\n      File \"t.py\", line 1, in t\n    "+
				"%[1]s\n\nMessage:\n\n    %[1]s", exception),
		}})
		return kubelet.Succeeded(pod)
	}
}

// inTurn gives each new pod the next script, and repeats the last one.
func inTurn(scripts ...kubelet.Script) kubelet.Script {
	var turn atomic.Int32
	return func(pod *v1.Pod) *v1.PodStatus { return scripts[min(int(turn.Add(1)), len(scripts))-1](pod) }
}

type execution struct {
	site
	t    testing.TB
	name string
}

var executions atomic.Int32

func (s site) launch(t testing.TB, run cluster.Run) execution {
	t.Helper()
	for run.Name == "" {
		// One name in ten keeps its declared CPU, which would make a test depend on those before it.
		if name := fmt.Sprintf("run%d", executions.Add(1)); !engine.KeepsCPU(name + "-n0-0") {
			run.Name = name
		}
	}
	require.NoError(t, s.Launch(t.Context(), run))
	return execution{s, t, run.Name}
}

func (e execution) end() *event.WorkflowExecutionEvent {
	e.t.Helper()
	end, err := e.Wait(patient(e.t), e.name)
	require.NoError(e.t, err, "waiting for %s, whose pods had %v", e.name, e.sizes())
	return end
}

func (e execution) succeeds() execution {
	e.t.Helper()
	end := e.end()
	require.Equal(e.t, core.WorkflowExecution_SUCCEEDED, end.GetPhase(), "%v", end.GetError())
	return e
}

func (e execution) fails() *core.ExecutionError {
	e.t.Helper()
	end := e.end()
	require.Equal(e.t, core.WorkflowExecution_FAILED, end.GetPhase())
	return end.GetError()
}

func (e execution) pods() []kubelet.Sighting { return e.Node.Pods(e.name) }

// pod waits for the pod with the given position in order of creation.
func (e execution) pod(position int) *v1.Pod {
	e.t.Helper()
	e.await(e.t, fmt.Sprintf("pod %d", position), func() bool {
		return len(e.pods()) > position || e.Admin.End(e.name) != nil
	})
	require.Greater(e.t, len(e.pods()), position, "the execution ended: %v", e.Admin.End(e.name))
	return e.pods()[position].Pod
}

func (e execution) report(pod *v1.Pod, script kubelet.Script) {
	e.t.Helper()
	require.NoError(e.t, e.Node.SetStatus(e.t.Context(), pod, script(pod)))
}

func limit(container v1.Container) string { return container.Resources.Limits.Memory().String() }

func env(container v1.Container, name string) string {
	if i := slices.IndexFunc(container.Env, func(v v1.EnvVar) bool { return v.Name == name }); i >= 0 {
		return container.Env[i].Value
	}
	return ""
}

// sizes is the first container's limit in each pod.
func (e execution) sizes() []string {
	var sizes []string
	for _, pod := range e.pods() {
		sizes = append(sizes, limit(pod.Spec.Containers[0]))
	}
	return sizes
}

// sizesByNode is keyed by the pod's name without its execution and attempt, such as "n0-0-n1".
func (e execution) sizesByNode() map[string][]string {
	sizes := map[string][]string{}
	for _, pod := range e.pods() {
		node := nodeOf(pod.Pod)
		sizes[node] = append(sizes[node], limit(pod.Spec.Containers[0]))
	}
	return sizes
}

func nodeOf(pod *v1.Pod) string {
	return pod.Name[strings.Index(pod.Name, "-")+1 : strings.LastIndex(pod.Name, "-")]
}

// events returns the task events in a phase.
func (e execution) events(phase core.TaskExecution_Phase) []*event.TaskExecutionEvent {
	return slices.DeleteFunc(slices.Clone(e.Admin.TaskEvents(e.name)), func(ev *event.TaskExecutionEvent) bool {
		return ev.GetPhase() != phase
	})
}

func reportIn(ev interface{ GetCustomInfo() *structpb.Struct }) idl.Report {
	report, _ := idl.ReportFrom(ev.GetCustomInfo())
	return report
}

// reasons joins every reason that the execution's tasks gave.
func (e execution) reasons() string {
	var reasons []string
	for _, ev := range e.Admin.TaskEvents(e.name) {
		for _, reason := range ev.GetReasons() {
			reasons = append(reasons, reason.GetReason())
		}
	}
	return strings.Join(reasons, "\n")
}

func (e execution) workflow() *v1alpha1.FlyteWorkflow {
	e.t.Helper()
	workflow, err := e.Flyte.FlyteworkflowV1alpha1().FlyteWorkflows(e.Namespace).Get(e.t.Context(), e.name,
		metav1.GetOptions{})
	require.NoError(e.t, err)
	return workflow
}

// record is the text in the status of node n0.
func (e execution) record() string {
	if status := e.workflow().Status.NodeStatus["n0"]; status != nil && status.BranchStatus != nil {
		return *status.BranchStatus.FinalizedNodeID
	}
	return ""
}

func policy(text string) map[string]string { return map[string]string{idl.PolicyKey: text} }
