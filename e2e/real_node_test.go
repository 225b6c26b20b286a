//go:build node

package e2e_test

import (
	"context"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/flow"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
	"github.com/flyte-oom/flyte-oom/idl"
)

// The tests in files with the tag node share one guest, and run one after another. Run them with make test-node.
var startGuest = sync.OnceValues(func() (*cluster.Guest, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	return local.StartGuest(ctx)
})

type realSite struct {
	site
	guest *cluster.Guest
}

func newRealSite(t *testing.T, configs ...string) realSite {
	guest, err := startGuest()
	require.NoError(t, err)
	s := realSite{newSite(t, configs...), guest}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("the kubelet's log ends with:\n" + guest.LogTail())
		}
	})
	return s
}

// run leaves the pods to the guest. The stand-in node only notes them.
func (s realSite) run(t *testing.T, task flow.Task) execution {
	return s.launch(t, cluster.Run{Workflow: task.Workflow(), Script: kubelet.Pending})
}

// shell is a container of the guest's image, in which hog holds the given number of mebibytes.
func shell(name, size, script string) v1.Container {
	container := v1.Container{Name: name, Image: "example/task:1", Command: []string{"sh", "-c", script}}
	if size != "" {
		container.Resources = memoryOf(size)
		// The guest has one core, which equal requests share fairly.
		container.Resources.Requests[v1.ResourceCPU] = resource.MustParse("100m")
	}
	return container
}

// podTask has no retries of its own.
func podTask(t *testing.T, policy string, spec v1.PodSpec) flow.Task {
	spec.TerminationGracePeriodSeconds = ptr.To[int64](1)
	task := withSidecar(t, policy, func(edited *v1.PodSpec) { *edited = spec })
	task.Retries = 0
	return task
}

func only(primary v1.Container) v1.PodSpec { return v1.PodSpec{Containers: []v1.Container{primary}} }

// firstAttempt starts a script's part that later attempts skip.
const firstAttempt = `[ "$FLYTE_ATTEMPT_NUMBER" != 0 ] || `

func TestOnARealNodeWhatDiedGrows(t *testing.T) {
	s := newRealSite(t, operatorBudget)

	t.Run("a container with no retries, on the OOM budget", func(t *testing.T) {
		e := s.run(t, flow.Task{Command: []string{"hog", "300"}}).succeeds()
		assert.Equal(t, []string{"100Mi", "200Mi", "400Mi"}, e.sizes())
	})

	native := shell("helper", "64Mi", "hog 100 1; exec pause")
	native.RestartPolicy = ptr.To(v1.ContainerRestartPolicyAlways)
	filler := shell("primary", "100Mi", "dd if=/dev/zero of=/scratch/file bs=1M count=150")
	filler.VolumeMounts = []v1.VolumeMount{{Name: "scratch", MountPath: "/scratch"}}
	for name, c := range map[string]struct {
		spec v1.PodSpec
		want map[string]string
	}{
		"a child process": {
			spec: only(shell("primary", "100Mi", "hog 150; exit $?")), want: map[string]string{"primary": "200Mi"},
		},
		"an init container": {
			spec: v1.PodSpec{
				InitContainers: []v1.Container{shell("fetch", "64Mi", "hog 100")},
				Containers:     []v1.Container{shell("primary", "100Mi", "true")},
			},
			want: map[string]string{"fetch": "128Mi", "primary": "100Mi"},
		},
		"a sidecar": {
			spec: v1.PodSpec{
				Containers: []v1.Container{shell("helper", "64Mi", "hog 100"), shell("primary", "100Mi", "sleep 10")},
			},
			want: map[string]string{"helper": "128Mi", "primary": "100Mi"},
		},
		"a native sidecar, whose kill the kubelet erases": {
			spec: v1.PodSpec{
				InitContainers: []v1.Container{native},
				Containers:     []v1.Container{shell("primary", "100Mi", firstAttempt+"{ sleep 15; exit 1; }")},
			},
			want: map[string]string{"helper": "128Mi", "primary": "100Mi"},
		},
		"a memory-backed volume": {
			spec: v1.PodSpec{Containers: []v1.Container{filler},
				Volumes: []v1.Volume{{Name: "scratch", VolumeSource: v1.VolumeSource{
					EmptyDir: &v1.EmptyDirVolumeSource{Medium: v1.StorageMediumMemory, SizeLimit: ptr.To(resource.MustParse("1Gi"))},
				}}}},
			want: map[string]string{"primary": "200Mi"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := s.run(t, podTask(t, "", c.spec)).succeeds()
			require.Len(t, e.pods(), 2, e.reasons())
			assert.Equal(t, c.want, limits(e.pod(1)))
		})
	}

	t.Run("a pod's own limit", func(t *testing.T) {
		e := s.run(t, podTask(t, "", v1.PodSpec{
			Resources:  &v1.ResourceRequirements{Limits: memoryOf("100Mi").Limits},
			Containers: []v1.Container{shell("helper", "", "hog 150"), shell("primary", "32Mi", "sleep 10")},
		})).succeeds()
		require.Len(t, e.pods(), 2, e.reasons())
		assert.Equal(t, "200Mi", e.pod(1).Spec.Resources.Limits.Memory().String())
	})

	t.Run("the request, after a memory eviction", func(t *testing.T) {
		greedy := shell("primary", "100Mi", firstAttempt+"exec hog 1650 300 10")
		greedy.Resources.Limits = memoryOf("4Gi").Limits
		e := s.run(t, podTask(t, "", only(greedy))).succeeds()
		// The kubelet's sample of its use may be some seconds old.
		used := regexp.MustCompile(`Evicted while using (\S+)`).FindStringSubmatch(e.reasons())
		require.NotNil(t, used, e.reasons())
		assert.Greater(t, idl.MemoryBytes(used[1]), 500*idl.Mi)
		assert.InDelta(t, idl.MemoryBytes(used[1]), idl.MemoryBytes(request(e.pod(1))), float64(idl.Mi))
		assert.Equal(t, []string{"4Gi", "4Gi"}, e.sizes())
		require.NoError(t, s.guest.AwaitCondition(patient(t), v1.NodeMemoryPressure, v1.ConditionFalse))
	})
}

