package floors

import (
	"cmp"
	"regexp"

	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine/placement"
)

var (
	minimumPattern = regexp.MustCompile(`minimum (memory|cpu) usage per \w+ is ([\w.]*\w)`)
	ratioPattern   = regexp.MustCompile(`(memory|cpu) max limit to request ratio per \w+ is (\d+(?:\.\d+)?m?)`)
)

// floorInRejection reads the API server's answer to a pod with tiny requests.
func floorInRejection(message string) (floor placement.Floor) {
	for _, match := range minimumPattern.FindAllStringSubmatch(message, -1) {
		if match[1] == "cpu" {
			floor.CPU.Min = max(floor.CPU.Min, idl.Millicores(match[2]))
		} else {
			floor.Memory.Min = max(floor.Memory.Min, idl.MemoryBytes(match[2]))
		}
	}
	for _, match := range ratioPattern.FindAllStringSubmatch(message, -1) {
		bounds := &floor.Memory
		if match[1] == "cpu" {
			bounds = &floor.CPU
		}
		ratio := float64(idl.Millicores(match[2])) / 1000 // A ratio is a quantity too.
		bounds.MaxRatio = min(cmp.Or(bounds.MaxRatio, ratio), ratio)
	}
	return floor
}

// floorInAdmission compares such a pod with what the API server has made of it.
func floorInAdmission(asked, admitted *v1.Pod) placement.Floor {
	held := admitted.Spec.SchedulerName == placement.FargateScheduler
	for _, before := range asked.Spec.Containers {
		for _, after := range admitted.Spec.Containers {
			held = held || (before.Name == after.Name &&
				sizing.SizeOf(after.Resources).Limit < sizing.SizeOf(before.Resources).Limit)
		}
	}
	if held {
		return placement.Floor{Fixed: "this platform holds a container to its request"}
	}
	return placement.Floor{}
}

// floorOfPod has what the pod itself says.
func floorOfPod(pod *v1.Pod) placement.Floor {
	switch {
	case placement.AsksForDevices(pod):
		return placement.Floor{Fixed: "it asks for a GPU or another device, which an eviction would waste"}
	case pod.Spec.Resources != nil:
		return placement.Floor{Fixed: "its pod has resources of its own"}
	default:
		return placement.Floor{}
	}
}
