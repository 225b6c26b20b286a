package e2e_test

import (
	"os"
	"strings"
	"testing"

	"github.com/flyteorg/flyte/flyteidl/clients/go/coreutils"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flytestdlib/utils"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/flow"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
)

var growing = flow.Task{Retries: 3, Policy: "factor=2"}

// byNode gives some nodes a script. The others succeed.
func byNode(scripts map[string]kubelet.Script) kubelet.Script {
	return func(pod *v1.Pod) *v1.PodStatus {
		if script := scripts[nodeOf(pod)]; script != nil {
			return script(pod)
		}
		return kubelet.Succeeded(pod)
	}
}

func withOutput(template *core.TaskTemplate) {
	integer := &core.LiteralType{Type: &core.LiteralType_Simple{Simple: core.SimpleType_INTEGER}}
	template.Interface.Outputs.Variables = map[string]*core.Variable{"o0": {Type: integer}}
}

func TestEveryKindOfNodeGrows(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	once, twice := []string{"100Mi"}, []string{"100Mi", "200Mi", "400Mi"}
	needs := kubelet.Needs("300Mi")

	t.Run("after a finished node, which does not run again", func(t *testing.T) {
		e := s.launch(t, cluster.Run{
			Workflow: flow.Sequence(growing.Step(), growing.Step()), Script: byNode(map[string]kubelet.Script{"n1": needs}),
		})
		assert.Equal(t, map[string][]string{"n0": once, "n1": twice}, e.succeeds().sizesByNode())
	})
	t.Run("in a subworkflow", func(t *testing.T) {
		e := s.launch(t, cluster.Run{Workflow: flow.Sequence(growing.Workflow().Step()), Script: needs})
		assert.Equal(t, twice, e.succeeds().sizes())
	})
	t.Run("in a conditional", func(t *testing.T) {
		e := s.launch(t, cluster.Run{Workflow: flow.Sequence(flow.If(growing.Step())), Script: needs})
		assert.Equal(t, twice, e.succeeds().sizes())
	})
	t.Run("in a map, where only the elements that died do", func(t *testing.T) {
		e := s.launch(t, cluster.Run{Workflow: flow.Sequence(flow.Map(growing, 3)), Script: byNode(map[string]kubelet.Script{
			"n0-0-n1": needs, "n0-0-n2": inTurn(s.raises("MemoryError", core.ContainerError_NON_RECOVERABLE), kubelet.Succeeded),
		})})
		assert.Equal(t, map[string][]string{"n0-0-n0": once, "n0-0-n1": twice, "n0-0-n2": {"100Mi", "200Mi"}},
			e.succeeds().sizesByNode())
	})
	t.Run("as a dynamic parent and as its child", func(t *testing.T) {
		child := flow.Task{Name: "child", Retries: 3, Policy: "factor=3"}.Workflow()
		parent := inTurn(kubelet.OOMKilled, func(pod *v1.Pod) *v1.PodStatus {
			s.writeOutput(pod, "futures.pb",
				&core.DynamicJobSpec{Nodes: child.Template.GetNodes(), Tasks: child.Tasks, MinSuccesses: 1})
			return kubelet.Succeeded(pod)
		})
		e := s.launch(t, cluster.Run{
			Workflow: growing.Workflow(), Script: byNode(map[string]kubelet.Script{"n0": parent, "n0-1-n0": needs}),
		})
		assert.Equal(t, map[string][]string{"n0": {"100Mi", "200Mi"}, "n0-1-n0": {"100Mi", "300Mi"}},
			e.succeeds().sizesByNode())
	})
	t.Run("from a resource override", func(t *testing.T) {
		step := growing.Step()
		step.Node.GetTaskNode().Overrides = &core.TaskNodeOverrides{Resources: flow.Resources("250Mi")}
		assert.Equal(t, []string{"250Mi", "500Mi"},
			s.launch(t, cluster.Run{Workflow: flow.Sequence(step), Script: needs}).succeeds().sizes())
	})
	t.Run("when cached, and then another policy hits the cache", func(t *testing.T) {
		cached := flow.Task{Name: "cached", Retries: 3, Policy: "factor=2", Edit: func(template *core.TaskTemplate) {
			withOutput(template)
			template.Metadata.Discoverable, template.Metadata.DiscoveryVersion = true, "1"
		}}
		script := func(pod *v1.Pod) *v1.PodStatus {
			s.writeOutput(pod, "outputs.pb", coreutils.MustMakeLiteral(map[string]any{"o0": 7}).GetMap())
			return needs(pod)
		}
		assert.Equal(t, twice, s.launch(t, cluster.Run{Workflow: cached.Workflow(), Script: script}).succeeds().sizes())
		cached.Policy = "factor=3"
		assert.Empty(t, s.launch(t, cluster.Run{Workflow: cached.Workflow(), Script: script}).succeeds().pods())
	})
}

