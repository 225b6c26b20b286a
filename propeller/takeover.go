package propeller

import (
	"context"
	"sync"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery"
	tasksconfig "github.com/flyteorg/flyte/flytepropeller/pkg/controller/nodes/task/config"
	"github.com/flyteorg/flyte/flytestdlib/config"

	"github.com/flyte-oom/flyte-oom/internal/takeover"
)

// takeOver runs each time that Flyte has read its configuration files.
//
// A standby reads the lists of plugins only once it leads. A reload before that resets the lists that are in the
// files, and keeps our edits of those that are not. So each reload gets the lists of the first reading.
func takeOver(_ context.Context, current config.Config) {
	tasks := *tasksconfig.GetConfig()
	tasks.TaskPlugins = firstLists()
	next := *current.(*rawSection)
	next.readings++ // Flyte calls this function only if the section has changed.
	// SetConfig fails only for a value that is no pointer.
	_ = config.GetRootSection().GetSection(tasksconfig.SectionKey).SetConfig(&tasks)
	_ = section.SetConfig(&next)
}

var firstLists = sync.OnceValue(func() tasksconfig.TaskPluginConfig {
	given := tasksconfig.GetConfig().TaskPlugins
	// With bad settings our plugins are enabled too, so that propeller exits with their error. An empty list enables
	// them anyway.
	if cfg, err := loadConfig(); err == nil && cfg.DisabledEverywhere() && len(given.EnabledPlugins) > 0 {
		return given
	}
	lists := takeover.Lists{Defaults: map[string]string{}}
	for _, id := range given.EnabledPlugins {
		lists.Enabled = append(lists.Enabled, takeover.Clean(id))
	}
	for taskType, id := range given.DefaultForTaskTypes {
		lists.Defaults[takeover.Clean(taskType)] = takeover.Clean(id)
	}
	lists = registered().Apply(lists)
	return tasksconfig.TaskPluginConfig{EnabledPlugins: lists.Enabled, DefaultForTaskTypes: lists.Defaults}
})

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
