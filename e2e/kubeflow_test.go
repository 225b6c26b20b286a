package e2e_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/structpb"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/flow"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
)

const (
	oomJobPlugins   = `tasks: {task-plugins: {enabled-plugins: [oom-pytorch, oom-tensorflow, oom-mpi]}}`
	stockJobPlugins = "tasks: {task-plugins: {enabled-plugins: [pytorch, tensorflow, mpi]}}\n" + disabled
)

type jobKind struct {
	taskType, resource, leader string
}

var jobKinds = []jobKind{{"pytorch", "pytorchjobs", "master"}, {"tensorflow", "tfjobs", "chief"},
	{"mpi", "mpijobs", "launcher"}}

var installTrainingOperator = sync.OnceValue(func() error {
	if err := goBuild("trainingoperator", "."); err != nil {
		return err
	}
	dir, err := exec.Command("go", "list", "-C", "trainingoperator", "-m", "-f", "{{.Dir}}",
		"github.com/kubeflow/training-operator").Output()
	if err != nil {
		return err
	}
	options := envtest.CRDInstallOptions{ErrorIfPathMissing: true, MaxTime: patience}
	for _, kind := range jobKinds {
		options.Paths = append(options.Paths,
			filepath.Join(strings.TrimSpace(string(dir)), "manifests/base/crds/kubeflow.org_"+kind.resource+".yaml"))
	}
	_, err = envtest.InstallCRDs(local.Config, options)
	return err
})

// trainingSite runs the training operator's real controllers.
func trainingSite(t *testing.T, plugins string) site {
	require.NoError(t, installTrainingOperator())
	s := newSite(t, plugins)
	t.Cleanup(s.startTrainingOperator(t).Kill)
	return s
}

func (s site) startTrainingOperator(t testing.TB) *cluster.Process {
	operator, err := s.StartProcess(filepath.Join(t.TempDir(), "log"), s.Binary("trainingoperator"), "-kubeconfig",
		s.Kubeconfig, "-namespace", s.Namespace)
	require.NoError(t, err)
	return operator
}

// task has a leader and two workers, each with a GPU. restart is the workers' restart policy.
func (k jobKind) task(t testing.TB, policy, restart string) flow.Task {
	custom, err := structpb.NewStruct(map[string]any{
		k.leader + "Replicas": map[string]any{"common": map[string]any{"replicas": 1}},
		"workerReplicas": map[string]any{
			"common": map[string]any{"replicas": 2, "restartPolicy": "RESTART_POLICY_" + restart},
		},
	})
	require.NoError(t, err)
	return flow.Task{Type: k.taskType, Retries: 3, Policy: policy, Edit: func(template *core.TaskTemplate) {
		template.TaskTypeVersion, template.Custom = 1, custom
		resources := template.GetContainer().GetResources()
		resources.Limits = append(slices.Clone(resources.GetLimits()),
			&core.Resources_ResourceEntry{Name: core.Resources_GPU, Value: "1"})
	}}
}

func groupOf(pod *v1.Pod) string {
	return strings.ToLower(pod.Labels["training.kubeflow.org/replica-type"])
}

func jobAttempt(pod *v1.Pod) int {
	return attemptOf(&v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: metav1.GetControllerOf(pod).Name}})
}

// Flyte takes a job's latest condition by its time in whole seconds, and in a tie picks the older one.
const oneTick = 1500 * time.Millisecond

// runsUntil keeps each pod of the first attempts running, and lets those of later ones succeed.
func runsUntil(attempt int) kubelet.Script {
	return func(pod *v1.Pod) *v1.PodStatus {
		if jobAttempt(pod) < attempt || (groupOf(pod) == "worker" && pod.Spec.Containers[0].Name == "mpi") {
			return kubelet.Running(pod)
		}
		time.Sleep(oneTick)
		return kubelet.Succeeded(pod)
	}
}

// member waits until all of an attempt's pods run, and returns the last one of a group.
func (e execution) member(attempt int, group string) (member *v1.Pod) {
	e.t.Helper()
	e.await(e.t, fmt.Sprintf("the pods of attempt %d", attempt), func() bool {
		pods, err := e.Kube.CoreV1().Pods(e.Namespace).List(e.t.Context(),
			metav1.ListOptions{LabelSelector: "execution-id=" + e.name})
		require.NoError(e.t, err)
		running := 0
		for _, pod := range pods.Items {
			if jobAttempt(&pod) == attempt && pod.Status.Phase == v1.PodRunning {
				if running++; groupOf(&pod) == group {
					member = &pod
				}
			}
		}
		return running == 3
	})
	time.Sleep(oneTick)
	return member
}

