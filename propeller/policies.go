package propeller

import (
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/propeller/config"
)

// policies caches merged policies, since every round of every task needs one.
type policies struct {
	config *config.Config
	cache  *lru.Cache[policyInputs, *rules]
}

type policyInputs struct {
	scope  config.Scope
	layers config.UserLayers
}

// rules is what applies to one task. Rounds share it and must not change it.
type rules struct {
	settings config.Settings
	// policy is nil if no layer applies or policyErr is set.
	policy    *idl.Policy
	policyErr error
	ignored   bool
	// limit is the policy's limit in bytes.
	limit int64
}

func newPolicies(cfg *config.Config) *policies {
	return &policies{config: cfg, cache: newCache[policyInputs, *rules](1024)}
}

func (p *policies) resolve(inputs policyInputs) *rules {
	if !strings.Contains(inputs.layers.NodeName, "[") {
		inputs.layers.NodeName = "" // Plain names would only fill the cache.
	}
	if cached, found := p.cache.Peek(inputs); found {
		return cached
	}
	settings := p.config.For(inputs.scope.Project, inputs.scope.Domain)
	resolved, err := settings.Resolve(inputs.layers)
	found := &rules{
		settings: settings, policy: resolved.Policy, policyErr: err, ignored: resolved.Ignored,
		limit: idl.MemoryBytes(resolved.Policy.GetLimit()),
	}
	layers := inputs.layers
	if len(layers.TaskConfig)+len(layers.TaskAnnotation)+len(layers.NodeName)+len(layers.Execution) <= idl.MaxPolicyBytes {
		p.cache.Add(inputs, found)
	}
	return found
}

// stock reports whether the task is none of our business.
func (r *rules) stock() bool {
	return r.settings.Mode == config.Disabled || (r.policy == nil && r.policyErr == nil && !r.ignored)
}

func (r *rules) enforced() bool { return r.settings.Mode == config.Enforce }

// acts reports whether the policy may change pods and outcomes.
func (r *rules) acts() bool { return r.enforced() && idl.Enabled(r.policy) }