func memoryOf(size string) v1.ResourceRequirements {
	list := v1.ResourceList{v1.ResourceMemory: resource.MustParse(size)}
	return v1.ResourceRequirements{Requests: list, Limits: list}
}

// withSidecar is a task with a pod template, as flytekit registers one.
func withSidecar(t *testing.T, policy string, edit func(*v1.PodSpec)) flow.Task {
	spec := v1.PodSpec{Containers: []v1.Container{
		{Name: "cache", Image: "example/cache:1", Command: []string{"cache"}, Resources: memoryOf("64Mi")},
		{Name: "primary", Image: "example/task:1", Command: []string{"task"}, Resources: memoryOf("100Mi")},
	}}
	edit(&spec)
	encoded, err := utils.MarshalObjToStruct(spec)
	require.NoError(t, err)
	return flow.Task{Type: "python-task", Retries: 3, Policy: policy, Edit: func(template *core.TaskTemplate) {
		template.Config = map[string]string{"primary_container_name": "primary"}
		template.Target = &core.TaskTemplate_K8SPod{K8SPod: &core.K8SPod{PodSpec: encoded}}
	}}
}

func limits(pod *v1.Pod) map[string]string {
	sizes := map[string]string{}
	for _, container := range append(pod.Spec.InitContainers[:len(pod.Spec.InitContainers):len(pod.Spec.InitContainers)],
		pod.Spec.Containers...) {
		sizes[container.Name] = limit(container)
	}
	return sizes
}

func killed(container string) kubelet.Script {
	return func(pod *v1.Pod) *v1.PodStatus { return kubelet.Ended(pod, container, 137, "OOMKilled") }
}

func TestOnlyTheContainerThatDiedGrows(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	sidecarLivesOn := func(pod *v1.Pod) *v1.PodStatus {
		status := kubelet.Running(pod)
		status.ContainerStatuses[1] = killed("primary")(pod).ContainerStatuses[1]
		return status
	}

	t.Run("in a pod template", func(t *testing.T) {
		shared := resource.MustParse("32Mi")
		task := withSidecar(t, "factor=2", func(spec *v1.PodSpec) {
			spec.Resources = &v1.ResourceRequirements{Limits: memoryOf("200Mi").Limits}
			spec.Volumes = []v1.Volume{
				{
					Name: "shm", VolumeSource: v1.VolumeSource{
						EmptyDir: &v1.EmptyDirVolumeSource{Medium: v1.StorageMediumMemory, SizeLimit: &shared},
					},
				},
			}
		})
		e := s.launch(t, cluster.Run{
			Workflow: task.Workflow(), Script: inTurn(killed("cache"), killed("primary"), kubelet.Succeeded),
		}).succeeds()
		assert.Equal(t, map[string]string{"cache": "128Mi", "primary": "100Mi"}, limits(e.pod(1)))
		assert.Equal(t, map[string]string{"cache": "128Mi", "primary": "200Mi"}, limits(e.pod(2)))
		assert.Equal(t, "364Mi", e.pod(2).Spec.Resources.Limits.Memory().String())
		assert.Equal(t, "32Mi", e.pod(2).Spec.Volumes[0].EmptyDir.SizeLimit.String())
	})

	task := withSidecar(t, "limit=200Mi", func(*v1.PodSpec) {})
	for name, workflow := range map[string]flow.Workflow{
		"a task": task.Workflow(), "a map element": flow.Sequence(flow.Map(task, 1)),
	} {
		t.Run("and no pod is left when the sidecar of "+name+" lives on", func(t *testing.T) {
			e := s.launch(t, cluster.Run{Workflow: workflow, Script: sidecarLivesOn})
			assert.Contains(t, e.fails().GetMessage(), "the policy's limit of 200Mi")
			require.Len(t, e.pods(), 4)
			assert.Equal(t, map[string]string{"cache": "64Mi", "primary": "200Mi"}, limits(e.pod(1)))
			for _, pod := range e.pods() {
				_, err := s.Kube.CoreV1().Pods(s.Namespace).Get(t.Context(), pod.Name, metav1.GetOptions{})
				assert.True(t, apierrors.IsNotFound(err), "%s is still there", pod.Name)
			}
		})
	}

	t.Run("in a raw container with copilot", func(t *testing.T) {
		raw := flow.Task{Type: "raw-container", Retries: 3, Policy: "factor=2", Edit: func(template *core.TaskTemplate) {
			template.GetContainer().DataConfig = &core.DataLoadingConfig{Enabled: true, InputPath: "/inputs"}
		}}
		const downloader = "flyte-copilot-downloader"
		e := s.launch(t, cluster.Run{
			Workflow: flow.Sequence(flow.Map(raw, 1)), Script: inTurn(killed(downloader), kubelet.OOMKilled, kubelet.Succeeded),
		}).succeeds()
		assert.Equal(t, []string{"100Mi", "100Mi", "200Mi"}, e.sizes())
		var sizes []string
		for _, pod := range e.pods() {
			sizes = append(sizes, limits(pod.Pod)[downloader])
		}
		assert.Equal(t, "128Mi 256Mi 256Mi", strings.Join(sizes, " "))
	})
}

