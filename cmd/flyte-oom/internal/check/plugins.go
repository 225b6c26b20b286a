package check

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// taskTypes holds the plugins that share a task type with another one.
var taskTypes = map[string][]string{
	"oom-pod":        {"container", "python-task", "raw-container", "sidecar"},
	"pod":            {"container", "python-task", "raw-container", "sidecar"},
	"container":      {"container", "python-task", "raw-container"},
	"sidecar":        {"sidecar"},
	"oom-pytorch":    {"pytorch"},
	"pytorch":        {"pytorch"},
	"oom-tensorflow": {"tensorflow"},
	"tensorflow":     {"tensorflow"},
	"oom-mpi":        {"mpi"},
	"mpi":            {"mpi"},
	"k8s-array":      {"container_array"},
	"aws_array":      {"container_array", "aws-batch"},
}

// otherPlugins is the rest of those in cmd/flytepropeller.
var otherPlugins = []string{"agent-service", "athena", "bigquery", "connector-service", "dask", "databricks", "echo", "ray", "snowflake"}

func cleanName(value any) string { return strings.ToLower(strings.TrimSpace(fmt.Sprint(value))) }

// checkPlugins repeats the checks with which propeller's task handler refuses to start.
func checkPlugins(result *Result, enabledValue, defaultsValue any) {
	enabled, all := enabledPlugins(enabledValue)
	if all {
		result.warn("enabled-plugins is empty, which enables every plugin; list those that you use")
	}
	defaults, _ := defaultsValue.(map[string]any)
	for _, taskType := range slices.Sorted(maps.Keys(defaults)) {
		plugin := cleanName(defaults[taskType])
		if _, isEnabled := slices.BinarySearch(enabled, plugin); defaults[taskType] != nil && !all && !isEnabled {
			result.fail("default-for-task-types.%s names %q, which is not in enabled-plugins, so propeller exits; enable it or change the default", taskType, plugin)
		}
	}

	handlers := map[string][]string{}
	for _, plugin := range enabled {
		for _, taskType := range taskTypes[plugin] {
			handlers[taskType] = append(handlers[taskType], plugin)
		}
		switch {
		case taskTypes[plugin] != nil || slices.Contains(otherPlugins, plugin):
		case plugin == "spark":
			result.warn("the plain flyte-oom binary has no spark plugin; the image from deploy/Dockerfile has it, unless built with SPARK=false")
		case strings.HasPrefix(plugin, "oom"):
			result.warn("flyte-oom has no plugin %q; it has oom-pod, oom-pytorch, oom-tensorflow and oom-mpi", plugin)
		default:
			result.warn("the plain flyte-oom binary has no plugin %q, so its tasks would run as plain pods; build a propeller that imports it", plugin)
		}
	}
	for _, taskType := range slices.Sorted(maps.Keys(handlers)) {
		rivals, chosen := handlers[taskType], cleanName(defaults[taskType])
		switch {
		case len(rivals) == 1:
		case !slices.Contains(rivals, chosen):
			result.fail("the plugins %s all take %s tasks, so propeller exits; name one in default-for-task-types.%s", strings.Join(rivals, ", "), taskType, taskType)
		case !isOurs(chosen) && slices.ContainsFunc(rivals, isOurs):
			result.warn("%s tasks go to the plugin %s, so they grow only under a plugin override", taskType, chosen)
		}
	}
	if !slices.ContainsFunc(enabled, isOurs) {
		result.warn("no flyte-oom plugin is in enabled-plugins, so policies have no effect; add oom-pod")
	}
}

func isOurs(plugin string) bool { return strings.HasPrefix(plugin, "oom-") && taskTypes[plugin] != nil }

func enabledPlugins(value any) (names []string, all bool) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			names = append(names, cleanName(item))
		}
	case string:
		for item := range strings.SplitSeq(value, ",") {
			names = append(names, cleanName(item))
		}
	}
	if len(names) == 0 {
		return slices.Sorted(maps.Keys(taskTypes)), true
	}
	slices.Sort(names)
	return slices.Compact(names), false
}
