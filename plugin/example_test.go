package plugin_test

import (
	"context"
	"fmt"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core/mocks"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-oom/flyte-oom/plugin"
	"github.com/flyte-oom/flyte-oom/plugin/flytek8s"
)

// jvmPlugin is the interesting part of a third party's k8s.Plugin. It sizes the heap to the container.
// Its author registers it with propeller.Wrap.
type jvmPlugin struct{}

func (jvmPlugin) BuildResource(_ context.Context, task core.TaskExecutionContext) (client.Object, error) {
	resources := v1.ResourceRequirements{Limits: v1.ResourceList{v1.ResourceMemory: resource.MustParse("1Gi")}}
	if conf, ok := plugin.OnOOMConfFrom(task); ok {
		resources = flytek8s.ApplyToResources(conf, plugin.ContainerID{}, resources)
	}
	heap := fmt.Sprintf("-Xmx%dm", plugin.SizeOf(resources).Limit>>20*3/4)
	return &v1.Pod{
		Spec: v1.PodSpec{Containers: []v1.Container{{Name: "jvm", Command: []string{"java", heap}, Resources: resources}}},
	}, nil
}

func Example() {
	// Propeller makes these contexts.
	first := &mocks.TaskExecutionContext{}
	first.EXPECT().TaskExecutionMetadata().Return(&mocks.TaskExecutionMetadata{})
	afterOOM := plugin.WithOnOOMConf(first, plugin.OnOOMConf{
		Factor: 2, Limit: resource.MustParse("16Gi"), OOMCount: 1,
		Sizes: map[plugin.ContainerID]plugin.Size{{}: {Limit: 2 << 30}},
	})

	for _, task := range []core.TaskExecutionContext{first, afterOOM} {
		pod, _ := jvmPlugin{}.BuildResource(context.Background(), task)
		container := pod.(*v1.Pod).Spec.Containers[0]
		fmt.Println(container.Resources.Limits.Memory(), container.Command)
	}
	// Output:
	// 1Gi [java -Xmx768m]
	// 2Gi [java -Xmx1536m]
}
