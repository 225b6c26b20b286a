package propeller

import (
	"context"
	"log"
	"sync"

	pluginsconfig "github.com/flyteorg/flyte/flyteplugins/go/tasks/config"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/k8s"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/plugins/k8s/pod"
	"github.com/flyteorg/flyte/flytestdlib/config"
	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/version"
	"github.com/flyte-oom/flyte-oom/internal/settings"
	"github.com/flyte-oom/flyte-oom/internal/takeover"
	"github.com/flyte-oom/flyte-oom/propeller/internal/node"
)

// rawSection stays untyped because Flyte's loader drops unknown keys and bad values in silence.
// It is a struct because "flytepropeller config docs" panics on any other section.
type rawSection struct {
	//nolint:staticcheck // remain is for the loader.
	Values map[string]any `json:",remain" pflag:",The keys of plugins.oom; see docs/reference/settings.md of flyte-oom."`
	// readings counts how often Flyte has read its files.
	readings int
}

var (
	section   config.Section
	announced sync.Once
)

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

// oomPod loads once, although it may be registered twice.
var oomPod = loadingOnce(Wrap(podPlugin()))

func loadingOnce(entry core.PluginEntry) core.PluginEntry {
	var loaded core.Plugin
	load := entry.LoadPlugin
	entry.LoadPlugin = func(ctx context.Context, setup core.SetupContext) (_ core.Plugin, err error) {
		if loaded == nil {
			loaded, err = load(ctx, setup)
		}
		return loaded, err
	}
	return entry
}

func init() {
	section = pluginsconfig.MustRegisterSubSectionWithUpdates("oom", &rawSection{}, onReading)
	stripManagedFields()
	registerWrapper(oomPod)
}

// onReading runs each time that Flyte has read its configuration files.
func onReading(_ context.Context, current config.Config) {
	next := *current.(*rawSection)
	next.readings++
	announced.Do(announce)
	takeOver()
	node.KeepMapCountersWide()
	// Flyte calls this function only if the section has changed. SetConfig fails only for a value that is no pointer.
	_ = section.SetConfig(&next)
}

// announce does not go through Flyte's logger, whose usual level would hide it. Bad settings end propeller later.
func announce() {
	if cfg, err := loadConfig(); err == nil {
		applied := cfg.For("", "")
		log.Printf("flyte-oom %s: mode %s, default policy %q, ceiling %s, %d overrides",
			version.Number, applied.Mode, idl.FormatPolicy(applied.Default),
			idl.FormatMemory(applied.Ceiling(applied.Default, 0).Bytes), len(cfg.Scopes())-1)
	}
}
