package propeller

import (
	"context"
	"fmt"
	"testing"

	idlcore "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flytepropeller/pkg/apis/flyteworkflow/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/flyte-oom/flyte-oom/internal/settings"
	"github.com/flyte-oom/flyte-oom/plugin"

	"github.com/flyte-oom/flyte-oom/propeller/internal/records"
)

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
		phase := r.round(task).Phase()
		require.Equal(t, end == "exit 1", phase.IsFailure())
		if phase.IsSuccess() {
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
		if end == "exception" {
			task.state.PluginPhase = core.PhasePermanentFailure
		}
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

func TestAGrownPodIsBuiltOnce(t *testing.T) {
	// Each build reads the task's inputs.
	retry := func(r *rig) (memory string, inputReads int) {
		task := r.killed(r.task("factor=2", false))
		task.inputs.reads = 0
		r.round(task)
		limit := r.container(task).Resources.Limits[v1.ResourceMemory]
		return limit.String(), task.inputs.reads
	}
	_, stockReads := retry(stockRig(t))
	require.NotZero(t, stockReads)
	memory, reads := retry(oomRig(t))
	assert.Equal(t, "200Mi", memory)
	assert.Equal(t, stockReads, reads)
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
		assert.Equal(t, element, r.files.Calls.Load() > 1+2, "a node needs the store only to look for checkpoints")
		assert.Equal(t, core.PhaseRetryableFailure, last.Phase())
		assert.Contains(t, last.Err().GetMessage(), "(tried 100Mi, 200Mi, 400Mi)")
		assert.Equal(t, 3, r.counted("ooms_total", "oom-killed"))
		assert.Equal(t, 2, r.counted("growths_total", "enforce"))
		assert.Equal(t, 1, r.counted("stops_total", "policy"))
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
	assert.Equal(t, "100Mi", reportIn(r.round(r.task("learn=fit", false))).Memory,
		"a peak counts for no more than the limit")
}

func TestTheEnvironmentTellsTheSize(t *testing.T) {
	r := oomRig(t)
	environment := func(policy string) []v1.EnvVar {
		task := r.task(policy, false)
		task.template.GetContainer().Env = []*idlcore.KeyValuePair{
			{Key: "FLYTE_OOM_COUNT", Value: "9"}, {Key: "FLYTE_OOM_DECLARED_MEMORY", Value: "1"},
		}
		r.round(task)
		return r.container(task).Env
	}
	for _, policy := range []string{"factor=2", "enabled=false"} {
		env := environment(policy)
		assert.Equal(t, []v1.EnvVar{
			{Name: "FLYTE_OOM_MEMORY_LIMIT", Value: "104857600"}, {Name: "FLYTE_OOM_COUNT", Value: "0"},
		}, env[len(env)-2:])
		assert.NotRegexp(t, "COUNT 9|DECLARED", fmt.Sprint(env))
	}
	assert.NotContains(t, fmt.Sprint(environment("")), "FLYTE_OOM_MEMORY_LIMIT")
}

func TestAnotherFlyteVersionRunsAsStock(t *testing.T) {
	r := oomRig(t)
	task := r.task("factor=2", false)
	transition, err := r.plugin.Handle(t.Context(), struct{ core.TaskExecutionContext }{task})
	require.NoError(t, err)
	assert.Equal(t, core.PhaseQueued, transition.Info().Phase())
	assert.Nil(t, transition.Info().Info().CustomInfo)
	assert.Equal(t, 1, r.counted("faults_total", "unsupported-flyte"))
}

func TestAPanicOfOursLeavesStocksVerdict(t *testing.T) {
	r := oomRig(t)
	task := r.task("limit=100Mi", false)
	r.round(task)
	r.setPod(task, v1.PodFailed, exited(137, "OOMKilled"))
	r.plugin.(*oomPlugin).kind = nil

	phase := r.round(task)
	assert.Equal(t, core.PhaseRetryableFailure, phase.Phase())
	assert.Equal(t, "OOMKilled", phase.Err().GetCode())
	assert.Equal(t, 1, r.counted("faults_total", "panic"))
}

func TestAnElementWaitsAtLaunchWhileTheStoreIsDown(t *testing.T) {
	r := oomRig(t)
	task := r.task("factor=2", true)
	r.round(task)
	r.setPod(task, v1.PodFailed, exited(137, "OOMKilled"))
	r.round(task)
	r.retry(task)

	assert.EqualValues(t, 1, r.files.Calls.Load(), "an OOM costs one write")

	r.plugin.(*oomPlugin).records = records.NewKeeper() // As after a restart.
	r.files.Before = func(context.Context) error { return assert.AnError }
	assert.Equal(t, core.PhaseWaitingForResources, r.round(task).Phase())
	assert.Equal(t, core.PhaseWaitingForResources, r.round(task).Phase())
	r.files.Before = nil
	assert.Equal(t, "200Mi", reportIn(r.round(task)).Memory)
}

func TestAnElementReportsOnlyAtItsLaunchAndItsEnd(t *testing.T) {
	r := oomRig(t)
	reported := func(element bool) (sizes []string) {
		task := r.task("factor=2", element)
		sizes = append(sizes, reportIn(r.round(task)).Memory)
		r.setPod(task, v1.PodRunning, running)
		sizes = append(sizes, reportIn(r.round(task)).Memory)
		r.setPod(task, v1.PodFailed, exited(137, "OOMKilled"))
		return append(sizes, reportIn(r.round(task)).Memory)
	}
	assert.Equal(t, []string{"100Mi", "100Mi", "100Mi"}, reported(false))
	assert.Equal(t, []string{"100Mi", "", "100Mi"}, reported(true))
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

func TestAFlyteThatAllowsNoBudgetSaysSoAndSpendsTheTasksRetries(t *testing.T) {
	r := oomRig(t)
	task := r.task("retries=3", false)
	task.opaqueSpec, task.spec.RetryStrategy.MinAttempts = struct{ *v1alpha1.NodeSpec }{task.spec}, ptr.To(2)
	assert.Equal(t, []string{"only 0 of the policy's retries=3 can be used, since this version or configuration of " +
		"Flyte allows no extra attempt"},
		reportIn(r.round(task)).Notes)

	r.round(r.killed(task))
	assert.Equal(t, "200Mi", plugin.SizeOf(r.container(task).Resources).String())
	r.setPod(task, v1.PodFailed, exited(137, "OOMKilled"))
	assert.Contains(t, reportIn(r.round(task)).Reason, "no retries are left")
	assert.Equal(t, 2, *task.spec.RetryStrategy.MinAttempts)
}

func TestTwoUsesOfASubworkflowDoNotShareExtraAttempts(t *testing.T) {
	r := oomRig(t)
	killed, healthy := r.task("retries=3", false), r.task("retries=3", false)
	healthy.spec = killed.spec
	for range 2 {
		r.round(r.killed(killed))
		assert.Equal(t, 4+int(killed.status.Attempts), *killed.spec.RetryStrategy.MinAttempts)
		r.round(healthy)
		assert.Equal(t, 4, *healthy.spec.RetryStrategy.MinAttempts)
	}
}

func TestObserveModeDoesNotPromiseMemoryToAnInjectedContainer(t *testing.T) {
	r := oomRig(t)
	observing, err := settings.Parse(map[string]any{"mode": "observe"})
	require.NoError(t, err)
	r.plugin.(*oomPlugin).policies = newPolicies(observing)
	task := r.task("retries=3", false)
	r.round(task)
	r.setPod(task, v1.PodFailed, exited(0, "Completed"))
	pod := r.kube.pods[task.name]
	pod.Spec.Containers = append(pod.Spec.Containers,
		v1.Container{Name: "istio-proxy", Resources: r.container(task).Resources})
	pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses,
		v1.ContainerStatus{Name: "istio-proxy", State: exited(137, "OOMKilled")})
	assert.Contains(t, reportIn(r.round(task)).Reason,
		"container istio-proxy ran out of memory, but a webhook or an operator added it")
}

// A finalizer, or the pod cache, can show a deleted pod to one more round.
func TestAGrownPodThatIsDeletedBeforeItStarts(t *testing.T) {
	for name, c := range map[string]struct {
		conditions []v1.PodCondition
		keepsSize  bool
	}{
		"keeps its size": {keepsSize: true},
		"goes back if no node could hold it": {conditions: []v1.PodCondition{
			{Type: v1.PodScheduled, Status: v1.ConditionFalse, Message: "0/3 nodes are available: 3 Insufficient memory."},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			r := oomRig(t)
			task := r.task("retries=3", false)
			limit := func() int64 { return plugin.SizeOf(r.container(task).Resources).Limit }
			r.round(task)
			declared := limit()
			r.setPod(task, v1.PodFailed, exited(137, "OOMKilled"))
			r.round(task)
			r.retry(task)
			r.round(task)
			require.Equal(t, 2*declared, limit())

			pod := r.kube.pods[task.name]
			pod.DeletionTimestamp = ptr.To(metav1.Now())
			pod.Status = v1.PodStatus{Phase: v1.PodPending, Conditions: c.conditions}
			require.Equal(t, core.PhaseRetryableFailure, r.round(task).Phase())
			r.retry(task)
			r.round(task)
			assert.Equal(t, c.keepsSize, limit() == 2*declared)
		})
	}
}
