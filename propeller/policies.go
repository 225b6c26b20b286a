package propeller

import (
	"slices"
	"strings"

	idlcore "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/settings"
	"github.com/flyte-oom/flyte-oom/propeller/internal/node"
)

// policies caches merged policies, since every round of every task needs one.
type policies struct {
	config *settings.Config
	// byTask means that the configuration names tasks. Otherwise tasks with the same layers share an entry.
	byTask bool
	cache  *lru.Cache[policyInputs, *rules]
}

type policyInputs struct {
	scope  settings.Scope
	layers settings.UserLayers
}

// rules is what applies to one task. Rounds share it and must not change it.
type rules struct {
	scope    settings.Scope
	settings settings.Settings
	// policy is nil if no layer applies or policyErr is set.
	policy    *idl.Policy
	policyErr error
	// limit is the policy's limit in bytes.
	limit      int64
	limitLayer string
	// notes go into each event.
	notes []string
}

func newPolicies(cfg *settings.Config) *policies {
	cache, _ := lru.New[policyInputs, *rules](4096) // It fails only for a size below one.
	return &policies{
		config: cfg, cache: cache, byTask: slices.ContainsFunc(cfg.Scopes(), func(s settings.Scope) bool {
			return s.Task != ""
		}),
	}
}

func (p *policies) of(n node.Node, template *idlcore.TaskTemplate) *rules {
	metadata := n.Task.TaskExecutionMetadata()
	id := metadata.GetTaskExecutionID().GetID()
	execution := id.GetNodeExecutionId().GetExecutionId()
	layers := settings.UserLayers{Execution: metadata.GetAnnotations()[idl.PolicyKey]}
	layers.TaskConfig, layers.TaskAnnotation = idl.TaskPolicyTexts(template)
	if strings.Contains(n.Name, "[") { // Plain names would only fill the cache.
		layers.NodeName = n.Name
	}
	inputs := policyInputs{settings.Scope{Project: execution.GetProject(), Domain: execution.GetDomain()}, layers}
	if p.byTask {
		inputs.scope.Task = template.GetId().GetName()
	}
	// Peek takes no exclusive lock.
	found, cached := p.cache.Peek(inputs)
	if cached {
		return found
	}
	found = p.resolve(inputs)
	if len(layers.TaskConfig)+len(layers.TaskAnnotation)+len(layers.NodeName)+len(layers.Execution) <= idl.MaxPolicyBytes {
		p.cache.Add(inputs, found)
	}
	return found
}

func (p *policies) resolve(inputs policyInputs) *rules {
	applied := p.config.At(inputs.scope)
	resolved, err := applied.Resolve(inputs.layers)
	found := &rules{
		scope: inputs.scope, settings: applied, policy: resolved.Policy, policyErr: err,
		limit: idl.MemoryBytes(resolved.Policy.GetLimit()), limitLayer: resolved.LimitLayer,
	}
	if resolved.Ignored {
		found.notes = []string{"the OOM policy on the task, node or execution is ignored, since " +
			"plugins.oom.allow-user-policy is false"}
	} else if err != nil {
		found.notes = []string{err.Error()}
	}
	return found
}

// stock reports whether the task runs exactly as on stock Flyte.
func (r *rules) stock() bool {
	return r.settings.Mode == settings.Disabled || (r.policy == nil && len(r.notes) == 0)
}

// observes reports whether decisions are only reported.
func (r *rules) observes() bool { return r.settings.Mode == settings.Observe }

// enforces reports whether a policy may change anything.
func (r *rules) enforces() bool { return !r.observes() && idl.Enabled(r.policy) }
