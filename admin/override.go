package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"

	idladmin "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"google.golang.org/protobuf/proto"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
)

// Override is an execution's policy layer and how far it can take a task.
type Override struct {
	// Policy is the text of the layer.
	Policy string `json:"policy"`
	// Ceiling is the lower of the layer's limit and the platform's, or empty if neither is known.
	// The operator's max-memory applies too, and only propeller knows it.
	Ceiling string `json:"ceiling,omitempty"`
	// CeilingSource is "policy" or "platform".
	CeilingSource string `json:"ceilingSource,omitempty"`
	// PlatformLimit is empty unless task resource attributes set it. The limit in flyteadmin's own
	// configuration then applies, which its API does not show.
	PlatformLimit string   `json:"platformLimit,omitempty"`
	Warnings      []string `json:"warnings,omitempty"`
}

// SetOverride merges a policy over the execution layer of a request.
//
// A request's annotations replace those of its launch plan and project, so one that has none gets a
// copy of those first. On an error the request is unchanged.
func SetOverride(ctx context.Context, client SettingsClient, request *idladmin.ExecutionCreateRequest,
	policy *idl.Policy) (Override, error) {
	if request.GetSpec().GetLaunchPlan() == nil {
		return Override{}, errors.New("the request names no launch plan")
	}
	settings, err := lookUp(ctx, client, request)
	if err != nil {
		return Override{}, err
	}
	override, err := setOverride(request, policy, settings)
	if err == nil {
		effects := sideEffectsOf(ctx, client, settings, policy)
		override.Warnings = append(override.Warnings, effects.all()...)
	}
	return override, err
}

func setOverride(request *idladmin.ExecutionCreateRequest, policy *idl.Policy, settings inherited) (Override, error) {
	if policy == nil {
		return Override{}, errors.New("the OOM policy is empty; set a key, as in limit=64Gi")
	}
	if err := idl.ValidatePolicy(policy); err != nil {
		return Override{}, fmt.Errorf("bad OOM policy: %w", err)
	}
	annotations := annotationsOf(request, settings)
	present, unreadable := idl.ParsePolicy(annotations[idl.PolicyKey])
	merged := mergeLayers(present, policy)
	annotations[idl.PolicyKey] = executionLayer(merged)
	request.Spec.Annotations = &idladmin.Annotations{Values: annotations}

	override := describeOverride(merged, settings.platformLimit)
	if unreadable != nil {
		override.Warnings = append(override.Warnings,
			"the execution's earlier policy is invalid and was replaced: "+unreadable.Error())
	}
	return override, nil
}

// executionLayer does not write an empty policy as enabled=true, which would switch on the tasks that opted out.
func executionLayer(policy *idl.Policy) string {
	if proto.Size(policy) == 0 {
		return "{}"
	}
	return idl.FormatPolicy(policy)
}

// annotationsOf returns a copy of those that the execution would have.
func annotationsOf(request *idladmin.ExecutionCreateRequest, settings inherited) map[string]string {
	annotations := map[string]string{}
	if maps.Copy(annotations, request.GetSpec().GetAnnotations().GetValues()); len(annotations) == 0 {
		maps.Copy(annotations, settings.annotations)
	}
	return annotations
}

func describeOverride(policy *idl.Policy, platformLimit int64) Override {
	override := Override{Policy: executionLayer(policy), PlatformLimit: idl.FormatMemory(platformLimit)}
	limit := idl.MemoryBytes(policy.GetLimit())
	ceiling := sizing.LowestCeiling(limit, 0, platformLimit)
	if ceiling.Source != "" {
		override.Ceiling, override.CeilingSource = idl.FormatMemory(ceiling.Bytes), string(ceiling.Source)
	}
	if limit > ceiling.Bytes {
		override.Warnings = append(override.Warnings,
			fmt.Sprintf("growth stops at %s, below limit=%s; %s", ceiling, policy.GetLimit(), ceiling.Remedy()))
	}
	return override
}