// groupSizes is the limit of each group in each attempt.
func (e execution) groupSizes() (sizes []map[string]string) {
	for _, pod := range e.pods() {
		for len(sizes) <= jobAttempt(pod.Pod) {
			sizes = append(sizes, map[string]string{})
		}
		sizes[jobAttempt(pod.Pod)][groupOf(pod.Pod)] = limit(pod.Spec.Containers[0])
	}
	return sizes
}

func cudaError(pod *v1.Pod) *v1.PodStatus {
	status := kubelet.Crashed(pod)
	status.ContainerStatuses[0].State.Terminated.Message = "Traceback (most recent call last):\n  File \"t.py\", line " +
		"1, in t\ntorch.OutOfMemoryError: CUDA out of memory.\n"
	return status
}

func TestOnlyTheGroupThatDiedGrows(t *testing.T) {
	t.Parallel()
	for _, kind := range jobKinds {
		t.Run(kind.taskType, func(t *testing.T) {
			t.Parallel()
			s := trainingSite(t, oomJobPlugins)
			testGroupGrowth(t, s, kind)
			testRestartedWorkers(t, s, kind)
		})
	}
}

func testGroupGrowth(t *testing.T, s site, kind jobKind) {
	// The leader crashes with each worker, as peers do.
	fail := func(e execution, attempt int, group string, death kubelet.Script) {
		leader, victim := e.member(attempt, kind.leader), e.member(attempt, group)
		if e.report(victim, death); group != kind.leader {
			_ = s.Node.SetStatus(t.Context(), leader, kubelet.Crashed(leader)) // The operator may have deleted it.
		}
	}
	for name, c := range map[string]struct {
		group                  string
		death                  kubelet.Script
		wantLeader, wantWorker string
	}{
		"a worker's OOM":   {group: "worker", death: kubelet.OOMKilled, wantLeader: "100Mi", wantWorker: "200Mi"},
		"the leader's OOM": {group: kind.leader, death: kubelet.OOMKilled, wantLeader: "200Mi", wantWorker: "100Mi"},
		"a preemption":     {group: "worker", death: kubelet.Preempted, wantLeader: "100Mi", wantWorker: "100Mi"},
		"a CUDA error":     {group: "worker", death: cudaError, wantLeader: "100Mi", wantWorker: "100Mi"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := s.launch(t, cluster.Run{
				Workflow: kind.task(t, "sigkill=true", "NEVER").Workflow(), Script: runsUntil(1),
			})
			fail(e, 0, c.group, c.death)
			assert.Equal(t, []map[string]string{
				{kind.leader: "100Mi", "worker": "100Mi"}, {kind.leader: c.wantLeader, "worker": c.wantWorker},
			}, e.succeeds().groupSizes())
			for _, pod := range e.pods() {
				others := pod.Spec.Containers[0].Resources.Limits
				assert.Equal(t, "100m", others.Cpu().String())
				assert.Equal(t, "1", others.Name("nvidia.com/gpu", resource.DecimalSI).String())
			}
			assert.Contains(t, s.cli(t, "attempts", e.name),
				fmt.Sprintf("%s 1x%s, worker 2x%s", kind.leader, c.wantLeader, c.wantWorker))
		})
	}

	t.Run("the ceiling, on the OOM budget", func(t *testing.T) {
		task := kind.task(t, "limit=150Mi,retries=2", "NEVER")
		task.Retries = 0
		e := s.launch(t, cluster.Run{Workflow: task.Workflow(), Script: runsUntil(9)})
		fail(e, 0, "worker", kubelet.OOMKilled)
		fail(e, 1, "worker", kubelet.OOMKilled)
		failure := e.fails()
		assert.Equal(t, "OOMKilled", failure.GetCode())
		assert.Contains(t, failure.GetMessage(),
			"worker: OOMKilled at 150Mi; the policy's limit of 150Mi leaves no room to grow (tried 100Mi, 150Mi)")
	})
}

func TestAGrownJobMeetsWalls(t *testing.T) {
	t.Parallel()
	kind := jobKinds[0]
	for wall, c := range map[string]struct {
		build func(*testing.T, site)
		// tried is the workers' size in each attempt.
		tried []string
	}{
		"LimitRange": {build: func(t *testing.T, s site) {
			s.limitContainersTo(t, "300Mi")
		}, tried: []string{"100Mi", "300Mi"}},
		"not in our house": {build: func(t *testing.T, s site) {
			s.denyPodsAbove(t, "300Mi", metav1.StatusReasonForbidden)
		}, tried: []string{"100Mi"}},
	} {
		t.Run(wall, func(t *testing.T) {
			s := trainingSite(t, oomJobPlugins)
			c.build(t, s)
			task := kind.task(t, "factor=4,retries=3", "NEVER")
			task.Retries = 0
			e := s.launch(t, cluster.Run{Workflow: task.Workflow(), Script: runsUntil(9)})
			for attempt, size := range c.tried {
				worker := e.member(attempt, "worker")
				assert.Equal(t, size, limit(worker.Spec.Containers[0]))
				e.report(worker, kubelet.OOMKilled)
			}
			message := e.fails().GetMessage()
			assert.Contains(t, message, "OOMKilled at "+strings.Join(c.tried, ", ")+"; the retry needs")
			assert.Contains(t, message, wall)
			assert.Len(t, e.groupSizes(), len(c.tried))
		})
	}
}

