package flow

import (
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Registered fills in the project, domain and version that pyflyte package leaves open, as flytectl
// does. It changes the workflow in place.
func (w Workflow) Registered() Workflow {
	messages := []protoreflect.ProtoMessage{w.Template}
	for _, subworkflow := range w.Subworkflows {
		messages = append(messages, subworkflow)
	}
	for _, task := range w.Tasks {
		messages = append(messages, task)
	}
	for _, message := range messages {
		// The callback gives no error, so Range has none.
		_ = protorange.Range(message.ProtoReflect(), func(path protopath.Values) error {
			if nested, ok := path.Index(-1).Value.Interface().(protoreflect.Message); ok {
				if id, ok := nested.Interface().(*core.Identifier); ok {
					filled := ID(id.GetResourceType(), id.GetName())
					id.Project, id.Domain, id.Version = filled.GetProject(), filled.GetDomain(), filled.GetVersion()
				}
			}
			return nil
		})
	}
	return w
}