func TestOnARealNodeOtherEndsDoNotGrow(t *testing.T) {
	s := newRealSite(t, "plugins: {oom: {unschedulable-timeout: 20s}}")

	t.Run("a preemption, even with sigkill=true", func(t *testing.T) {
		e := s.run(t, podTask(t, "retries=3,sigkill=true", only(shell("primary", "400Mi", firstAttempt+"exec hog 10 600"))))
		s.await(t, "the task to run", func() bool { return len(e.events(core.TaskExecution_RUNNING)) > 0 })
		_, err := s.Kube.SchedulingV1().PriorityClasses().Create(t.Context(),
			&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "urgent"}, Value: 1000}, metav1.CreateOptions{})
		require.NoError(t, err)
		urgent := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "urgent"}, Spec: only(shell("urgent", "1500Mi", "true"))}
		urgent.Spec.PriorityClassName, urgent.Spec.RestartPolicy = "urgent", v1.RestartPolicyNever
		s.Node.SetScript("", kubelet.Pending)
		s.await(t, "admission to know the class", func() bool {
			_, err := s.Kube.CoreV1().Pods(s.Namespace).Create(t.Context(), urgent, metav1.CreateOptions{})
			return err == nil
		})
		assert.Equal(t, []string{"400Mi", "400Mi"}, e.succeeds().sizes())
		assert.Contains(t, e.reasons(), "PreemptionByScheduler")
	})
	t.Run("a liveness kill", func(t *testing.T) {
		probed := shell("primary", "100Mi", firstAttempt+"exec hog 10 600")
		probed.LivenessProbe = &v1.Probe{PeriodSeconds: 2, FailureThreshold: 1, TimeoutSeconds: 30,
			ProbeHandler: v1.ProbeHandler{
				Exec: &v1.ExecAction{Command: []string{"sh", "-c", firstAttempt + "false"}},
			}}
		e := s.run(t, podTask(t, "retries=3", only(probed))).succeeds()
		assert.Equal(t, []string{"100Mi", "100Mi"}, e.sizes())
		assert.Contains(t, e.reasons(), "does not prove an OOM")
	})
	t.Run("a grown pod that the scheduler cannot place", func(t *testing.T) {
		e := s.run(t, flow.Task{Memory: "200Mi", Policy: "retries=3,factor=10", Command: []string{"hog", "250"}})
		assert.Regexp(t, "OOMKilled at 200Mi; the retry needs 2000Mi, but it waited 20s for a node"+
			".*Insufficient memory", e.fails().GetMessage())
	})
	t.Run("a limit too small for the sandbox", func(t *testing.T) {
		e := s.run(t, flow.Task{Memory: "1Mi", Policy: "retries=3", Command: []string{"true"}})
		assert.Contains(t, e.fails().GetMessage(), "stuck in ContainerCreating: its memory limit of 1Mi is too small")
	})
}

// inGuest makes a packaged workflow's tasks run in the guest's Python image.
func (s realSite) inGuest(t *testing.T, workflow flow.Workflow) flow.Workflow {
	template := &v1.PodTemplate{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "python-"},
		Template:   v1.PodTemplateSpec{Spec: s.guest.PythonPod(s.Site, "default")},
	}
	template, err := s.Kube.CoreV1().PodTemplates(s.Namespace).Create(t.Context(), template, metav1.CreateOptions{})
	require.NoError(t, err)
	for _, task := range workflow.Tasks {
		task.Metadata.PodTemplateName, task.GetContainer().Image = template.Name, "example/python:1"
	}
	return workflow
}

func TestOnARealNodeAFlytekitTaskGrows(t *testing.T) {
	s := newRealSite(t)
	e := s.launch(t, cluster.Run{
		Workflow: s.inGuest(t, packageExamples(t, "growing")["growing.pipeline"]), Script: kubelet.Pending,
		Inputs: literals(map[string]any{"load_mebibytes": 300, "index_mebibytes": 500}),
	})
	e.pod(2) // The whole run outlasts one wait.
	assert.Equal(t, map[string]any{"o0": int64(300), "o1": int64(600)}, e.outputs())
	assert.Equal(t, map[string][]string{"n0": {"300Mi", "600Mi"}, "n1": {"300Mi", "600Mi"}}, e.sizesByNode())
	assert.Contains(t, e.reasons(), "Out-of-memory exception at 300Mi; retrying with 600Mi")
}
