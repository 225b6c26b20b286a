// Package settings reads the plugins.oom section of propeller's configuration, and merges the layers of a policy.
package settings

import (
	"slices"
	"time"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/taskname"
	"github.com/flyte-oom/flyte-oom/internal/usage"
)

// Mode says how far the plugin acts on a policy.
type Mode string

// The modes.
const (
	Enforce Mode = "enforce"
	// Observe reports in events and metrics what Enforce would do, and changes nothing.
	Observe  Mode = "observe"
	Disabled Mode = "disabled"
)

// Config is the plugins.oom section. Make one with Parse.
type Config struct {
	// HistoryTTL is how long an observation counts for learning.
	HistoryTTL time.Duration

	// Prometheus is nil unless it is set.
	Prometheus *usage.Config

	// scopes goes from the least specific to the most.
	scopes []scope
	// byPlace has the same, by their project and domain.
	byPlace map[Scope][]int
}

// Settings is the configuration that applies to a task.
type Settings struct {
	Mode Mode
	// Default is the first policy layer, or nil.
	Default *idl.Policy
	// MaxMemory and MaxDisk are the operator's ceilings for one container, in bytes.
	MaxMemory, MaxDisk int64
	AllowUserPolicy    bool
	// UnschedulableTimeout is how long a grown pod may wait for a node with enough memory.
	// Zero is for ever.
	UnschedulableTimeout time.Duration

	// exempt means that an entry which names the task has switched Default off.
	exempt bool
}

// Scope is what an entry of the overrides applies to. The zero value covers everything.
type Scope struct {
	Project, Domain string
	// Task is a task's name. In an entry, it is a pattern for path.Match.
	Task string
}

type scope struct {
	Scope
	changes []func(*Settings)
}

// DefaultMaxMemory applies where max-memory is not set.
const DefaultMaxMemory = 128 << 30

const defaultHistoryTTL = 30 * 24 * time.Hour

// For returns the settings for a project and domain. An entry for both wins over one for the
// project, which wins over one for the domain.
func (c *Config) For(project, domain string) Settings {
	return c.At(Scope{Project: project, Domain: domain})
}

// At is For with a task's name. An entry that names tasks wins over all that do not, and among those of one
// rank, the last wins.
func (c *Config) At(where Scope) Settings {
	settings := Settings{
		Mode: Enforce, MaxMemory: DefaultMaxMemory, MaxDisk: 128 << 30, AllowUserPolicy: true,
		UnschedulableTimeout: 30 * time.Minute,
	}
	var candidates []int
	for _, place := range []Scope{
		{}, {Domain: where.Domain}, {Project: where.Project}, {Project: where.Project, Domain: where.Domain},
	} {
		candidates = append(candidates, c.byPlace[place]...)
	}
	slices.Sort(candidates)
	for _, i := range slices.Compact(candidates) {
		if s := c.scopes[i]; s.coversTask(where.Task) {
			s.apply(&settings)
		}
	}
	return settings
}

func (s scope) apply(settings *Settings) {
	before := settings.Default
	for _, change := range s.changes {
		change(settings)
	}
	if settings.Default != before {
		settings.exempt = s.Task != "" && settings.Default != nil && !idl.Enabled(settings.Default)
	}
}

func (s scope) coversTask(task string) bool {
	if s.Task == "" || task == "" {
		return s.Task == ""
	}
	return taskname.Matches(s.Task, task)
}

// DisabledEverywhere reports whether no project, domain or task has a mode other than Disabled.
func (c *Config) DisabledEverywhere() bool {
	settings := c.For("", "")
	for _, s := range c.scopes {
		if s.apply(&settings); settings.Mode != Disabled {
			return false
		}
	}
	return settings.Mode == Disabled
}

// Scopes lists the scopes that have settings of their own, starting with the one for everything.
func (c *Config) Scopes() []Scope {
	scopes := make([]Scope, len(c.scopes))
	for i, s := range c.scopes {
		scopes[i] = s.Scope
	}
	return scopes
}

func (c *Config) sortScopes() {
	rank := func(s scope) int { return 4*min(len(s.Task), 1) + 2*min(len(s.Project), 1) + min(len(s.Domain), 1) }
	slices.SortStableFunc(c.scopes, func(a, b scope) int { return rank(a) - rank(b) })
	c.byPlace = map[Scope][]int{}
	for i, s := range c.scopes {
		place := Scope{Project: s.Project, Domain: s.Domain}
		c.byPlace[place] = append(c.byPlace[place], i)
	}
}
