package kubelet

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Running is the status of a pod whose containers have all started.
func Running(pod *v1.Pod) *v1.PodStatus {
	now := metav1.Now()
	status := &v1.PodStatus{Phase: v1.PodRunning, StartTime: &now}
	for _, container := range pod.Spec.InitContainers {
		status.InitContainerStatuses = append(status.InitContainerStatuses, v1.ContainerStatus{
			Name: container.Name, State: terminated(0, "Completed"), Resources: container.Resources.DeepCopy(),
		})
	}
	for _, container := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, v1.ContainerStatus{
			Name: container.Name, State: v1.ContainerState{Running: &v1.ContainerStateRunning{StartedAt: now}},
			Resources: container.Resources.DeepCopy(),
		})
	}
	return status
}

func terminated(code int32, reason string) v1.ContainerState {
	now := metav1.Now()
	return v1.ContainerState{
		Terminated: &v1.ContainerStateTerminated{ExitCode: code, Reason: reason, StartedAt: now, FinishedAt: now},
	}
}

// Ended is the status of a pod in which one container ended as given, and the others cleanly.
func Ended(pod *v1.Pod, container string, code int32, reason string) *v1.PodStatus {
	status := Running(pod)
	if i := slices.IndexFunc(pod.Spec.InitContainers, func(c v1.Container) bool { return c.Name == container }); i >= 0 {
		status.InitContainerStatuses[i].State = terminated(code, reason)
		return failedInInit(status, i)
	}
	for i := range status.ContainerStatuses {
		if status.ContainerStatuses[i].State = terminated(0, "Completed"); status.ContainerStatuses[i].Name == container {
			status.ContainerStatuses[i].State = terminated(code, reason)
		}
	}
	status.Phase = phaseOf(status.ContainerStatuses)
	return status
}

// Succeeded is a Script.
func Succeeded(pod *v1.Pod) *v1.PodStatus { return Ended(pod, "", 0, "") }

// OOMKilled is a Script that kills the first container.
func OOMKilled(pod *v1.Pod) *v1.PodStatus {
	return Ended(pod, pod.Spec.Containers[0].Name, 137, "OOMKilled")
}

// Crashed is a Script in which the first container exits 1.
func Crashed(pod *v1.Pod) *v1.PodStatus { return Ended(pod, pod.Spec.Containers[0].Name, 1, "Error") }

// Preempted is a Script in which the node shuts down.
func Preempted(pod *v1.Pod) *v1.PodStatus {
	status := Ended(pod, pod.Spec.Containers[0].Name, 137, "Error")
	status.Reason, status.Message = "Terminated", "Pod was terminated in response to imminent node shutdown."
	return status
}

// Evicted returns a Script in which the node runs low while the first container uses the given memory.
// The kubelet then loses track of the container.
func Evicted(usage string) Script {
	return func(pod *v1.Pod) *v1.PodStatus {
		victim, status := pod.Spec.Containers[0], &v1.PodStatus{Phase: v1.PodFailed, Reason: "Evicted"}
		status.Message = fmt.Sprintf("The node was low on resource: memory. Container %s was using %s, request is %s, has "+
			"larger consumption of memory. ",
			victim.Name, usage, victim.Resources.Requests.Memory())
		status.Conditions = []v1.PodCondition{
			{Type: v1.DisruptionTarget, Status: v1.ConditionTrue, Reason: "TerminationByKubelet", Message: status.Message},
		}
		lost := v1.ContainerState{Terminated: &v1.ContainerStateTerminated{ExitCode: 137, Reason: "ContainerStatusUnknown"}}
		for _, container := range pod.Spec.Containers {
			status.ContainerStatuses = append(status.ContainerStatuses,
				v1.ContainerStatus{Name: container.Name, State: lost, LastTerminationState: lost, RestartCount: 1})
		}
		return status
	}
}

// OutOfDisk is a Script in which the pod passes the first container's ephemeral-storage limit.
func OutOfDisk(pod *v1.Pod) *v1.PodStatus {
	status := Ended(pod, pod.Spec.Containers[0].Name, 137, "Error")
	status.Reason = "Evicted"
	status.Message = fmt.Sprintf("Pod ephemeral local storage usage exceeds the total limit of containers %s. ",
		pod.Spec.Containers[0].Resources.Limits.StorageEphemeral())
	return status
}

// Writes returns a Script that evicts the pod if its disk limit is below size, and otherwise runs next.
func Writes(size string, next Script) Script {
	return func(pod *v1.Pod) *v1.PodStatus {
		if pod.Spec.Containers[0].Resources.Limits.StorageEphemeral().Cmp(resource.MustParse(size)) < 0 {
			return OutOfDisk(pod)
		}
		return next(pod)
	}
}

// Creating is the status of a pod that has a node but no sandbox.
func Creating(pod *v1.Pod) *v1.PodStatus {
	now := metav1.Now()
	status := &v1.PodStatus{Phase: v1.PodPending, Conditions: []v1.PodCondition{
		{Type: v1.PodReadyToStartContainers, Status: v1.ConditionFalse, LastTransitionTime: now},
		{Type: v1.PodReady, Status: v1.ConditionFalse, Reason: "ContainersNotReady", LastTransitionTime: now},
	}}
	for _, container := range pod.Spec.Containers {
		waiting := v1.ContainerState{Waiting: &v1.ContainerStateWaiting{Reason: "ContainerCreating"}}
		status.ContainerStatuses = append(status.ContainerStatuses, v1.ContainerStatus{Name: container.Name, State: waiting})
	}
	return status
}

// Pending is a Script that leaves the pod to the test.
func Pending(*v1.Pod) *v1.PodStatus { return nil }

// Needs returns a Script that kills the first container if its limit is below memory.
func Needs(memory string) Script {
	return func(pod *v1.Pod) *v1.PodStatus {
		if pod.Spec.Containers[0].Resources.Limits.Memory().Cmp(resource.MustParse(memory)) < 0 {
			return OOMKilled(pod)
		}
		return Succeeded(pod)
	}
}
