package resize_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine/resize"
	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
)

func resources(size string) v1.ResourceRequirements {
	list := func() v1.ResourceList { return v1.ResourceList{v1.ResourceMemory: resource.MustParse(size)} }
	return v1.ResourceRequirements{Requests: list(), Limits: list()}
}

func TestDecide(t *testing.T) {
	pending := func(observed int64) func(*v1.Pod) {
		return func(pod *v1.Pod) {
			pod.Generation, pod.Spec.Containers[0].Resources = 4, resources("400Mi")
			pod.Status.Conditions = []v1.PodCondition{
				{Type: v1.PodResizePending, Status: v1.ConditionTrue, Reason: v1.PodReasonInfeasible, ObservedGeneration: observed},
			}
		}
	}
	for name, c := range map[string]struct {
		held            int64
		edit            func(*v1.Pod)
		sizes, obstacle string
	}{
		"near":           {held: 171, edit: func(*v1.Pod) {}, sizes: "task:400Mi", obstacle: ""},
		"not near":       {held: 169, edit: func(*v1.Pod) {}, obstacle: ""},
		"a lying sample": {held: 201, edit: func(*v1.Pod) {}, obstacle: ""},
		"it has ended": {held: 190, edit: func(pod *v1.Pod) {
			pod.Status.ContainerStatuses[0].State.Running = nil
		}, obstacle: ""},
		"it is being deleted": {held: 190, edit: func(pod *v1.Pod) {
			pod.DeletionTimestamp = &metav1.Time{}
		}, obstacle: ""},
		"an old node": {held: 190, edit: func(pod *v1.Pod) {
			pod.Status.ContainerStatuses[0].Resources = nil
		}, obstacle: "Kubernetes 1.33"},
		"infeasible":         {held: 190, edit: pending(4), sizes: "task:200Mi", obstacle: "taken back"},
		"a lingering answer": {held: 190, edit: pending(3), obstacle: ""},
		"it would restart": {held: 190, edit: func(pod *v1.Pod) {
			pod.Spec.Containers[0].ResizePolicy = []v1.ContainerResizePolicy{
				{ResourceName: v1.ResourceMemory, RestartPolicy: v1.RestartContainer},
			}
		}, obstacle: "resizePolicy"},
	} {
		has := resources("200Mi")
		pod := &v1.Pod{
			Spec: v1.PodSpec{Containers: []v1.Container{{Name: "task", Resources: resources("200Mi")}}},
			Status: v1.PodStatus{
				Phase: v1.PodRunning,
				ContainerStatuses: []v1.ContainerStatus{
					{Name: "task", Resources: &has, State: v1.ContainerState{Running: &v1.ContainerStateRunning{}}},
				},
			},
		}
		workload.OfPod(pod, "task").Apply(sizing.Change{}, workload.Launched{Stamp: workload.Stamp{Resizable: true}}, false)
		c.edit(pod)
		running := resize.Target{
			Workload: workload.OfPod(pod, "task"), Stepper: sizing.Stepper{Factor: 2, Ceiling: sizing.LowestCeiling(0, 0, 0)},
		}
		step := running.Decide(resize.Samples{Bytes: map[string]int64{"task": c.held * idl.Mi}})
		assert.Equal(t, "map["+c.sizes+"]", fmt.Sprint(step.Sizes), name)
		assert.Equal(t, c.obstacle == "", step.Obstacle == "", name)
		assert.Contains(t, step.Obstacle, c.obstacle, name)
	}
}
