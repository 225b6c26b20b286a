package values

import (
	"maps"
	"slices"
	"strings"

	"github.com/flyte-oom/flyte-oom/cmd/flyte-oom/internal/check"
	"github.com/flyte-oom/flyte-oom/internal/takeover"
)

// restoreFlytesPlugins replaces our plugins in the lists with those that they wrap, which propeller takes over itself.
func (s *site) restoreFlytesPlugins() {
	enabled, enabledAt := s.setting(s.propellerFiles, s.oomFile, "tasks.task-plugins.enabled-plugins")
	defaults, defaultAt := map[string]any{}, map[string]path{}
	for _, file := range s.propellerFiles {
		value, where := s.find(pathOf(file + ".tasks.task-plugins.default-for-task-types"))
		mapping, _ := value.(map[string]any)
		for taskType, plugin := range mapping {
			defaults[takeover.Clean(taskType)], defaultAt[takeover.Clean(taskType)] = plugin, where.to(taskType)
		}
	}
	lists := check.ListsOf(enabled, defaults)
	isWrapper := func(id string) bool { return takeover.IsOurs(id) && check.Plugins[id] != nil }

	var restored []any
	for _, id := range lists.Enabled {
		stock := []string{id}
		if isWrapper(id) {
			if len(check.Plugins.TypesOf(lists, id)) == 0 {
				s.warn("%s is enabled but is no task type's default, as in a trial on one project, so the lists of plugins "+
					"stay; to try it with Flyte's own lists, use plugins.oom.overrides", id)
				return
			}
			stock = []string{wrapped(id, "container"), wrapped(id, "sidecar")}
		}
		for _, id := range stock {
			if !slices.Contains(restored, any(id)) {
				restored = append(restored, id)
			}
		}
	}
	if slices.ContainsFunc(lists.Enabled, isWrapper) {
		s.set(enabledAt, restored)
	}
	for _, taskType := range slices.Sorted(maps.Keys(lists.Defaults)) {
		if id := lists.Defaults[taskType]; isWrapper(id) {
			s.set(defaultAt[taskType], wrapped(id, taskType))
		}
	}
}

// wrapped returns Flyte's plugin for a task type that a wrapper takes.
func wrapped(wrapper, taskType string) string {
	switch {
	case wrapper != takeover.Pod:
		return strings.TrimPrefix(wrapper, takeover.Prefix)
	case taskType == "sidecar":
		return "sidecar"
	default:
		return "container"
	}
}
