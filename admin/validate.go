package admin

import (
	"errors"
	"strings"

	idladmin "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/flyte-oom/flyte-oom/idl"
)

const (
	policyIndex = `["` + idl.PolicyKey + `"]`
	// A gRPC status travels in a header, which is small.
	maxViolations     = 5
	maxViolationBytes = 600
)

// Validate checks the policies in a request to create a task, a workflow, a launch plan or an
// execution. Any other request passes. The error has the code InvalidArgument, and names each field
// in its message and in a BadRequest detail.
func Validate(request any) error {
	var v violations
	switch request := request.(type) {
	case *idladmin.TaskCreateRequest:
		task := request.GetSpec().GetTemplate()
		config, annotation := idl.TaskPolicyTexts(task)
		v.text("spec.template.config"+policyIndex, config)
		v.text("spec.template.metadata.metadata.annotations"+policyIndex, annotation)
		v.native("spec.template.metadata.retries.on_oom", task.GetMetadata().GetRetries(), "")
	case *idladmin.WorkflowCreateRequest:
		for _, node := range allNodes(request.GetSpec()) {
			_, policy, err := idl.ParseNodeName(node.GetMetadata().GetName())
			v.policy(node.path+".metadata.name", policy, err, node.cannotCarry())
			v.native(node.path+".metadata.retries.on_oom", node.GetMetadata().GetRetries(), node.cannotCarry())
		}
	case *idladmin.LaunchPlanCreateRequest:
		v.annotations(request.GetSpec().GetAnnotations())
	case *idladmin.ExecutionCreateRequest:
		v.annotations(request.GetSpec().GetAnnotations())
	}
	return v.err()
}

type violations []*errdetails.BadRequest_FieldViolation

func (v *violations) add(path string, err error) {
	if err == nil || len(*v) == maxViolations {
		return
	}
	text := err.Error()
	if len(text) > maxViolationBytes {
		text = strings.ToValidUTF8(text[:maxViolationBytes], "") + "..."
	}
	*v = append(*v, &errdetails.BadRequest_FieldViolation{Field: path, Description: text})
}

func (v *violations) policy(path string, policy *idl.Policy, err error, cannotCarry string) {
	if err == nil && policy != nil && cannotCarry != "" {
		err = errors.New(cannotCarry)
	}
	v.add(path, err)
}

func (v *violations) text(path, text string) {
	_, err := idl.ParsePolicy(text)
	v.add(path, err)
}

func (v *violations) native(path string, retries *core.RetryStrategy, cannotCarry string) {
	strategy, err := idl.FromFlyte(retries)
	if err == nil {
		err = idl.ValidatePolicy(strategy.GetOnOom())
	}
	v.policy(path, strategy.GetOnOom(), err, cannotCarry)
}

func (v *violations) annotations(annotations *idladmin.Annotations) {
	v.text("spec.annotations.values"+policyIndex, annotations.GetValues()[idl.PolicyKey])
	_, err := idl.ParseKilledAt(annotations.GetValues()[idl.KilledAtKey])
	v.add(`spec.annotations.values["`+idl.KilledAtKey+`"]`, err)
}

func (v violations) err() error {
	if len(v) == 0 {
		return nil
	}
	lines := make([]string, len(v))
	for i, violation := range v {
		lines[i] = violation.GetField() + ": " + violation.GetDescription()
	}
	invalid := status.New(codes.InvalidArgument, "bad OOM policy: "+strings.Join(lines, "; "))
	if detailed, err := invalid.WithDetails(&errdetails.BadRequest{FieldViolations: v}); err == nil {
		invalid = detailed
	}
	return invalid.Err()
}
