package propeller

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	idlcore "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/io"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/ioutils"
	"github.com/flyteorg/flyte/flytepropeller/pkg/apis/flyteworkflow/v1alpha1"
	"github.com/flyteorg/flyte/flytepropeller/pkg/controller/nodes/handler"
	"github.com/flyteorg/flyte/flytepropeller/pkg/controller/nodes/task/backoff"
	manager "github.com/flyteorg/flyte/flytepropeller/pkg/controller/nodes/task/k8s"
	"github.com/flyteorg/flyte/flytestdlib/contextutils"
	"github.com/flyteorg/flyte/flytestdlib/logger"
	"github.com/flyteorg/flyte/flytestdlib/promutils"
	"github.com/flyteorg/flyte/flytestdlib/promutils/labeled"
	"github.com/flyteorg/flyte/flytestdlib/storage"
	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/testaid/storetest"
)

func TestMain(m *testing.M) {
	labeled.SetMetricKeys(contextutils.ProjectKey, contextutils.DomainKey, contextutils.WorkflowIDKey,
		contextutils.TaskIDKey)
	// This is propeller's default. Chatter from stock would flatter the benchmark.
	if err := logger.SetConfig(&logger.Config{Level: logger.WarnLevel}); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// rig is a plugin around Flyte's real plugin manager, with a fake cluster and store.
type rig struct {
	testing.TB
	ctx       context.Context
	plugin    core.Plugin
	kube      *fakeKube
	files     *storetest.Store
	dataStore *storage.DataStore
	tasks     int
	scope     string
	// before has the counters of earlier rigs, since their names are fixed.
	before []*dto.MetricFamily
}

var rigs int

func newRig(t testing.TB, load func(core.SetupContext) (core.Plugin, error)) *rig {
	r := &rig{TB: t, kube: &fakeKube{pods: map[string]*v1.Pod{}}, files: storetest.New()}
	r.dataStore = storage.NewCompositeDataStore(storage.NewURLPathConstructor(),
		storage.NewDefaultProtobufStore(r.files, promutils.NewTestScope()))
	// Propeller has put these in the context by the time that it calls a plugin.
	r.ctx = t.Context()
	for _, key := range []contextutils.Key{
		contextutils.RoutineLabelKey, contextutils.NamespaceKey, contextutils.ExecIDKey, contextutils.WorkflowIDKey,
		contextutils.ProjectKey,
		contextutils.DomainKey, contextutils.ResourceVersionKey, contextutils.NodeIDKey, contextutils.TaskTypeKey,
	} {
		r.ctx = context.WithValue(r.ctx, key, "value")
	}
	rigs++
	r.scope = fmt.Sprint("rig", rigs)
	var err error
	r.before, err = prometheus.DefaultGatherer.Gather()
	require.NoError(t, err)
	r.plugin, err = load(fakeSetup{kube: r.kube, scope: promutils.NewScope(r.scope)})
	require.NoError(t, err)
	return r
}

func rigFor(t testing.TB, entry core.PluginEntry) *rig {
	return newRig(t, func(setup core.SetupContext) (core.Plugin, error) { return entry.LoadPlugin(t.Context(), setup) })
}

func oomRig(t testing.TB) *rig { return rigFor(t, Wrap(podPlugin())) }

func stockRig(t testing.TB) *rig {
	return newRig(t, func(setup core.SetupContext) (core.Plugin, error) {
		return manager.NewPluginManagerWithBackOff(t.Context(), setup, podPlugin(), backoff.NewController(t.Context()),
			manager.NewResourceMonitorIndex(), nil)
	})
}

// task declares 100Mi and has 3 retries. Its command is that of a flytekit task.
func (r *rig) task(policy string, element bool) *fakeTask {
	r.tasks++
	memory := []*idlcore.Resources_ResourceEntry{
		{Name: idlcore.Resources_MEMORY, Value: "100Mi"}, {Name: idlcore.Resources_CPU, Value: "1"},
	}
	t := &fakeTask{
		store: r.dataStore,
		template: &idlcore.TaskTemplate{
			Id: &idlcore.Identifier{Project: "project", Domain: "domain", Name: "task", Version: "1"}, Type: "python-task",
			Metadata: &idlcore.TaskMetadata{
				Metadata: &idlcore.K8SObjectMetadata{Annotations: map[string]string{idl.PolicyKey: policy}},
			},
			Target: &idlcore.TaskTemplate_Container{Container: &idlcore.Container{
				Image: "example/task:1", Resources: &idlcore.Resources{Requests: memory, Limits: memory},
				Args: strings.Fields("pyflyte-execute --inputs {{.input}} --output-prefix {{.outputPrefix}} " +
					"--raw-output-data-prefix {{.rawOutputDataPrefix}} " +
					"--checkpoint-path {{.checkpointOutputPrefix}} --prev-checkpoint {{.prevCheckpointPrefix}} --resolver resolver " +
					"-- task-module app task-name task"),
			}},
		},
		spec:   &v1alpha1.NodeSpec{ID: "n0", Name: "task", RetryStrategy: &v1alpha1.RetryStrategy{MinAttempts: ptr.To(4)}},
		status: &v1alpha1.NodeStatus{},
	}
	t.reader.task, t.nodeState.task = t, t
	if !element {
		t.status.DataReferenceConstructor = r.dataStore
	}
	// Flyte's compiler copies a task's resources to its node.
	declared := v1.ResourceList{v1.ResourceMemory: resource.MustParse("100Mi"), v1.ResourceCPU: resource.MustParse("1")}
	t.spec.Resources = &v1.ResourceRequirements{Requests: declared, Limits: declared}
	r.startAttempt(t, fmt.Sprint("task", r.tasks), 0)
	return t
}

func (r *rig) startAttempt(t *fakeTask, base string, attempt uint32) {
	t.name, t.state = fmt.Sprintf("%s-%d", base, attempt), handler.TaskNodeState{}
	t.status.Attempts, t.status.OutputDir = attempt, outputDir(base, attempt)
	paths := ioutils.NewCheckpointRemoteFilePaths(r.Context(), r.dataStore, t.status.OutputDir,
		ioutils.NewRawOutputPaths(r.Context(), "mem://store/raw"), "")
	t.writer = ioutils.NewBufferedOutputWriter(r.Context(), paths)
}

func (r *rig) retry(t *fakeTask) {
	base, _, _ := strings.Cut(t.name, "-")
	r.startAttempt(t, base, t.status.Attempts+1)
}

// handle runs a round whose status write is then lost.
func (r *rig) handle(t *fakeTask) core.PhaseInfo {
	t.unread, t.newState = bytes.NewBuffer(t.state.PluginState), t.state.PluginState
	transition, err := r.plugin.Handle(r.ctx, t)
	if err != nil {
		require.NoError(r, err)
	}
	return transition.Info()
}

// round also stores the state, as propeller's task handler does.
func (r *rig) round(t *fakeTask) core.PhaseInfo {
	phase := r.handle(t)
	if phase.Phase() != t.state.PluginPhase || phase.Version() != t.state.PluginPhaseVersion {
		t.state = handler.TaskNodeState{
			PluginPhase: phase.Phase(), PluginPhaseVersion: phase.Version(), PluginState: t.newState, PluginStateVersion: 1,
		}
	}
	return phase
}

// patchedRound is a round, the patches that it has asked for, and the round that their answers wake. It returns what
// the task was told.
func (r *rig) patchedRound(t *fakeTask) []core.ReasonInfo {
	told := r.round(t).Info().AdditionalReasons
	require.Eventually(r, func() bool { return r.plugin.(*oomPlugin).patcher.Len() == 0 }, time.Minute, time.Millisecond)
	return append(told, r.round(t).Info().AdditionalReasons...)
}

func (r *rig) reader(t *fakeTask) io.OutputReader {
	return t.writer.(*ioutils.BufferedOutputWriter).GetReader()
}

func (r *rig) container(t *fakeTask) v1.Container { return r.kube.pods[t.name].Spec.Containers[0] }

func (r *rig) setPod(t *fakeTask, phase v1.PodPhase, state v1.ContainerState) {
	pod := r.kube.pods[t.name]
	pod.Status = v1.PodStatus{
		Phase: phase, ContainerStatuses: []v1.ContainerStatus{{Name: pod.Spec.Containers[0].Name, State: state}},
	}
}

var running = v1.ContainerState{Running: &v1.ContainerStateRunning{StartedAt: metav1.Now()}}

func exited(code int32, reason string) v1.ContainerState {
	return v1.ContainerState{
		Terminated: &v1.ContainerStateTerminated{
			ExitCode: code, Reason: reason, StartedAt: metav1.Now(), FinishedAt: metav1.Now(),
		},
	}
}

func reportIn(phase core.PhaseInfo) idl.Report {
	report, _ := idl.ReportFrom(phase.Info().CustomInfo)
	return report
}

// counted adds up the series of a counter that have a label with the given value.
func (r *rig) counted(name, value string) int {
	families, err := prometheus.DefaultGatherer.Gather()
	require.NoError(r, err)
	return sumOf(families, name, value) - sumOf(r.before, name, value)
}

func sumOf(families []*dto.MetricFamily, name, value string) (total int) {
	for _, family := range families {
		for _, series := range family.GetMetric() {
			for _, label := range series.GetLabel() {
				if family.GetName() == "flyte_oom_"+name && label.GetValue() == value {
					total += int(series.GetCounter().GetValue())
				}
			}
		}
	}
	return total
}