func TestWhatARealNodeDoes(t *testing.T) {
	t.Parallel()
	s := newSite(t, impatient)

	t.Run("a limit too small for the sandbox ends the task", func(t *testing.T) {
		e := s.launch(t, cluster.Run{Workflow: flow.Task{Memory: "4Mi", Policy: "retries=3"}.Workflow()})
		assert.Contains(t, e.fails().GetMessage(), "stuck in ContainerCreating: its memory limit of 4Mi is too small")
		assert.Len(t, e.pods(), 1)
	})
	s.restart(t)
	t.Run("a pod's own limit grows, and a pod template gets the log tail that a policy asks for", func(t *testing.T) {
		task := withSidecar(t, "factor=2,messages=no room", func(spec *v1.PodSpec) {
			spec.Resources = &v1.ResourceRequirements{Limits: memoryOf("200Mi").Limits}
			spec.Containers[0].Resources, spec.Containers[0].TerminationMessagePolicy = v1.ResourceRequirements{},
				v1.TerminationMessageReadFile
		})
		e := s.launch(t, cluster.Run{
			Workflow: task.Workflow(), Script: inTurn(killed("cache"), kubelet.Succeeded),
		}).succeeds()
		grown := e.pod(1).Spec
		assert.Equal(t, "400Mi", grown.Resources.Limits.Memory().String())
		assert.Equal(t, map[string]string{"cache": "0", "primary": "100Mi"}, limits(e.pod(1)))
		assert.Equal(t, v1.TerminationMessageReadFile, grown.Containers[0].TerminationMessagePolicy,
			"the user's choice stands")
		assert.Equal(t, v1.TerminationMessageFallbackToLogsOnError, grown.Containers[1].TerminationMessagePolicy)
	})
	for shape, workflow := range shapes {
		t.Run("a native sidecar's kill is noted before it is erased, in a "+shape, func(t *testing.T) {
			task := withSidecar(t, "factor=2", func(spec *v1.PodSpec) {
				spec.Containers[1].Command = append(spec.Containers[1].Command, "{{.outputPrefix}}")
				spec.InitContainers, spec.Containers = spec.Containers[:1], spec.Containers[1:]
				spec.InitContainers[0].RestartPolicy = ptr.To(v1.ContainerRestartPolicyAlways)
			})
			restarted := func(pod *v1.Pod) *v1.PodStatus {
				status := kubelet.Running(pod)
				status.InitContainerStatuses[0].State, status.InitContainerStatuses[0].RestartCount = status.ContainerStatuses[0].State, 1
				status.InitContainerStatuses[0].LastTerminationState = kubelet.OOMKilled(pod).ContainerStatuses[0].State
				return status
			}
			e := s.launch(t, cluster.Run{Workflow: workflow(task), Script: inTurn(restarted, kubelet.Succeeded)})
			first := e.pod(0)
			s.await(t, "the kill to be stored", func() bool {
				stored, _ := os.ReadFile(s.recordPath(first))
				return strings.Contains(e.record()+string(stored), `"seen"`)
			})
			s.restart(t)
			e.report(first, func(pod *v1.Pod) *v1.PodStatus {
				status := kubelet.Crashed(pod)
				status.InitContainerStatuses[0].RestartCount = 1
				return status
			})
			assert.Equal(t, map[string]string{"cache": "128Mi", "primary": "100Mi"}, limits(e.succeeds().pod(1)))
		})
	}
}
