package propeller

import (
	"context"
	"fmt"
	"testing"

	idlcore "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/k8s"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-oom/flyte-oom/plugin"
)

// thirdParty is the stock pod plugin under another name, with hooks of its own.
type thirdParty struct {
	k8s.Plugin
	confs []plugin.OnOOMConf
}

func (p *thirdParty) BuildResource(ctx context.Context, task core.TaskExecutionContext) (client.Object, error) {
	if metadata, ok := task.TaskExecutionMetadata().(plugin.TaskExecutionMetadata); ok {
		p.confs = append(p.confs, metadata.GetOnOOMConf())
	}
	return p.Plugin.BuildResource(ctx, task)
}

func (p *thirdParty) OnAbort(context.Context, core.TaskExecutionContext, client.Object) (k8s.AbortBehavior, error) {
	return k8s.AbortBehavior{}, assert.AnError
}

func TestAWrappedPluginGetsItsConfThroughFlytesManager(t *testing.T) {
	entry := podPlugin()
	theirs := &thirdParty{Plugin: entry.Plugin}
	entry.ID, entry.Plugin = "theirs", theirs
	r := rigFor(t, Wrap(entry))
	assert.Equal(t, "theirs", r.plugin.GetID())

	r.round(r.task("", false))
	require.Empty(t, theirs.confs, "a task with no policy has no conf")

	task := r.task("factor=3,limit=1Gi,exceptions=TooBig,learn=fit", false)
	assert.Contains(t, reportIn(r.round(task)).Notes[0], "learn does not apply")
	r.setPod(task, v1.PodFailed, exited(137, "OOMKilled"))
	r.round(task)
	r.retry(task)
	r.round(task)

	require.Len(t, theirs.confs, 2)
	conf := theirs.confs[1]
	assert.Equal(t, "3 1Gi [TooBig] 1", fmt.Sprint(conf.Factor, " ", conf.Limit.String(), " ", conf.Exceptions, " ", conf.OOMCount))
	assert.Equal(t, map[plugin.ContainerID]plugin.Size{{}: {Request: 300 << 20, Limit: 300 << 20}}, conf.Sizes)
	assert.Equal(t, conf.Sizes[plugin.ContainerID{}], plugin.SizeOf(r.container(task).Resources))
	assert.ErrorIs(t, r.plugin.Abort(t.Context(), task), assert.AnError, "its abort override is forwarded")
}

func TestWrapRefusesAPluginThatBuildsNoPod(t *testing.T) {
	entry := podPlugin()
	entry.ResourceToWatch = &v1.ConfigMap{}
	_, err := Wrap(entry).LoadPlugin(t.Context(), fakeSetup{})
	assert.ErrorContains(t, err, "use WrapJob")
}

func TestAFirstAttemptWithNoOOMMakesNoExtraCall(t *testing.T) {
	errorFile, err := proto.Marshal(&idlcore.ErrorDocument{Error: &idlcore.ContainerError{Message: "ValueError: no"}})
	require.NoError(t, err)
	calls := func(r *rig, element bool, end string) (kube, store int) {
		task := r.task("factor=2,limit=1Gi,sigkill=true,delay=1s", element)
		r.round(task)
		r.setPod(task, v1.PodRunning, running)
		r.round(task)
		r.round(task)
		if r.setPod(task, v1.PodSucceeded, exited(0, "Completed")); end == "exit 1" {
			r.setPod(task, v1.PodFailed, exited(1, "Error"))
		} else if end == "exception" {
			r.files.Put(task.writer.GetErrorPath(), string(errorFile))
		}
		if r.round(task).Phase().IsSuccess() {
			// Flyte's task handler goes on like this.
			failed, err := r.reader(task).IsError(t.Context())
			require.NoError(t, err)
			require.Equal(t, end == "exception", failed)
			if failed {
				_, err = r.reader(task).ReadError(t.Context())
			} else {
				_, err = r.reader(task).Exists(t.Context())
			}
			require.NoError(t, err)
		}
		task.state.PluginPhase = core.PhaseSuccess
		require.NoError(t, r.plugin.Finalize(t.Context(), task))
		assert.Nil(t, task.status.BranchStatus)
		return r.kube.calls, int(r.files.Calls.Load())
	}
	for _, element := range []bool{false, true} {
		for _, end := range []string{"success", "exception", "exit 1"} {
			stockKube, stockStore := calls(stockRig(t), element, end)
			kube, store := calls(oomRig(t), element, end)
			assert.Equal(t, 5, stockKube)
			assert.Equal(t, []int{stockKube, stockStore}, []int{kube, store}, "%s, element: %t", end, element)
		}
	}
}

func TestARepeatedRoundCountsOnce(t *testing.T) {
	for _, element := range []bool{false, true} {
		r := oomRig(t)
		task := r.task("limit=400Mi", element)
		var last core.PhaseInfo
		for count := range uint32(3) {
			r.round(task)
			r.setPod(task, v1.PodFailed, exited(137, "OOMKilled"))
			for range 3 {
				last = r.handle(task)
				assert.Equal(t, count+1, reportIn(last).OOMCount)
			}
			r.retry(task)
		}
		assert.Equal(t, element, r.files.Calls.Load() > 0, "only an element needs the store")
		assert.Equal(t, core.PhasePermanentFailure, last.Phase())
		assert.Contains(t, last.Err().GetMessage(), "(tried 100Mi, 200Mi, 400Mi)")
		m := r.plugin.(*oomPlugin).metrics
		assert.InDelta(t, 3, testutil.ToFloat64(m.ooms), 0)
		assert.InDelta(t, 2, testutil.ToFloat64(m.growths), 0)
		assert.InDelta(t, 1, testutil.ToFloat64(m.stops.WithLabelValues("enforce", "DEFAULT", "policy")), 0)
	}
}

