package check

import (
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/flyte-oom/flyte-oom/internal/takeover"
)

//go:embed plugins.yaml
var registryFile []byte

// Plugins are those of our image, without the connectors.
var Plugins = func() (parsed takeover.Registry) {
	_ = yaml.Unmarshal(registryFile, &parsed) // A test has written it.
	return parsed
}()

// ListsOf reads the values of enabled-plugins and default-for-task-types.
func ListsOf(enabledPlugins, defaultForTaskTypes any) takeover.Lists {
	lists := takeover.Lists{Defaults: map[string]string{}}
	switch enabled := enabledPlugins.(type) {
	case []any:
		for _, item := range enabled {
			lists.Enabled = append(lists.Enabled, takeover.Clean(fmt.Sprint(item)))
		}
	case string:
		for item := range strings.SplitSeq(enabled, ",") {
			lists.Enabled = append(lists.Enabled, takeover.Clean(item))
		}
	}
	defaults, _ := defaultForTaskTypes.(map[string]any)
	for taskType, plugin := range defaults {
		if plugin != nil {
			lists.Defaults[taskType] = takeover.Clean(fmt.Sprint(plugin))
		}
	}
	return lists
}

// checkPlugins repeats the checks with which propeller's task handler refuses to start, on the lists that it will have.
func checkPlugins(result *Result, given takeover.Lists) {
	lists := Plugins.Apply(given)
	if len(lists.Enabled) == 0 {
		result.warn("enabled-plugins is empty, which enables every plugin; list those that you use")
	}
	for _, taskType := range slices.Sorted(maps.Keys(lists.Defaults)) {
		if plugin := lists.Defaults[taskType]; !lists.Enables(plugin) {
			result.fail("default-for-task-types.%s names %q, which is not in enabled-plugins, so propeller exits; enable it "+
				"or change the default", taskType, plugin)
		}
	}
	for _, plugin := range lists.Enabled {
		switch {
		case Plugins[plugin] != nil || takeover.IsConnector(plugin):
		case takeover.IsOurs(plugin):
			result.warn("flyte-oom has no plugin %q; list Flyte's own plugins, which it takes over by itself", plugin)
		default:
			result.warn("the flyte-oom image has no plugin %q, so its tasks would run as plain pods; build a propeller "+
				"that imports it", plugin)
		}
	}
	taskTypes := slices.Concat(slices.Collect(maps.Values(Plugins))...)
	for _, taskType := range slices.Compact(slices.Sorted(slices.Values(taskTypes))) {
		switch plugin, rivals := Plugins.Resolve(given, taskType), Plugins.Candidates(given).Handlers(given, taskType); {
		case takeover.IsConnector(given.Defaults[taskType]): // Only the connector knows whether it serves the type.
		case plugin == "" && len(rivals) > 1:
			result.fail("the plugins %s all take %s tasks, so propeller exits; name one in default-for-task-types.%s",
				strings.Join(rivals, ", "), taskType, taskType)
		case takeover.IsOurs(plugin):
			result.TaskTypes = append(result.TaskTypes, taskType)
		case Plugins.Wrapper(plugin) != "":
			result.warn("%s tasks go to Flyte's plugin %s, so they do not grow; to cover all types, list Flyte's plugins "+
				"and none that begins with oom-", taskType, plugin)
		}
	}
}
