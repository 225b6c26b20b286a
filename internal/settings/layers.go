package settings

import (
	"errors"
	"fmt"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
)

const operatorLayer = "the operator (plugins.oom.default)"

// UserLayers is the text that users attach to a task, in the order of merging.
type UserLayers struct {
	TaskConfig     string
	TaskAnnotation string
	// NodeName is the whole name, with or without a policy in it.
	NodeName  string
	Execution string
}

// Resolved is the outcome of merging all layers.
type Resolved struct {
	// Policy is nil if no layer applies.
	Policy *idl.Policy
	// Ignored means that users set a layer and the operator does not allow that.
	Ignored bool
	// LimitLayer says who set the policy's limit, such as "the execution".
	LimitLayer string
}

// Resolve merges the user's layers over the operator's default. The error names each bad layer.
func (s Settings) Resolve(user UserLayers) (Resolved, error) {
	parseNode := func(name string) (*idl.Policy, error) {
		_, policy, err := idl.ParseNodeName(name)
		return policy, err
	}
	var (
		merged     *idl.Policy
		layers     []*idl.Policy
		problems   []string
		limitLayer = operatorLayer
	)
	for _, layer := range []struct {
		name, owner, text string
		parse             func(string) (*idl.Policy, error)
	}{
		{"task layer (config " + idl.PolicyKey + ")", "the task", user.TaskConfig, idl.ParsePolicy},
		{"task layer (annotation " + idl.PolicyKey + ")", "the task", user.TaskAnnotation, idl.ParsePolicy},
		{"node layer (the node's name)", "the node", user.NodeName, parseNode},
		{"execution layer (annotation " + idl.PolicyKey + ")", "the execution", user.Execution, idl.ParsePolicy},
	} {
		policy, err := layer.parse(layer.text)
		if err != nil {
			problems = append(problems, fmt.Sprintf("bad OOM policy in the %s: %v", layer.name, err))
		}
		if policy.GetLimit() != "" {
			limitLayer = layer.owner
		}
		merged = idl.MergePolicies(merged, policy)
		layers = append(layers, policy)
	}
	switch {
	case !s.AllowUserPolicy:
		return Resolved{Policy: s.Default, Ignored: merged != nil || len(problems) > 0, LimitLayer: operatorLayer}, nil
	case len(problems) > 0:
		return Resolved{}, errors.New(strings.Join(problems, "\n"))
	default:
		policy := idl.MergePolicies(s.Default, merged)
		if last := len(layers) - 1; s.staysOff(idl.MergePolicies(layers[:last]...), layers[last]) {
			policy.Enabled = ptr.To(false)
		}
		return Resolved{Policy: policy, LimitLayer: limitLayer}, nil
	}
}

// staysOff keeps an execution's policy, which is meant for all its tasks, from switching one on by accident.
func (s Settings) staysOff(own, execution *idl.Policy) bool {
	if own == nil {
		return s.exempt && !execution.GetEnabled()
	}
	return !idl.Enabled(own) && !execution.GetEnabled()
}

// Ceiling is the lowest of the policy's limit, max-memory and the platform's limit in bytes.
func (s Settings) Ceiling(policy *idl.Policy, platformLimit int64) sizing.Ceiling {
	return sizing.LowestCeiling(idl.MemoryBytes(policy.GetLimit()), s.MaxMemory, platformLimit)
}
