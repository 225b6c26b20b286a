package sizing

import v1 "k8s.io/api/core/v1"

// StatusOf returns a container's status, or an empty one.
func StatusOf(pod *v1.Pod, name string) *v1.ContainerStatus {
	for _, statuses := range [][]v1.ContainerStatus{pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses} {
		for i := range statuses {
			if statuses[i].Name == name {
				return &statuses[i]
			}
		}
	}
	return &v1.ContainerStatus{}
}

// Actual returns the memory that a container really has. After a resize, the spec holds only what was asked for.
func Actual(pod *v1.Pod, container *v1.Container) Size {
	size := SizeOf(container.Resources)
	if resources := StatusOf(pod, container.Name).Resources; resources != nil {
		actual := SizeOf(*resources)
		if size.Request > 0 && actual.Request > 0 {
			size.Request = actual.Request
		}
		if size.Limit > 0 && actual.Limit > 0 {
			size.Limit = actual.Limit
		}
	}
	return size
}
