// Package takeover moves task types from Flyte's plugins to those of flyte-oom that wrap them.
package takeover

import (
	"cmp"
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

// NamesOurs reports whether a site has listed a wrapper itself.
func (l Lists) NamesOurs() bool {
	return slices.ContainsFunc(slices.AppendSeq(slices.Clone(l.Enabled), maps.Values(l.Defaults)), IsOurs)
}

// Enables reports whether propeller loads a plugin.
func (l Lists) Enables(id string) bool { return len(l.Enabled) == 0 || slices.Contains(l.Enabled, id) }

// IsConnector reports whether a plugin registers itself only once propeller runs.
func IsConnector(id string) bool { return id == "connector-service" || id == "agent-service" }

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
		return !slices.Contains(r[id], taskType) || !lists.Enables(id)
	})
}

// PluginFor returns the plugin to which propeller gives a task type. Propeller passes over a default that does not
// take the type. The result is empty if there is no plugin, or no clear one.
func (r Registry) PluginFor(lists Lists, taskType string) string {
	switch handlers, chosen := r.Handlers(lists, taskType), lists.Defaults[taskType]; {
	case slices.Contains(handlers, chosen):
		return chosen
	case len(handlers) == 1:
		return handlers[0]
	default:
		return ""
	}
}

// Candidates returns the plugins among which a site's lists choose. Ours are among them only if the lists name one.
func (r Registry) Candidates(given Lists) Registry {
	if given.NamesOurs() {
		return r
	}
	stock := maps.Clone(r)
	maps.DeleteFunc(stock, func(id string, _ []string) bool { return IsOurs(id) })
	return stock
}

// Resolve returns the plugin that gets a task type under a site's lists, once ours have taken over.
func (r Registry) Resolve(given Lists, taskType string) string {
	plugin := r.Candidates(given).PluginFor(given, taskType)
	if given.NamesOurs() {
		return plugin
	}
	return cmp.Or(r.Wrapper(plugin), plugin)
}

// TypesOf returns the task types that a plugin gets under a site's lists.
func (r Registry) TypesOf(given Lists, id string) []string {
	return slices.DeleteFunc(slices.Clone(r[id]), func(taskType string) bool { return r.Resolve(given, taskType) != id })
}

// Apply returns lists under which each task type of a wrapped plugin goes to its wrapper. Flyte's plugins stay enabled,
// so that a plugin override can still name them. Lists that name one of ours are returned as they are.
//
// A wrapper must give up, when it loads, each type that Resolve then gives to another plugin.
func (r Registry) Apply(given Lists) Lists {
	if given.NamesOurs() {
		return given
	}
	applied := Lists{Enabled: slices.Clone(given.Enabled), Defaults: map[string]string{}}
	maps.Copy(applied.Defaults, given.Defaults)
	for _, wrapper := range slices.Sorted(maps.Keys(r)) {
		if !IsOurs(wrapper) {
			continue
		}
		taskTypes := r.TypesOf(given, wrapper)
		if len(taskTypes) > 0 && len(given.Enabled) > 0 {
			applied.Enabled = append(applied.Enabled, wrapper)
		}
		for _, taskType := range taskTypes {
			// A connector has not yet said whether it serves the type, so its default stays beside ours. Propeller trims
			// the keys.
			if IsConnector(given.Defaults[taskType]) {
				taskType += " "
			}
			applied.Defaults[taskType] = wrapper
		}
	}
	return applied
}
