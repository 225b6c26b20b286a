package e2e_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/flow"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
)

var buildKubeRay = sync.OnceValue(func() error { return goBuild("kuberay", ".") })

// raySite runs KubeRay's real controllers.
func raySite(t *testing.T, configs ...string) site { return raySiteWithNames(t, false, configs...) }

func raySiteWithNames(t *testing.T, old bool, configs ...string) site {
	_, err := clusterClient()
	require.NoError(t, err)
	require.NoError(t, buildKubeRay())
	s := newSite(t, append([]string{clusterPlugins}, configs...)...)
	operator, err := s.StartProcess(filepath.Join(t.TempDir(), "log"), s.Binary("kuberay"), "-kubeconfig", s.Kubeconfig,
		"-namespace", s.Namespace, fmt.Sprint("-old-names=", old))
	require.NoError(t, err)
	t.Cleanup(operator.Kill)
	return s
}

// rayTask has a head, two workers in the group big and one in small.
func rayTask(t *testing.T) flow.Task {
	return clusterTask(t, "ray", map[string]any{"rayCluster": map[string]any{"workerGroupSpec": []any{
		map[string]any{
			"groupName": "big", "replicas": 2, "rayStartParams": map[string]any{"object-store-memory": fmt.Sprint(256 << 20)},
		},
		map[string]any{"groupName": "small", "replicas": 1},
	}}})
}

type rayRun struct {
	execution
	kube client.Client
}

func (s site) launchRay(t *testing.T, policy string) rayRun {
	task := rayTask(t)
	task.Policy = policy
	kube, _ := clusterClient()
	return rayRun{s.launch(t, cluster.Run{Workflow: task.Workflow(), Script: runsWithAnAddress}), kube}
}

// submitter waits until the job runs.
func (r rayRun) submitter(attempt int) *batchv1.Job {
	r.t.Helper()
	job := &batchv1.Job{}
	r.await(r.t, "the submitter", func() bool {
		require.Nil(r.t, r.Admin.End(r.name))
		return r.kube.Get(r.t.Context(),
			client.ObjectKey{Namespace: r.Namespace, Name: fmt.Sprint(r.name, "-n0-", attempt)}, job) == nil
	})
	return job
}

