package propeller

import (
	pluginsconfig "github.com/flyteorg/flyte/flyteplugins/go/tasks/config"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/k8s"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/plugins/k8s/pod"
	"github.com/flyteorg/flyte/flytestdlib/config"
	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/internal/settings"
	"github.com/flyte-oom/flyte-oom/internal/takeover"
)

// rawSection stays untyped because Flyte's loader drops unknown keys and bad values in silence.
// It is a struct because "flytepropeller config docs" panics on any other section.
type rawSection struct {
	//nolint:staticcheck // remain is for the loader.
	Values map[string]any `json:",remain" pflag:",The keys of plugins.oom; see docs/reference/settings.md of flyte-oom."`
	// readings counts how often Flyte has read its files.
	readings int
}

var section config.Section

func loadConfig() (*settings.Config, error) {
	return settings.Parse(section.GetConfig().(*rawSection).Values)
}

func podPlugin() k8s.PluginEntry {
	return k8s.PluginEntry{
		ID:                  takeover.Pod,
		RegisteredTaskTypes: []core.TaskType{pod.ContainerTaskType, "python-task", "raw-container", pod.SidecarTaskType},
		ResourceToWatch:     &v1.Pod{},
		Plugin:              pod.DefaultPodPlugin,
	}
}

func init() {
	section = pluginsconfig.MustRegisterSubSectionWithUpdates("oom", &rawSection{}, takeOver)
	stripManagedFields()
	registry := pluginmachinery.PluginRegistry()
	registry.RegisterCorePlugin(Wrap(podPlugin()))

	// The first default plugin to load gets the unknown task types, and core plugins load first. This
	// stock twin loads after "container", so it gets them only where oom-pod has replaced that.
	twin := podPlugin()
	twin.RegisteredTaskTypes, twin.IsDefault = []core.TaskType{takeover.Pod + "-fallback"}, true
	registry.RegisterK8sPlugin(twin)
}
