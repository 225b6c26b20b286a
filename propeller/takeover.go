package propeller

import (
	"context"
	"sync"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	tasksconfig "github.com/flyteorg/flyte/flytepropeller/pkg/controller/nodes/task/config"
	"github.com/flyteorg/flyte/flytestdlib/config"

	"github.com/flyte-oom/flyte-oom/internal/takeover"
)

// takeOver gives each reading of the configuration the lists of plugins that came of the first. A standby reads them
// only once it leads, and a reload before that would reset some of our edits and keep others.
func takeOver() {
	tasks := *tasksconfig.GetConfig()
	tasks.TaskPlugins = appliedLists()
	// SetConfig fails only for a value that is no pointer.
	_ = config.GetRootSection().GetSection(tasksconfig.SectionKey).SetConfig(&tasks)
}

// givenLists is what the site has written.
var givenLists = sync.OnceValue(func() takeover.Lists {
	given := tasksconfig.GetConfig().TaskPlugins
	lists := takeover.Lists{Defaults: map[string]string{}}
	for _, id := range given.EnabledPlugins {
		lists.Enabled = append(lists.Enabled, takeover.Clean(id))
	}
	for taskType, id := range given.DefaultForTaskTypes {
		lists.Defaults[takeover.Clean(taskType)] = takeover.Clean(id)
	}
	return lists
})

var appliedLists = sync.OnceValue(func() tasksconfig.TaskPluginConfig {
	lists := givenLists()
	takeOtherTypes(lists)
	// With bad settings our plugins are enabled too, so that propeller exits with their error. An empty list enables
	// them anyway.
	if cfg, err := loadConfig(); err != nil || !cfg.DisabledEverywhere() || len(lists.Enabled) == 0 {
		lists = registered().Apply(lists)
	}
	return tasksconfig.TaskPluginConfig{EnabledPlugins: lists.Enabled, DefaultForTaskTypes: lists.Defaults}
})

// takeOtherTypes makes oom-pod the plugin for the task types that no plugin or connector serves. Those go to the first
// default plugin to load, and core plugins load first. They stay with a default plugin of the site's own, and with
// Flyte's where oom-pod is only for plugin overrides.
func takeOtherTypes(given takeover.Lists) {
	registry := registered()
	for _, entry := range pluginmachinery.PluginRegistry().GetK8sPlugins() {
		if id := takeover.Clean(entry.ID); entry.IsDefault && given.Enables(id) {
			if registry.Wrapper(id) != takeover.Pod {
				return
			}
			break
		}
	}
	if len(registry.TypesOf(given, takeover.Pod)) > 0 {
		entry := oomPod
		entry.IsDefault = true
		pluginmachinery.PluginRegistry().RegisterCorePlugin(entry)
	}
}

// registerWrapper registers a plugin that gives up the task types which are another plugin's. Connectors name theirs
// only just before plugins load, and propeller reads a plugin's types just after.
func registerWrapper(entry core.PluginEntry) {
	load := entry.LoadPlugin
	entry.LoadPlugin = func(ctx context.Context, setup core.SetupContext) (core.Plugin, error) {
		given, registry := givenLists(), registered()
		for i, taskType := range entry.RegisteredTaskTypes {
			if other := registry.Resolve(given, taskType); other != "" && other != entry.ID && !given.NamesOurs() {
				entry.RegisteredTaskTypes[i] = entry.ID + "-without-" + taskType
			}
		}
		return load(ctx, setup)
	}
	pluginmachinery.PluginRegistry().RegisterCorePlugin(entry)
}

func registered() takeover.Registry {
	registry := takeover.Registry{}
	for _, entry := range pluginmachinery.PluginRegistry().GetK8sPlugins() {
		registry[takeover.Clean(entry.ID)] = entry.RegisteredTaskTypes
	}
	for _, entry := range pluginmachinery.PluginRegistry().GetCorePlugins() {
		registry[takeover.Clean(entry.ID)] = entry.RegisteredTaskTypes
	}
	return registry
}
