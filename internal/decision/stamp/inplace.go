package stamp

import (
	"math/big"
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flyte-oom/flyte-oom/internal/decision/facts"
	"github.com/flyte-oom/flyte-oom/plugin"
	"github.com/flyte-oom/flyte-oom/plugin/flytek8s"
)

// LaunchLimit is the limit that we launched a container with, or zero.
func LaunchLimit(container *v1.Container) (bytes int64) {
	if i := slices.IndexFunc(container.Env, func(v v1.EnvVar) bool { return v.Name == envMemoryLimit }); i >= 0 {
		bytes, _ = strconv.ParseInt(container.Env[i].Value, 10, 64)
	}
	return bytes
}

// InPlace returns the spec with the memory that the containers really have, which a pending resize has not
// changed yet. began has the sizes at launch of those that have grown since.
func InPlace(pod *v1.Pod, primary string) (actual *v1.PodSpec, began facts.Sizes) {
	mayResize := func(c v1.Container) bool { return c.Name == primary && Read(&c).Resizable }
	// In its first generation, a pod can differ from its stamp only through a webhook.
	if pod.Generation == 1 || len(pod.Status.ContainerStatuses) == 0 || !slices.ContainsFunc(pod.Spec.Containers, mayResize) {
		return &pod.Spec, nil
	}
	actual = pod.Spec.DeepCopy()
	statuses := slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses)
	for id, container := range flytek8s.Containers("", primary, actual) {
		for _, status := range statuses {
			if status.Name == container.Name && status.Resources != nil {
				SetMemory(&container.Resources, plugin.SizeOf(*status.Resources))
			}
		}
		if size, launch := plugin.SizeOf(container.Resources), LaunchLimit(container); launch > 0 && size.Limit > launch {
			began = began.With(id, plugin.Size{Request: min(flytek8s.ScaleBytes(size.Request, big.NewRat(launch, size.Limit)), launch), Limit: launch})
		}
	}
	return actual, began
}

// SetMemory changes the request and the limit, where the container has one.
func SetMemory(resources *v1.ResourceRequirements, size plugin.Size) {
	set := func(list v1.ResourceList, bytes int64) {
		if _, has := list[v1.ResourceMemory]; has && bytes > 0 {
			list[v1.ResourceMemory] = *resource.NewQuantity(bytes, resource.BinarySI)
		}
	}
	set(resources.Requests, size.Request)
	set(resources.Limits, size.Limit)
}
