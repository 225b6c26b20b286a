package report

import (
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine"
	"github.com/flyte-oom/flyte-oom/internal/engine/placement"
	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
	"github.com/flyte-oom/flyte-oom/propeller/internal/attempts"
)

// RequestsOf returns what a container asks for now.
func RequestsOf(container *v1.Container) engine.Requests {
	return engine.Requests{Memory: sizing.SizeOf(container.Resources).Request, CPU: workload.CPURequest(container)}
}

// MeanRequests weighs each request of a pod that has ended by how long it ran with it. It is zero with no past ones.
func MeanRequests(past []attempts.PastRequests, pod *v1.Pod, container *v1.Container) engine.Requests {
	if len(past) == 0 {
		return engine.Requests{}
	}
	wait := placement.ReadWait(pod)
	from, ended, ran := wait.Started, wait.Ended, wait.Seconds()
	if ran == 0 {
		return engine.Requests{}
	}
	var byteSeconds, cpuSeconds float64
	for _, request := range append(slices.Clip(past), attempts.PastRequests{Requests: RequestsOf(container), Until: ended}) {
		held := max(min(request.Until.Sub(from), ended.Sub(from)), 0)
		byteSeconds += float64(request.Memory) * held.Seconds()
		cpuSeconds += float64(request.CPU) * held.Seconds()
		from = from.Add(held)
	}
	return engine.Requests{Memory: int64(byteSeconds / ran), CPU: int64(math.Round(cpuSeconds / ran))}
}
