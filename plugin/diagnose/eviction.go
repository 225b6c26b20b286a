package diagnose

import (
	"cmp"
	"regexp"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
)

const amount = `(\d+(?:\.\d+)?[A-Za-z]{0,2})`

var (
	lowOnPattern = regexp.MustCompile(`low on resource:\s*\[?([a-z-]*)`)
	// What follows the amount differs between Kubernetes versions.
	usagePattern = regexp.MustCompile(`Container\s+"?([a-z0-9-]+)"?\s+was using\s+` + amount)
)

// leastDiskUse is the least that counts as filling a node. Most pods request no disk, so an eviction names them
// for any use at all.
const leastDiskUse = 1 << 30

// evictionFor returns what the kubelet says about an eviction from a node that is low on a resource, or "".
// An empty resource stands for any.
func evictionFor(pod *v1.Pod, resource v1.ResourceName) string {
	messages := []string{pod.Status.Message}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == v1.DisruptionTarget && condition.Status == v1.ConditionTrue {
			messages = append(messages, condition.Message)
		}
	}
	var said strings.Builder
	for _, message := range messages {
		match := lowOnPattern.FindStringSubmatch(message)
		if match != nil && (resource == "" || match[1] == string(resource)) {
			said.WriteString(message + "\n")
		}
	}
	return said.String()
}

// evictionKills finds the containers that used more than they request of what the node was low on.
func evictionKills(attempt Attempt, resource sizing.Resource) (kills []Kill) {
	usage := map[string]int64{}
	for _, match := range usagePattern.FindAllStringSubmatch(evictionFor(attempt.Pod, resource.Name()), -1) {
		usage[match[1]] = idl.MemoryBytes(match[2])
	}
	for id, container := range sizing.Containers(attempt.Group, attempt.Primary, &attempt.Pod.Spec) {
		size := resource.SizeIn(container.Resources)
		if resource == sizing.Memory {
			size = sizing.Actual(attempt.Pod, container)
		}
		request := size.Request
		if _, set := container.Resources.Requests[resource.Name()]; !set {
			request = size.Limit
		}
		kill := Kill{ID: id.Of(resource), Name: container.Name, Size: size, Evidence: Eviction, Usage: usage[container.Name]}
		if resource == sizing.Disk {
			request = max(request, leastDiskUse-1)
		} else if size.Bytes() == 0 {
			kill = inPodLimit(kill, attempt.Pod)
			request = kill.Size.Request
		}
		if kill.Usage > request {
			kills = addKill(kills, kill)
		}
	}
	return kills
}

// shortageOf names what the node that evicted a pod was low on, or returns "".
func shortageOf(pod *v1.Pod) string {
	match := lowOnPattern.FindStringSubmatch(evictionFor(pod, ""))
	if match == nil {
		return ""
	}
	words := map[string]string{"ephemeral-storage": "disk", "pids": "process IDs", "": "a resource"}
	return cmp.Or(words[match[1]], plain(match[1]))
}
