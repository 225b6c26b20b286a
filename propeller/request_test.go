package propeller

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/flyte-oom/flyte-oom/internal/usage"
	"github.com/flyte-oom/flyte-oom/plugin"
	"github.com/flyte-oom/flyte-oom/propeller/internal/node"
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
		"Autopilot": func(pod *v1.Pod) { pod.Spec.Containers[0].Resources.Limits = pod.Spec.Containers[0].Resources.Requests },
		"Fargate":   func(pod *v1.Pod) { pod.Spec.SchedulerName = "fargate-scheduler" },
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
			assert.False(t, r.round(task).Phase().IsTerminal())
			r.round(queued)
		}
		assert.Equal(t, 1, r.kube.resizes.calls)
	}
}

func TestLoweringsComeAtABoundedRate(t *testing.T) {
	r := rigFor(t, wrap(podPlugin(), nil, clocktesting.NewFakeClock(time.Now())))
	var tasks []*fakeTask
	for range 150 {
		tasks = append(tasks, r.runningRequest())
	}
	for range 5 {
		r.peaked()
	}
	for _, task := range tasks {
		r.round(task)
	}
	assert.Equal(t, 100, r.kube.resizes.calls)
}

func TestASampleIsAFloorForTheRequest(t *testing.T) {
	r := newResizingRig(t, 1)
	busy, idle := r.runningRequest(), r.runningRequest()
	r.running = []*fakeTask{busy}
	r.round(busy)
	r.round(idle)
	r.clock.Step(usage.NewConfig().Interval)
	require.Eventually(t, func() bool {
		samples, _ := r.plugin.(*oomPlugin).resizer.Follow(r.plugin.(*oomPlugin).resizer.Recall(node.PodName(busy)).Pod)
		return samples.Highest > 0
	}, time.Minute, time.Millisecond)
	for range 5 {
		r.peaked()
	}
	r.round(busy)
	assert.Zero(t, r.kube.resizes.calls, "it holds 95Mi")
	r.round(idle)
	assert.Equal(t, 1, r.kube.resizes.calls)
}
