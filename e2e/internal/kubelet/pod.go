package kubelet

import (
	"context"
	"sync"

	v1 "k8s.io/api/core/v1"
)

// smallestSandbox is the least memory in which a real runtime sets up a pod.
const smallestSandbox = 5 << 20

// run takes a pod through its init containers, then its containers, and reports each change. It does not
// restart containers, so tests script the pods that have a native sidecar.
func (n *Node) run(ctx context.Context, pod *v1.Pod) {
	if limit := limitOf(pod, &pod.Spec.Containers[0]); len(pod.Spec.Containers) == 1 && limit > 0 &&
		limit < smallestSandbox {
		n.report(ctx, pod, Creating(pod))
		return
	}
	status := Running(pod)
	for i := range pod.Spec.InitContainers {
		ended := n.execute(ctx, pod, &pod.Spec.InitContainers[i])
		if status.InitContainerStatuses[i].State = (v1.ContainerState{Terminated: ended}); ended.ExitCode != 0 {
			n.report(ctx, pod, failedInInit(status, i))
			return
		}
	}
	n.report(ctx, pod, status)

	var mu sync.Mutex
	var containers sync.WaitGroup
	for i := range pod.Spec.Containers {
		containers.Go(func() {
			ended := n.execute(ctx, pod, &pod.Spec.Containers[i])
			mu.Lock()
			defer mu.Unlock()
			status.ContainerStatuses[i].State = v1.ContainerState{Terminated: ended}
			status.Phase = phaseOf(status.ContainerStatuses)
			n.report(ctx, pod, status)
		})
	}
	containers.Wait()
}

// limitOf is the container's limit in bytes, or else the pod's, or zero.
func limitOf(pod *v1.Pod, container *v1.Container) int64 {
	if limit := container.Resources.Limits.Memory().Value(); limit > 0 || pod.Spec.Resources == nil {
		return limit
	}
	return pod.Spec.Resources.Limits.Memory().Value()
}

func failedInInit(status *v1.PodStatus, index int) *v1.PodStatus {
	status.Phase = v1.PodFailed
	for _, waiting := range [][]v1.ContainerStatus{status.InitContainerStatuses[index+1:], status.ContainerStatuses} {
		for i := range waiting {
			waiting[i].State = v1.ContainerState{Waiting: &v1.ContainerStateWaiting{Reason: "PodInitializing"}}
			waiting[i].Resources = nil
		}
	}
	return status
}

func phaseOf(containers []v1.ContainerStatus) v1.PodPhase {
	phase := v1.PodSucceeded
	for _, container := range containers {
		if container.State.Terminated == nil {
			return v1.PodRunning
		}
		if container.State.Terminated.ExitCode != 0 {
			phase = v1.PodFailed
		}
	}
	return phase
}
