// Package takeover moves task types from Flyte's plugins to those of flyte-oom that wrap them.
package takeover

import (
	"maps"
	"slices"
	"strings"
)

// Prefix begins the ID of each of our plugins.
const Prefix = "oom-"

// Pod is the plugin that wraps all of Flyte's plugins for pods.
const Pod = Prefix + "pod"

// Registry has the task types of each plugin, by its ID.
type Registry map[string][]string

// Lists is propeller's tasks.task-plugins, in lower case.
type Lists struct {
	// Enabled is empty if all plugins are.
	Enabled []string
	// Defaults has the plugin of each task type.
	Defaults map[string]string
}

// Clean writes a name as Flyte compares it.
func Clean(name string) string { return strings.ToLower(strings.TrimSpace(name)) }

// IsOurs reports whether an ID is that of a wrapper.
func IsOurs(id string) bool { return strings.HasPrefix(id, Prefix) }

// Wrapper returns the ID of our plugin for one of Flyte's, or "".
func (r Registry) Wrapper(id string) string {
	if id == "container" || id == "sidecar" {
		return Pod
	}
	if r[Prefix+id] == nil {
		return ""
	}
	return Prefix + id
}

// Handlers returns the enabled plugins that take a task type.
func (r Registry) Handlers(lists Lists, taskType string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r)), func(id string) bool {
		return !slices.Contains(r[id], taskType) || (len(lists.Enabled) > 0 && !slices.Contains(lists.Enabled, id))
	})
}

// PluginFor returns the plugin to which propeller gives a task type. It is empty if there is none, or no clear one.
func (r Registry) PluginFor(lists Lists, taskType string) string {
	handlers, chosen := r.Handlers(lists, taskType), lists.Defaults[taskType]
	switch {
	// Connectors register themselves only once propeller runs, so the registry may lack the chosen plugin.
	case slices.Contains(handlers, chosen) || (chosen != "" && r[chosen] == nil):
		return chosen
	case len(handlers) == 1:
		return handlers[0]
	default:
		return ""
	}
}

// Apply returns lists under which each task type of a wrapped plugin goes to its wrapper. Flyte's plugins stay enabled,
// so that a plugin override can still name them. Lists that name one of ours are returned as they are.
func (r Registry) Apply(lists Lists) Lists {
	if slices.ContainsFunc(slices.AppendSeq(slices.Clone(lists.Enabled), maps.Values(lists.Defaults)), IsOurs) {
		return lists
	}
	stock := maps.Clone(r)
	maps.DeleteFunc(stock, func(id string, _ []string) bool { return IsOurs(id) })
	applied := Lists{Enabled: slices.Clone(lists.Enabled), Defaults: map[string]string{}}
	maps.Copy(applied.Defaults, lists.Defaults)
	for _, wrapper := range slices.Sorted(maps.Keys(r)) {
		wraps := func(taskType string) bool { return r.Wrapper(stock.PluginFor(lists, taskType)) == wrapper }
		isEnabled := IsOurs(wrapper) && len(lists.Enabled) == 0
		if !isEnabled && !slices.ContainsFunc(r[wrapper], wraps) {
			continue
		}
		if !isEnabled {
			applied.Enabled = append(applied.Enabled, wrapper)
		}
		// Two enabled plugins now take each of these types, so propeller needs a default for each.
		for _, taskType := range r[wrapper] {
			if wraps(taskType) {
				applied.Defaults[taskType] = wrapper
			} else if other := stock.PluginFor(lists, taskType); other != "" {
				applied.Defaults[taskType] = other
			}
		}
	}
	return applied
}
