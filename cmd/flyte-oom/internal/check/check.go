// Package check finds mistakes in a policy or in propeller's configuration before either is used.
package check

import (
	"fmt"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine"
	"github.com/flyte-oom/flyte-oom/internal/engine/learn"
	"github.com/flyte-oom/flyte-oom/internal/settings"
)

// Result is the output of flyte-oom check.
type Result struct {
	Valid bool `json:"valid"`
	// Policy is the merged policy in canonical form.
	Policy   string   `json:"policy,omitempty"`
	Ceiling  string   `json:"ceiling,omitempty"`
	Errors   []string `json:"errors"`
	Warnings []string `json:"warnings"`
	// The rest is set for a valid configuration of propeller. TaskTypes are those that the plugin covers.
	TaskTypes []string `json:"taskTypes,omitempty"`
	// GrowsTo is the size that the task's retries can reach.
	GrowsTo string `json:"growsTo,omitempty"`
	// Outlook says what will happen.
	Outlook []string `json:"outlook,omitempty"`

	warned map[string]bool
}

// Subject is what to check. Every part is optional.
type Subject struct {
	// Policy is the text of a task's layer.
	Policy    string
	Propeller *PropellerConfig
	Scope     settings.Scope
	// Memory is what the task declares, and PlatformLimit is flyteadmin's. Both are bytes.
	Memory, PlatformLimit int64
	// Retries is negative if unknown.
	Retries int
}

// Check reports all that it finds.
func Check(subject Subject) Result {
	result := Result{Errors: []string{}, Warnings: []string{}, warned: map[string]bool{}}
	operator, _ := settings.Parse(nil)
	if subject.Propeller != nil {
		if parsed := subject.Propeller.check(&result, &subject); parsed != nil {
			operator = parsed
		}
	}
	applied := operator.At(subject.Scope)
	layer, err := idl.ParsePolicy(subject.Policy)
	result.addProblems(err)
	if layer != nil && !applied.AllowUserPolicy {
		result.warn("the policy is ignored, since plugins.oom.allow-user-policy is false")
		layer = nil
	}
	policy := idl.MergePolicies(applied.Default, layer)
	result.Valid = len(result.Errors) == 0
	if !result.Valid {
		return result
	}
	ceiling := applied.Ceiling(policy, subject.PlatformLimit)
	result.Policy, result.Ceiling = idl.FormatPolicy(policy), idl.FormatMemory(ceiling.Bytes)
	if applied.Mode != settings.Enforce {
		result.warn("plugins.oom.mode is %s, so no task grows, unless an override says otherwise", applied.Mode)
	}
	if policy.GetResize() && subject.Propeller != nil && operator.Prometheus == nil {
		result.warn("resize=true has no effect without plugins.oom.prometheus")
	}
	if (len(policy.GetScalesWith().GetValues()) > 0 || policy.GetHeadroom() > 0) && !learn.Enabled(policy) {
		result.warn("scales-with and headroom have no effect without learn=request, raise or fit")
	}
	if policy.GetLearnCpu() && !engine.LearnsRequest(policy) {
		result.warn("learn-cpu has no effect without learn=request")
	}
	if len(policy.GetScalesWith().GetValues()) > 0 && subject.Propeller != nil &&
		subject.Propeller.Get("storage") != nil &&
		fmt.Sprint(subject.Propeller.Get("storage", "enable-multicontainer")) != "true" {
		result.warn("scales-with cannot measure a file outside Flyte's own bucket, since storage.enable-multicontainer is " +
			"off; such a run starts as declared")
	}
	if policy == nil || idl.Enabled(policy) {
		result.checkRoom(subject, policy, ceiling)
	}
	if propeller := subject.Propeller; propeller != nil {
		if (policy.GetResize() || engine.LearnsRequest(policy)) && propeller.isSingleBinary() && !propeller.mayResize {
			result.warn(
				"the flyte-binary chart does not let propeller resize pods or read their use; flyte-oom values adds the rules",
			)
		}
		tightest := propeller.checkQuotas(&result, subject.Scope, ceiling)
		result.Outlook = result.outlook(subject, operator, policy, ceiling, tightest)
	}
	return result
}

func (r *Result) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !r.warned[warning] {
		r.Warnings, r.warned[warning] = append(r.Warnings, warning), true
	}
}

func (r *Result) fail(format string, args ...any) {
	r.Errors = append(r.Errors, fmt.Sprintf(format, args...))
}

func (r *Result) addProblems(err error) {
	if problems, ok := err.(idl.Problems); ok { //nolint:errorlint // The parsers return it bare.
		for _, problem := range problems {
			r.fail("%v", problem)
		}
	}
}

func (r *Result) checkRoom(subject Subject, policy *idl.Policy, ceiling sizing.Ceiling) {
	limit := idl.MemoryBytes(policy.GetLimit())
	switch {
	case subject.Memory >= ceiling.Bytes:
		r.warn("a task of %s cannot grow under %s; %s", idl.FormatMemory(subject.Memory), ceiling, ceiling.Remedy())
	case limit > ceiling.Bytes:
		r.warn("growth stops at %s, below limit=%s; %s", ceiling, policy.GetLimit(), ceiling.Remedy())
	case limit == 0 && ceiling.Source == sizing.PlatformCeiling && ceiling.Bytes <= 1<<30:
		r.warn("%s stops most growth; %s", ceiling, ceiling.Remedy())
	}
	if policy.GetMaxDelay() != nil && policy.GetDelay().AsDuration() == 0 {
		r.warn("max-delay has no effect without delay")
	}
	retries := subject.Retries + int(policy.GetRetries())
	if subject.Retries == 0 && retries == 0 {
		r.warn("with no retries the task never grows; add retries=3 to the policy")
	}
	if subject.Retries < 0 || retries == 0 || subject.Memory == 0 || limit == 0 {
		return
	}
	if reached := reachedAfter(retries, subject.Memory, policy, ceiling); reached < ceiling.Bytes {
		r.warn("with retries=%d the task reaches only %s, short of %s; raise retries or factor", retries,
			idl.FormatMemory(reached), ceiling)
	}
}
