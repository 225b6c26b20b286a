package admin

import (
	idladmin "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"

	"github.com/flyte-oom/flyte-oom/idl"
)

// Carry copies each native RetryStrategy.on_oom in a task or workflow request to a place that reaches
// propeller: the task's annotation and config, or the node's name. It merges over a policy that is there already.
//
// It calls Validate first. A request that is invalid or has no native on_oom is left as it is.
func Carry(request any) error {
	if err := Validate(request); err != nil {
		return err
	}
	// The request is valid, so nothing below fails to parse.
	switch request := request.(type) {
	case *idladmin.TaskCreateRequest:
		carryOnTask(request.GetSpec().GetTemplate())
	case *idladmin.WorkflowCreateRequest:
		for _, node := range allNodes(request.GetSpec()) {
			if native := nativePolicy(node.GetMetadata().GetRetries()); native != nil {
				plain, present, _ := idl.ParseNodeName(node.GetMetadata().GetName())
				node.Metadata.Name = idl.FormatNodeName(plain, mergeLayers(present, native))
			}
		}
	}
	return nil
}

func carryOnTask(task *core.TaskTemplate) {
	native := nativePolicy(task.GetMetadata().GetRetries())
	if native == nil {
		return
	}
	if task.GetMetadata().GetMetadata() == nil {
		task.Metadata.Metadata = &core.K8SObjectMetadata{}
	}
	object := task.GetMetadata().GetMetadata()
	if object.GetAnnotations() == nil {
		object.Annotations = map[string]string{}
	}
	present, _ := idl.ParsePolicy(object.GetAnnotations()[idl.PolicyKey])
	carried := mergeLayers(present, native)
	object.Annotations[idl.PolicyKey] = idl.FormatPolicy(carried)

	// A flyteadmin before 1.16 drops the annotation.
	if task.GetConfig() == nil {
		task.Config = map[string]string{}
	}
	present, _ = idl.ParsePolicy(task.GetConfig()[idl.PolicyKey])
	task.Config[idl.PolicyKey] = idl.FormatPolicy(mergeLayers(present, carried))
}

func nativePolicy(retries *core.RetryStrategy) *idl.Policy {
	strategy, _ := idl.FromFlyte(retries)
	return strategy.GetOnOom()
}

// mergeLayers makes one valid layer of two. Between layers max-delay cuts a longer delay short, but
// within one that is an error.
func mergeLayers(earlier, later *idl.Policy) *idl.Policy {
	merged := idl.MergePolicies(earlier, later)
	if longest := merged.GetMaxDelay(); longest != nil && longest.AsDuration() < merged.GetDelay().AsDuration() {
		merged.Delay = longest
	}
	return merged
}
