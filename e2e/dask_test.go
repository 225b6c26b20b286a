package e2e_test

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/daskoperator"
	"github.com/flyte-oom/flyte-oom/e2e/internal/flow"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
)

// daskSite has the real CRD, and a stand-in for its operator.
func daskSite(t *testing.T, configs ...string) site {
	kube, err := clusterClient()
	require.NoError(t, err)
	s := newSite(t, append([]string{clusterPlugins}, configs...)...)
	var serving sync.WaitGroup
	t.Cleanup(serving.Wait)
	serving.Go(func() { daskoperator.Serve(t.Context(), kube, s.Namespace) })
	return s
}

func daskTask(t *testing.T, workers int) flow.Task {
	return clusterTask(t, "dask",
		map[string]any{"workers": map[string]any{"numberOfWorkers": workers}, "scheduler": map[string]any{}})
}

type daskRun struct{ execution }

func (s site) launchDask(t *testing.T, task flow.Task) daskRun {
	return daskRun{s.launch(t, cluster.Run{Workflow: task.Workflow(), Script: runsWithAnAddress})}
}

// finish ends the runner, with an exception if there is a message.
func (d daskRun) finish(attempt int, message string, end kubelet.Script) {
	d.t.Helper()
	d.running(attempt, "worker", 2)
	runner := &d.running(attempt, "job-runner", 1)[0]
	if message != "" {
		d.leaveError(runner, message)
	}
	d.report(runner, end)
}

// restartWorker is the given kill of a container, after which the kubelet holds it back.
func (d daskRun) restartWorker(worker *v1.Pod, number int) {
	d.report(worker, func(pod *v1.Pod) *v1.PodStatus {
		status := restartedAfterOOM(pod)
		container := &status.ContainerStatuses[0]
		container.State = v1.ContainerState{Waiting: &v1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
		container.RestartCount, container.LastTerminationState.Terminated.ContainerID = int32(number), fmt.Sprint(number)
		return status
	})
}

const daskAsDeclared = "job-runner=1Gi scheduler=1Gi worker=1Gi"

func TestDaskGrowsTheGroupThatRanOut(t *testing.T) {
	t.Parallel()
	s := daskSite(t)
	const valueError = "Trace:\n\n    Traceback (most recent call last):\n      File \"t.py\", line 1, in t\n    " +
		"ValueError: no\n\nMessage:\n\n    ValueError: no"
	for name, c := range map[string]struct {
		edit   func(*flow.Task)
		happen func(daskRun)
		grown  string
	}{
		"the nanny's kills": {happen: func(d daskRun) {
			d.finish(0, recorded(d.t, "dask", "killed-worker"), kubelet.Succeeded)
		}, grown: "worker"},
		"a worker's container is killed, and then the task fails": {happen: func(d daskRun) {
			d.restartWorker(&d.running(0, "worker", 2)[0], 1)
			d.finish(0, valueError, kubelet.Succeeded)
		}, grown: "worker"},
		"the scheduler is killed": {happen: func(d daskRun) {
			d.restartWorker(&d.running(0, "scheduler", 1)[0], 1)
			d.finish(0, valueError, kubelet.Succeeded)
		}, grown: "scheduler"},
		"a worker raises MemoryError": {happen: func(d daskRun) {
			d.finish(0, recorded(d.t, "dask", "worker-memory-error-compute"), kubelet.Succeeded)
		}, grown: "worker"},
		"the runner is killed": {happen: func(d daskRun) { d.finish(0, "", kubelet.OOMKilled) }, grown: "job-runner"},
		"the task's own code raises": {happen: func(d daskRun) {
			d.finish(0, strings.ReplaceAll(valueError, "ValueError", "MemoryError"), kubelet.Succeeded)
		}, grown: "job-runner"},
		"a worker is preempted": {edit: func(task *flow.Task) { task.Retries = 1 }, happen: func(d daskRun) {
			workers := d.running(0, "worker", 2)
			runner := d.running(0, "job-runner", 1)[0]
			d.report(&workers[0], kubelet.Preempted)
			d.report(&runner, kubelet.Crashed)
		}, grown: "none"},
		"a worker was killed at the ceiling, and Flyte would retry": {edit: func(task *flow.Task) {
			task.Retries, task.Policy = 1, "limit=1Gi"
		}, happen: func(d daskRun) {
			d.restartWorker(&d.running(0, "worker", 2)[0], 1)
			d.finish(0, "", kubelet.Crashed)
		}, grown: "none"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			task := daskTask(t, 2)
			if c.edit != nil {
				c.edit(&task)
			}
			d := s.launchDask(t, task)
			c.happen(d)
			arguments := strings.Join(d.running(1, "worker", 2)[0].Spec.Containers[0].Args, " ")
			d.finish(1, "", kubelet.Succeeded)
			assert.Equal(t, []string{daskAsDeclared, strings.Replace(daskAsDeclared, c.grown+"=1Gi", c.grown+"=2Gi", 1)},
				d.succeeds().limits())
			assert.True(t, strings.HasSuffix(arguments,
				map[bool]string{true: "--memory-limit 2147483648", false: "--memory-limit 1Gi"}[c.grown == "worker"]), arguments)
		})
	}
}

func TestALargeDaskJobThatKeepsLosingWorkersSaysSoWithNoListCall(t *testing.T) {
	t.Parallel()
	var lists atomic.Int32
	s := daskSite(t, countLists(t, &lists))
	d := s.launchDask(t, daskTask(t, 200))
	workers := d.running(0, "worker", 200)
	atStart := lists.Load()
	require.Positive(t, atStart, "propeller's own cache lists once")
	for i := range 6 {
		d.restartWorker(&workers[i%2], i+1)
	}
	s.await(t, "the event", func() bool {
		return strings.Contains(d.reasons(), "worker at 1Gi, 6 times. Any retry gives worker 2Gi")
	})
	d.finish(0, "", kubelet.Succeeded)
	assert.Len(t, d.succeeds().limits(), 1)
	assert.Equal(t, atStart, lists.Load())
}

func TestDaskGrowsAcrossRestartsUpToAQuota(t *testing.T) {
	t.Parallel()
	s := daskSite(t)
	d := s.launchDask(t, daskTask(t, 2))
	d.finish(0, "", kubelet.OOMKilled)
	s.restart(t, clusterPlugins)
	d.running(1, "worker", 2)
	s.limitPodsTo(t, v1.ResourceLimitsMemory, "2Gi")
	s.restart(t, clusterPlugins)
	d.finish(1, "", kubelet.OOMKilled)
	assert.Contains(t, d.fails().GetMessage(), "a ResourceQuota can never hold that size")
	assert.Equal(t, []string{daskAsDeclared, "job-runner=2Gi scheduler=1Gi worker=1Gi"}, d.limits())
}