func restartedAfterOOM(pod *v1.Pod) *v1.PodStatus {
	status := kubelet.Running(pod)
	status.ContainerStatuses[0].LastTerminationState = kubelet.OOMKilled(pod).ContainerStatuses[0].State
	return status
}

func testRestartedWorkers(t *testing.T, s site, kind jobKind) {
	// killWorker returns once the killed pod is gone and the job runs with a new one.
	killWorker := func(e execution) {
		victim := e.member(0, "worker")
		if kind.taskType == "mpi" {
			// Its controller fails the job for a failed worker and never deletes one. Here the kubelet
			// restarts the container, and then the pod is lost.
			e.report(victim, restartedAfterOOM)
			require.NoError(t, s.Kube.CoreV1().Pods(s.Namespace).Delete(t.Context(), victim.Name, metav1.DeleteOptions{}))
		} else {
			e.report(victim, kubelet.OOMKilled)
		}
		s.await(t, "a new worker", func() bool { return e.member(0, "worker").UID != victim.UID })
	}

	t.Run("killed pods that are deleted count once", func(t *testing.T) {
		e := s.launch(t, cluster.Run{Workflow: kind.task(t, "factor=2", "ON_FAILURE").Workflow(), Script: runsUntil(1)})
		killWorker(e)
		killWorker(e)
		s.await(t, "the kill to be stored", func() bool { return strings.Contains(e.record(), `"seen"`) })
		s.restart(t, oomJobPlugins)
		e.report(e.member(0, kind.leader), kubelet.Crashed)
		assert.Equal(t, map[string]string{kind.leader: "100Mi", "worker": "200Mi"}, e.succeeds().groupSizes()[1])
		assert.EqualValues(t, 1, reportIn(e.events(core.TaskExecution_SUCCEEDED)[0]).OOMCount)
	})

	t.Run("a job that survived a kill at the ceiling is retried after a preemption", func(t *testing.T) {
		e := s.launch(t, cluster.Run{Workflow: kind.task(t, "limit=100Mi", "ON_FAILURE").Workflow(), Script: runsUntil(1)})
		killWorker(e)
		s.await(t, "the kill to be stored", func() bool { return strings.Contains(e.record(), `"seen"`) })
		e.report(e.member(0, kind.leader), kubelet.Preempted)
		assert.Len(t, e.succeeds().groupSizes(), 2)
	})

	t.Run("a job that survives a kill is left running", func(t *testing.T) {
		e := s.launch(t, cluster.Run{Workflow: kind.task(t, "limit=100Mi", "ON_FAILURE").Workflow(), Script: runsUntil(1)})
		killWorker(e)
		s.await(t, "the kill to be stored", func() bool { return strings.Contains(e.record(), `"seen"`) })
		e.report(e.member(0, kind.leader), kubelet.Succeeded)
		assert.Len(t, e.succeeds().groupSizes(), 1)
	})
}

func TestWithNoPolicyEachJobEqualsStock(t *testing.T) {
	t.Parallel()
	require.NoError(t, installTrainingOperator())
	client, err := dynamic.NewForConfig(local.Config)
	require.NoError(t, err)
	jobs := func(plugins string) (specs []string) {
		s := newSite(t, plugins)
		for _, kind := range jobKinds {
			e := s.launch(t, cluster.Run{Name: kind.taskType, Workflow: kind.task(t, "", "NEVER").Workflow()})
			jobs := client.Resource(schema.GroupVersionResource{
				Group: "kubeflow.org", Version: "v1", Resource: kind.resource,
			}).Namespace(s.Namespace)
			s.await(t, "the job", func() bool {
				job, err := jobs.Get(t.Context(), e.name+"-n0-0", metav1.GetOptions{})
				if err == nil {
					specs = append(specs, e.comparable([]any{job.GetLabels(), job.GetAnnotations(), job.Object["spec"]}))
				}
				return err == nil
			})
		}
		return specs
	}
	assert.Equal(t, jobs(stockJobPlugins), jobs(oomJobPlugins))
}
