package workload

import (
	"math/big"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
)

// inPlace returns the spec with the memory that the containers really have, which a pending resize has not
// changed yet. began has the sizes at launch of those that have grown since.
func inPlace(pod *v1.Pod, primary string) (actual *v1.PodSpec, began sizing.Sizes) {
	mayResize := func(c v1.Container) bool { return c.Name == primary && textIn(&c, envResize) == "true" }
	// In its first generation, a pod can differ from its stamp only through a webhook.
	if pod.Generation == 1 || len(pod.Status.ContainerStatuses) == 0 ||
		!slices.ContainsFunc(pod.Spec.Containers, mayResize) {
		return &pod.Spec, nil
	}
	actual = pod.Spec.DeepCopy()
	for id, container := range sizing.Containers("", primary, actual) {
		size := sizing.Actual(pod, container)
		sizing.Set(&container.Resources, size)
		if limit := sizing.LaunchLimit(container); limit > 0 && size.Limit > limit {
			request := sizing.ScaleBytes(size.Request, big.NewRat(limit, size.Limit))
			began = began.With(id, sizing.Size{Request: min(request, limit), Limit: limit})
		}
	}
	return actual, began
}
