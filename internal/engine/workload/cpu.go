package workload

import (
	"cmp"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// CPURequest is in millicores. The API server fills in a missing request from the limit.
func CPURequest(container *v1.Container) int64 {
	return cmp.Or(container.Resources.Requests.Cpu().MilliValue(), container.Resources.Limits.Cpu().MilliValue())
}

// SetCPURequest skips a zero, and leaves the limit.
func SetCPURequest(container *v1.Container, millicores int64) {
	if millicores == 0 || millicores == CPURequest(container) {
		return
	}
	container.Resources = *container.Resources.DeepCopy() // Containers may share their lists.
	if container.Resources.Requests == nil {
		container.Resources.Requests = v1.ResourceList{}
	}
	container.Resources.Requests[v1.ResourceCPU] = *resource.NewMilliQuantity(millicores, resource.DecimalSI)
}
