package propeller

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/k8s"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/plugin"
)

// peaked has a run of a task with learn=request succeed.
func (r *rig) peaked() {
	task := r.task("learn=request", false)
	r.round(task)
	ended := exited(0, "Completed")
	ended.Terminated.Message = fmt.Sprint("flyte-oom/peak-bytes=", 10<<20)
	r.setPod(task, v1.PodSucceeded, ended)
	r.round(task)
}

func (r *rig) runningRequest() *fakeTask {
	task := r.task("learn=request", false)
	r.round(task)
	r.setPod(task, v1.PodRunning, running)
	r.kube.pods[task.name].ResourceVersion = "1"
	return task
}

func TestAPlatformThatHoldsAContainerToItsRequestIsRespected(t *testing.T) {
	for name, mutate := range map[string]func(*v1.Pod){
		"Autopilot": func(pod *v1.Pod) {
			pod.Spec.Containers[0].Resources.Limits = pod.Spec.Containers[0].Resources.Requests
		},
		"Fargate": func(pod *v1.Pod) { pod.Spec.SchedulerName = "fargate-scheduler" },
	} {
		r := oomRig(t)
		r.kube.admit = func(pod *v1.Pod) error {
			mutate(pod)
			return nil
		}
		r.peaked()
		task := r.task("learn=request", false)
		assert.Contains(t, fmt.Sprint(reportIn(r.round(task)).Notes), "holds a container to its request", name)
		assert.Equal(t, plugin.Size{Request: 100 << 20, Limit: 100 << 20}, plugin.SizeOf(r.container(task).Resources), name)
	}
}

func TestALoweringIsAskedForOnce(t *testing.T) {
	for _, err := range []error{nil, apierrors.NewForbidden(v1.Resource("pods"), "p", errors.New("no"))} {
		r := oomRig(t)
		r.kube.resizes.err = err
		task, queued := r.runningRequest(), r.runningRequest()
		r.kube.pods[queued.name].Labels = map[string]string{"kueue.x-k8s.io/managed": "true"}
		for range 5 {
			r.peaked()
		}
		for range 3 {
			assert.Empty(t, r.patchedRound(task))
			r.patchedRound(queued)
		}
		assert.Equal(t, 1, r.kube.resizes.calls)
	}
}

func TestAThrottledLoweringIsAskedForAgain(t *testing.T) {
	r := oomRig(t)
	r.kube.resizes.err = apierrors.NewTooManyRequests("later", 1)
	task := r.runningRequest()
	for range 5 {
		r.peaked()
	}
	r.patchedRound(task)
	require.Zero(t, r.counted("resizes_total", "lowered"))

	require.Eventually(t, func() bool { return r.plugin.(*oomPlugin).patcher.Len() == 0 }, time.Minute, time.Millisecond)
	r.kube.resizes.err = nil
	r.patchedRound(task)
	assert.Equal(t, 1, r.counted("resizes_total", "lowered"))
}

func TestAThrottledDryRunIsNoAnswer(t *testing.T) {
	clock := clocktesting.NewFakeClock(time.Now())
	r := rigFor(t, wrap(podPlugin(), nil, clock))
	var throttled atomic.Bool
	throttled.Store(true)
	r.kube.admit = func(pod *v1.Pod) error {
		if strings.HasPrefix(pod.Name, "dry-run") && throttled.Load() {
			return apierrors.NewTooManyRequests("later", 1)
		}
		return nil
	}
	request := func() int64 { return plugin.SizeOf(r.container(r.runningRequest()).Resources).Request >> 20 }
	assert.EqualValues(t, 100, request())

	throttled.Store(false)
	clock.Step(time.Minute)
	assert.Eventually(t, func() bool { return request() == 99 }, time.Minute, 10*time.Millisecond)
}

func TestAHistoryThatCannotBeWrittenIsAFault(t *testing.T) {
	r := oomRig(t)
	r.files.Before = func(context.Context) error { return errors.New("access denied") }
	task := r.runningRequest()
	r.setPod(task, v1.PodFailed, exited(137, "OOMKilled"))
	r.round(task)
	assert.Eventually(t, func() bool {
		return r.counted("faults_total", "metadata-store") > 0
	}, time.Minute, time.Millisecond)
}

func TestOnlyAPolicyThatReadsTheLogAsksForIt(t *testing.T) {
	for policy, want := range map[string]bool{
		"retries=3": false, "learn=request,exit-codes=2": false, "messages=no room": true, "exceptions=TooBig": true,
		"sigkill=true": true,
	} {
		r := rigFor(t, Wrap(withInitContainer(podPlugin())))
		task := r.task(policy, false)
		r.round(task)
		got := r.kube.pods[task.name].Spec.InitContainers[0].TerminationMessagePolicy
		assert.Equal(t, want, got == v1.TerminationMessageFallbackToLogsOnError, policy)
	}
}

type initContainerPlugin struct{ k8s.Plugin }

func withInitContainer(entry k8s.PluginEntry) k8s.PluginEntry {
	entry.Plugin = initContainerPlugin{entry.Plugin}
	return entry
}

func (p initContainerPlugin) BuildResource(ctx context.Context, task core.TaskExecutionContext) (client.Object, error) {
	built, err := p.Plugin.BuildResource(ctx, task)
	if pod, ok := built.(*v1.Pod); ok {
		pod.Spec.InitContainers = []v1.Container{{Name: "migrate"}}
	}
	return built, err
}

func TestASampleIsAFloorForTheRequest(t *testing.T) {
	r := newResizingRig(t, 1)
	busy, idle := r.runningRequest(), r.runningRequest()
	unsampled := r.runningRequest()
	r.running = []*fakeTask{busy, busy, idle}
	r.round(busy)
	r.round(idle)
	r.plugin.(*oomPlugin).follower.Sample(t.Context())
	for range 5 {
		r.peaked()
	}
	r.patchedRound(busy)
	r.patchedRound(unsampled)
	assert.Zero(t, r.kube.resizes.calls, "one holds 95Mi, and the other may")
	r.patchedRound(idle)
	assert.Equal(t, 1, r.kube.resizes.calls)
}

func TestAnEvictionThatLearningCausedIsNoRescue(t *testing.T) {
	r := oomRig(t)
	for range 5 {
		r.peaked()
	}
	task := r.runningRequest()
	r.setPod(task, v1.PodFailed, exited(137, "Error"))
	status := &r.kube.pods[task.name].Status
	status.Reason = "Evicted"
	status.Message = "The node was low on resource: memory. Container " + task.name +
		" was using 81920Ki, request is 64Mi, has larger consumption of memory. "
	r.round(task)
	assert.Equal(t, 92*idl.Mi, plugin.SizeOf(r.container(r.runningRequest()).Resources).Request, "the next pod knows")

	r.retry(task)
	r.round(task)
	r.setPod(task, v1.PodSucceeded, exited(0, "Completed"))
	r.round(task)
	assert.Equal(t, []int{1, 0},
		[]int{r.counted("lost_to_learning_total", "eviction"), r.counted("rescued_total", "memory")})
}