// finish has the dashboard give the job's status, and ends the submitter. The local cluster has no Job controller.
func (r rayRun) finish(attempt int, status rayv1.JobStatus, message string) {
	r.t.Helper()
	job := r.submitter(attempt)
	var rayJob rayv1.RayJob
	require.NoError(r.t, r.kube.Get(r.t.Context(), client.ObjectKeyFromObject(job), &rayJob))
	rayCluster := &rayv1.RayCluster{
		ObjectMeta: metav1.ObjectMeta{Namespace: r.Namespace, Name: rayJob.Status.RayClusterName},
	}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"job-status":%q,"job-message":%q}}}`, status, message)
	require.NoError(r.t, r.kube.Patch(r.t.Context(), rayCluster, client.RawPatch(types.MergePatchType, patch)))

	now := metav1.Now()
	job.Status = batchv1.JobStatus{StartTime: &now, CompletionTime: &now}
	for _, condition := range []batchv1.JobConditionType{batchv1.JobSuccessCriteriaMet, batchv1.JobComplete} {
		job.Status.Conditions = append(job.Status.Conditions,
			batchv1.JobCondition{Type: condition, Status: v1.ConditionTrue, LastTransitionTime: now})
	}
	require.NoError(r.t, r.kube.Status().Update(r.t.Context(), job))
}

// raise ends the first attempt with an exception.
func (r rayRun) raise(message string) {
	var rayJob rayv1.RayJob
	require.NoError(r.t, r.kube.Get(r.t.Context(), client.ObjectKeyFromObject(r.submitter(0)), &rayJob))
	// Only this template still has the task's own command, with its output prefix.
	r.leaveError(&v1.Pod{Spec: rayJob.Spec.SubmitterPodTemplate.Spec}, message)
	r.finish(0, rayv1.JobStatusSucceeded, "")
}

// lose ends a worker of the group big, and waits until KubeRay has replaced it.
func (r rayRun) lose(death kubelet.Script) v1.Pod {
	r.submitter(0)
	victim := r.running(0, "big", 2)[0]
	time.Sleep(time.Until(victim.CreationTimestamp.Add(time.Second))) // Its replacement must be younger, in whole seconds.
	r.report(&victim, death)
	r.await(r.t, "its deletion", func() bool {
		return !slices.ContainsFunc(r.podsNow(), func(pod v1.Pod) bool { return pod.UID == victim.UID })
	})
	r.running(0, "big", 2)
	return victim
}

const rayAsDeclared = "big=1Gi headgroup=1Gi small=1Gi"

func TestRayGrowsTheGroupThatRanOut(t *testing.T) {
	t.Parallel()
	s := raySite(t)
	monitor := func(r rayRun, name, ip string) {
		r.raise(strings.ReplaceAll(recorded(r.t, "ray", name), "IP: 127.0.0.1", "IP: "+ip))
	}
	for name, c := range map[string]struct {
		policy string
		happen func(rayRun)
		grown  string
	}{
		"the head is killed": {happen: func(r rayRun) {
			r.submitter(0)
			r.report(&r.running(0, "headgroup", 1)[0], kubelet.OOMKilled)
			r.finish(0, rayv1.JobStatusFailed, "")
		}, grown: "headgroup"},
		"a worker is killed and replaced, and then the task fails": {happen: func(r rayRun) {
			r.lose(kubelet.OOMKilled)
			r.raise(recorded(r.t, "ray", "worker-crashed"))
		}, grown: "big"},
		"the memory monitor": {happen: func(r rayRun) {
			monitor(r, "memory-monitor", r.running(0, "small", 1)[0].Status.PodIP)
		}, grown: "small"},
		"the memory monitor, on a pod that is gone": {happen: func(r rayRun) {
			monitor(r, "memory-monitor-nested", r.lose(kubelet.Crashed).Status.PodIP)
		}, grown: "big"},
		"the memory monitor, on no pod of ours": {happen: func(r rayRun) {
			monitor(r, "memory-monitor-actor", "192.0.2.1")
		}, grown: "headgroup"},
		"the memory monitor, about a task with a GPU": {happen: func(r rayRun) {
			monitor(r, "with-gpu-resource", r.running(0, "small", 1)[0].Status.PodIP)
		}, grown: "small"},
		"the memory monitor kills the job's supervisor": {happen: func(r rayRun) {
			r.finish(0, rayv1.JobStatusFailed, recorded(r.t, "ray", "supervisor-killed-status"))
		}, grown: "headgroup"},
		"the driver is killed": {policy: "sigkill=true", happen: func(r rayRun) {
			r.finish(0, rayv1.JobStatusFailed,
				"Job entrypoint command failed with exit code 137, last available logs (truncated to 20,000 chars):")
		}, grown: "headgroup"},
		"a worker is preempted": {happen: func(r rayRun) {
			r.lose(kubelet.Preempted)
			r.finish(0, rayv1.JobStatusFailed, "")
		}, grown: "none"},
		"a worker was killed at the ceiling, and Flyte would retry": {policy: "limit=1Gi", happen: func(r rayRun) {
			r.lose(kubelet.OOMKilled)
			r.finish(0, rayv1.JobStatusFailed, "")
		}, grown: "none"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := s.launchRay(t, c.policy)
			c.happen(r)
			worker := r.running(1, "big", 2)[0]
			r.finish(1, rayv1.JobStatusSucceeded, "")
			assert.Equal(t, []string{rayAsDeclared, strings.Replace(rayAsDeclared, c.grown+"=1Gi", c.grown+"=2Gi", 1)},
				r.succeeds().limits())
			if c.grown == "big" {
				assert.Regexp(t, fmt.Sprintf("--memory=%d .*--object-store-memory=%d ", 2<<30, 512<<20),
					worker.Spec.Containers[0].Args[0])
				assert.Contains(t, s.cli(t, "attempts", r.name), "headgroup 1x1Gi, big 2x2Gi, small 1x1Gi")
			}
		})
	}
}

func TestARayJobThatKeepsLosingWorkersSaysSoAndRunsOn(t *testing.T) {
	t.Parallel()
	s := raySite(t)
	r := s.launchRay(t, "")
	for range 6 {
		r.lose(kubelet.OOMKilled)
	}
	s.await(t, "the event", func() bool {
		return strings.Contains(r.reasons(),
			"The job runs on, but its pods run out of memory: big at 1Gi, 6 times. Any retry gives big 2Gi")
	})
	assert.Len(t, r.limits(), 1)

	s.restart(t, clusterPlugins)
	r.finish(0, rayv1.JobStatusFailed, "")
	r.submitter(1)
	s.restart(t, clusterPlugins)
	r.finish(1, rayv1.JobStatusSucceeded, "")
	assert.Equal(t, []string{rayAsDeclared, "big=2Gi headgroup=1Gi small=1Gi"}, r.succeeds().limits())
	assert.Contains(t, s.cli(t, "report"),
		"headgroup 1x1Gi; big 2x1Gi, 1 kill: declare 2Gi (a run was killed at 1Gi); small 1x1Gi")
}

func TestARayJobMeetsAQuota(t *testing.T) {
	t.Parallel()
	for hard, want := range map[string]string{
		"1Gi": "a ResourceQuota can never hold that size",
		"5Gi": "it waited 5s for the pods of the group",
	} {
		t.Run(hard, func(t *testing.T) {
			t.Parallel()
			s := raySite(t, "plugins: {oom: {unschedulable-timeout: 5s}}")
			r := s.launchRay(t, "")
			r.submitter(0)
			s.setQuota(t, v1.ResourceLimitsMemory, hard, "0")
			r.raise(strings.ReplaceAll(recorded(t, "ray", "memory-monitor"), "127.0.0.1",
				r.running(0, "big", 2)[0].Status.PodIP))
			failure := r.fails()
			assert.Equal(t, "OOMKilled", failure.GetCode())
			assert.Contains(t, failure.GetMessage(), want)
		})
	}
}

func TestAGrownRayJobMayWaitForAReplacement(t *testing.T) {
	t.Parallel()
	s := raySite(t, "plugins: {oom: {unschedulable-timeout: 8s}}")
	r := s.launchRay(t, "")
	r.raise(recorded(t, "ray", "memory-monitor"))
	r.submitter(1)
	time.Sleep(2 * time.Second)
	s.Node.SetScript(r.name, kubelet.Pending)
	require.NoError(t, r.kube.Delete(t.Context(), &r.running(1, "small", 1)[0]))
	time.Sleep(12 * time.Second)
	r.finish(1, rayv1.JobStatusSucceeded, "")
	assert.Len(t, r.succeeds().limits(), 2)
}

func TestRayGrowsUnderTheClusterNamesOfOlderKubeRay(t *testing.T) {
	t.Parallel()
	r := raySiteWithNames(t, true).launchRay(t, "")
	assert.Contains(t, r.lose(kubelet.OOMKilled).Labels["ray.io/cluster"], "-n0-0-raycluster-")
	r.finish(0, rayv1.JobStatusFailed, "")
	r.finish(1, rayv1.JobStatusSucceeded, "")
	assert.Equal(t, []string{rayAsDeclared, "big=2Gi headgroup=1Gi small=1Gi"}, r.succeeds().limits())
}
