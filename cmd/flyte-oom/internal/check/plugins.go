package check

import (
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

//go:embed plugins.yaml
var registry []byte

// taskTypes is keyed by plugin.
var taskTypes = func() (types map[string][]string) {
	_ = yaml.Unmarshal(registry, &types) // A test has written it.
	return types
}()

// otherPlugins register themselves only once propeller runs.
var otherPlugins = []string{"agent-service", "connector-service"}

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
			result.fail("default-for-task-types.%s names %q, which is not in enabled-plugins, so propeller exits; enable it "+
				"or change the default", taskType, plugin)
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
			result.warn("the plain flyte-oom binary has no spark plugin; build the image with make image SPARK=1")
		case strings.HasPrefix(plugin, "oom"):
			ours := slices.DeleteFunc(slices.Sorted(maps.Keys(taskTypes)), func(name string) bool { return !isOurs(name) })
			result.warn("flyte-oom has no plugin %q; it has %s", plugin, strings.Join(ours, ", "))
		default:
			result.warn("the plain flyte-oom binary has no plugin %q, so its tasks would run as plain pods; build a propeller "+
				"that imports it", plugin)
		}
	}
	for _, taskType := range slices.Sorted(maps.Keys(handlers)) {
		rivals, chosen := handlers[taskType], cleanName(defaults[taskType])
		switch {
		case len(rivals) == 1 && rivals[0] == taskType && isOurs("oom-"+taskType) &&
			!slices.Contains(taskTypes["oom-pod"], taskType):
			result.warn("%[1]s tasks go to the stock plugin, so their policies have no effect; enable oom-%[1]s in its place",
				taskType)
		case len(rivals) == 1:
		case !slices.Contains(rivals, chosen):
			result.fail("the plugins %s all take %s tasks, so propeller exits; name one in default-for-task-types.%s",
				strings.Join(rivals, ", "), taskType, taskType)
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
