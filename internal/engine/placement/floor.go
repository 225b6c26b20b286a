package placement

import (
	"math"

	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
)

// Floor is how low a container's request may go. The zero value sets no bound.
type Floor struct {
	// Fixed says why the request must stay as it is, or is empty.
	Fixed string
	// Bytes and Ratio, the most for limit ÷ request, are a LimitRange's.
	Bytes int64
	Ratio float64
	// CPU and CPURatio are the same for a CPU request, in millicores.
	CPU      int64
	CPURatio float64
}

// RequestFor returns the least request that goes with a limit.
func (f Floor) RequestFor(limit int64) int64 {
	if f.Ratio < 1 {
		return f.Bytes
	}
	return max(f.Bytes, sizing.WholeMi(int64(math.Ceil(float64(limit)/f.Ratio))))
}

// CPURequestFor returns the least CPU request that goes with a container's CPU limit.
func (f Floor) CPURequestFor(container *v1.Container) int64 {
	if f.CPURatio < 1 {
		return f.CPU
	}
	return max(f.CPU, int64(math.Ceil(float64(container.Resources.Limits.Cpu().MilliValue())/f.CPURatio)))
}
