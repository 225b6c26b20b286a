package report

import (
	"math"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyte-oom/flyte-oom/internal/base/memory"
	"github.com/flyte-oom/flyte-oom/internal/engine"
	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
)

// Requests remembers the requests that each lowered pod has had, oldest first.
type Requests struct {
	earlier *lru.Cache[types.UID, []pastRequest]
}

type pastRequest struct {
	engine.Requests
	until time.Time
}

// RequestsOf returns what a container asks for now.
func RequestsOf(container *v1.Container) engine.Requests {
	return engine.Requests{Memory: memory.SizeOf(container.Resources).Request, CPU: workload.CPURequest(container)}
}

// NewRequests knows of no pod.
func NewRequests() Requests {
	earlier, _ := lru.New[types.UID, []pastRequest](1 << 14) // It fails only for a size below one.
	return Requests{earlier}
}

// Lowered notes that a pod has had a request until now.
func (r Requests) Lowered(pod types.UID, from engine.Requests, now time.Time) {
	past, _ := r.earlier.Get(pod)
	r.earlier.Add(pod, append(slices.Clip(past), pastRequest{from, now}))
}

// Mean weighs each request of a pod that has ended by how long it ran with it. It is zero unless this process has
// lowered the pod.
func (r Requests) Mean(pod *v1.Pod, container *v1.Container) engine.Requests {
	past, _ := r.earlier.Get(pod.UID)
	from, ended := workload.Ran(pod)
	ran := ended.Sub(from).Seconds()
	if len(past) == 0 || ran <= 0 {
		return engine.Requests{}
	}
	var byteSeconds, cpuSeconds float64
	for _, request := range append(slices.Clip(past), pastRequest{RequestsOf(container), ended}) {
		held := max(min(request.until.Sub(from), ended.Sub(from)), 0)
		byteSeconds += float64(request.Memory) * held.Seconds()
		cpuSeconds += float64(request.CPU) * held.Seconds()
		from = from.Add(held)
	}
	return engine.Requests{Memory: int64(byteSeconds / ran), CPU: int64(math.Round(cpuSeconds / ran))}
}
