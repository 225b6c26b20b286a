// Package config reads the plugins.oom section of propeller's configuration and merges the layers of
// a policy. It does not import propeller.
//
// Deprecated: Use idl.ParsePolicy and idl.MergePolicies for policies, and flyte-oom check for a configuration.
package config

import "github.com/flyte-oom/flyte-oom/internal/settings"

type (
	// Mode says how far the plugin acts on a policy.
	Mode = settings.Mode
	// Config is the plugins.oom section. Make one with Parse.
	Config = settings.Config
	// Settings is the configuration that applies to a task.
	Settings = settings.Settings
	// Scope is what an entry of the overrides applies to.
	Scope = settings.Scope
	// UserLayers is the text that users attach to a task.
	UserLayers = settings.UserLayers
	// Resolved is the outcome of merging all layers.
	Resolved = settings.Resolved
)

// The modes.
const (
	Enforce  = settings.Enforce
	Observe  = settings.Observe
	Disabled = settings.Disabled
)

// Parse checks the section as YAML decodes it; nil gives the defaults.
func Parse(section map[string]any) (*Config, error) { return settings.Parse(section) }
