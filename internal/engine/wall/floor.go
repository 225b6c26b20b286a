package wall

import (
	"math"
	"regexp"
	"strconv"

	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/internal/base/memory"
)

// Floor is how low a container's request may go. The zero value sets no bound.
type Floor struct {
	// Fixed says why the request must stay as it is, or is empty.
	Fixed string
	// Bytes and Ratio, the most for limit ÷ request, are a LimitRange's.
	Bytes int64
	Ratio float64
}

// Under returns the least request that goes with a limit.
func (f Floor) Under(limit int64) int64 {
	if f.Ratio < 1 {
		return f.Bytes
	}
	return max(f.Bytes, memory.WholeMi(int64(math.Ceil(float64(limit)/f.Ratio))))
}

// FloorOfPod has what the pod itself says.
func FloorOfPod(pod *v1.Pod) Floor {
	switch {
	case asksForDevices(pod):
		return Floor{Fixed: "it asks for a GPU or another device, which an eviction would waste"}
	case pod.Spec.Resources != nil:
		return Floor{Fixed: "its pod has resources of its own"}
	default:
		return Floor{}
	}
}

var (
	minimumPattern = regexp.MustCompile(`minimum memory usage per \w+ is ` + quantity)
	ratioPattern   = regexp.MustCompile(`memory max limit to request ratio per \w+ is (\d+(?:\.\d+)?)(m)?`)
)

// FloorInRefusal reads the API server's answer to a pod with a tiny request.
func FloorInRefusal(message string) (floor Floor) {
	for _, match := range minimumPattern.FindAllStringSubmatch(message, -1) {
		floor.Bytes = max(floor.Bytes, bytesOf(match[1]))
	}
	for _, match := range ratioPattern.FindAllStringSubmatch(message, -1) {
		ratio, _ := strconv.ParseFloat(match[1], 64)
		if match[2] != "" {
			ratio /= 1000
		}
		if floor.Ratio == 0 || ratio < floor.Ratio {
			floor.Ratio = ratio
		}
	}
	return floor
}

// FloorInAdmission compares such a pod with what the API server has made of it.
func FloorInAdmission(asked, admitted *v1.Pod) Floor {
	held := admitted.Spec.SchedulerName == fargateScheduler
	for _, before := range asked.Spec.Containers {
		for _, after := range admitted.Spec.Containers {
			held = held || (before.Name == after.Name && memory.SizeOf(after.Resources).Limit < memory.SizeOf(before.Resources).Limit)
		}
	}
	if held {
		return Floor{Fixed: "this platform holds a container to its request"}
	}
	return Floor{}
}
