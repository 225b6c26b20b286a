package diagnose

import (
	"regexp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/memory"
)

var (
	lowOnMemoryPattern = regexp.MustCompile(`low on resource:\s*\[?memory\b`)
	// What follows the amount differs between Kubernetes versions.
	usagePattern = regexp.MustCompile(`Container\s+"?([a-z0-9-]+)"?\s+was using\s+(\d+(?:\.\d+)?[A-Za-z]{0,2})`)
)

// evictedUsage returns the bytes that each container named in a memory eviction was using.
func evictedUsage(message string) map[string]int64 {
	if !lowOnMemoryPattern.MatchString(message) {
		return nil
	}
	usage := map[string]int64{}
	for _, match := range usagePattern.FindAllStringSubmatch(message, -1) {
		usage[match[1]] = idl.MemoryBytes(match[2])
	}
	return usage
}

func evictedByNodePressure(pod *v1.Pod) bool {
	const words = "low on resource"
	return strings.Contains(pod.Status.Message, words) ||
		slices.ContainsFunc(pod.Status.Conditions, func(c v1.PodCondition) bool {
			return c.Type == v1.DisruptionTarget && c.Status == v1.ConditionTrue && strings.Contains(c.Message, words)
		})
}

func evictionKills(attempt Attempt) []Kill {
	usage := evictedUsage(attempt.Pod.Status.Message)
	for _, condition := range attempt.Pod.Status.Conditions {
		if len(usage) == 0 && condition.Type == v1.DisruptionTarget && condition.Status == v1.ConditionTrue {
			usage = evictedUsage(condition.Message)
		}
	}
	var kills []Kill
	for id, container := range memory.Containers(attempt.Group, attempt.Primary, &attempt.Pod.Spec) {
		size := sizeOf(attempt.Pod, container)
		request := size.Request
		if _, set := container.Resources.Requests[v1.ResourceMemory]; !set {
			request = size.Limit
		}
		kill := Kill{ID: id, Name: container.Name, Size: size, Evidence: Eviction, Usage: usage[container.Name]}
		if size.Bytes() == 0 {
			kill = inPodLimit(kill, attempt.Pod)
			request = kill.Size.Request
		}
		if kill.Usage > request {
			kills = addKill(kills, kill)
		}
	}
	return kills
}