func TestARepeatedLaunchReportsThePodThatExists(t *testing.T) {
	r := oomRig(t)
	early := r.task("learn=raise", false)
	r.handle(early)

	teacher := r.task("learn=raise", false)
	r.round(teacher)
	r.setPod(teacher, v1.PodFailed, exited(137, "OOMKilled"))
	r.round(teacher)
	require.Equal(t, "200Mi", reportIn(r.round(r.task("learn=raise", false))).Memory)

	report := reportIn(r.round(early))
	assert.Equal(t, "100Mi declared", report.Memory+" "+report.Origin)
	r.setPod(early, v1.PodFailed, exited(137, "OOMKilled"))
	assert.Equal(t, "OOMKilled at 100Mi; retrying with 200Mi", reportIn(r.round(early)).Reason)
}

func TestHistoryHoldsNothingAboveTheCeiling(t *testing.T) {
	r := oomRig(t)
	task := r.task("learn=fit,limit=50Mi", false)
	r.round(task)
	r.setPod(task, v1.PodFailed, exited(137, "OOMKilled"))
	r.round(task)
	assert.Equal(t, "100Mi", reportIn(r.round(r.task("learn=fit", false))).Memory)

	liar := r.task("learn=fit", false)
	r.round(liar)
	state := exited(0, "Completed")
	state.Terminated.Message = "flyte-oom/peak-bytes=999999999999"
	r.setPod(liar, v1.PodSucceeded, state)
	r.round(liar)
	assert.Equal(t, "135Mi", reportIn(r.round(r.task("learn=fit", false))).Memory, "a peak counts for no more than the limit")
}

func TestTheEnvironmentTellsTheSize(t *testing.T) {
	r := oomRig(t)
	environment := func(policy string) []v1.EnvVar {
		task := r.task(policy, false)
		task.template.GetContainer().Env = []*idlcore.KeyValuePair{{Key: envOOMCount, Value: "9"}, {Key: envDeclared, Value: "1"}}
		r.round(task)
		return r.container(task).Env
	}
	for _, policy := range []string{"factor=2", "enabled=false"} {
		env := environment(policy)
		assert.Equal(t, []v1.EnvVar{{Name: envMemoryLimit, Value: "104857600"}, {Name: envOOMCount, Value: "0"}}, env[len(env)-2:])
		assert.NotRegexp(t, "COUNT 9|DECLARED", fmt.Sprint(env))
	}
	assert.NotContains(t, fmt.Sprint(environment("")), envMemoryLimit)
}

func TestAnotherFlyteVersionRunsAsStock(t *testing.T) {
	r := oomRig(t)
	task := r.task("factor=2", false)
	transition, err := r.plugin.Handle(t.Context(), struct{ core.TaskExecutionContext }{task})
	require.NoError(t, err)
	assert.Equal(t, core.PhaseQueued, transition.Info().Phase())
	assert.Nil(t, transition.Info().Info().CustomInfo)
	assert.InDelta(t, 1, testutil.ToFloat64(r.plugin.(*oomPlugin).metrics.faults.WithLabelValues(faultUnsupported)), 0)
}

func TestAPanicOfOursLeavesStocksVerdict(t *testing.T) {
	r := oomRig(t)
	task := r.task("limit=100Mi", false)
	r.round(task)
	r.setPod(task, v1.PodFailed, exited(137, "OOMKilled"))
	r.plugin.(*oomPlugin).metrics.counted = nil

	phase := r.round(task)
	assert.Equal(t, core.PhaseRetryableFailure, phase.Phase())
	assert.Equal(t, "OOMKilled", phase.Err().GetCode())
	assert.InDelta(t, 1, testutil.ToFloat64(r.plugin.(*oomPlugin).metrics.faults.WithLabelValues(faultPanic)), 0)
}

func TestAnElementWaitsAtLaunchWhileTheStoreIsDown(t *testing.T) {
	r := oomRig(t)
	task := r.task("factor=2", true)
	r.round(task)
	r.setPod(task, v1.PodFailed, exited(137, "OOMKilled"))
	r.round(task)
	r.retry(task)

	assert.EqualValues(t, 1, r.files.Calls.Load(), "an OOM costs one write")

	r.plugin.(*oomPlugin).saved.Purge() // As after a restart.
	r.files.Before = func(context.Context) error { return assert.AnError }
	assert.Equal(t, core.PhaseWaitingForResources, r.round(task).Phase())
	assert.Equal(t, core.PhaseWaitingForResources, r.round(task).Phase())
	r.files.Before = nil
	assert.Equal(t, "200Mi", reportIn(r.round(task)).Memory)
}

func TestTextFromATaskNeverBreaksAnEvent(t *testing.T) {
	r := oomRig(t)
	task := r.task("factor=2", false)
	r.round(task)
	state := exited(1, "Error")
	state.Terminated.Message = "\xff\x1b[2J\nMemoryError: \xc3"
	r.setPod(task, v1.PodFailed, state)

	phase := r.round(task)
	assert.Equal(t, "MemoryError at 100Mi; retrying with 200Mi", reportIn(phase).Reason)
	for _, message := range []proto.Message{phase.Err(), phase.Info().CustomInfo} {
		_, err := proto.Marshal(message)
		assert.NoError(t, err)
	}
}
