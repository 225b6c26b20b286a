package node

import (
	"reflect"
	"strings"

	"github.com/flyteorg/flyte/flytepropeller/pkg/apis/flyteworkflow/v1alpha1"
	"github.com/flyteorg/flyte/flytepropeller/pkg/controller/executors"
)

// statusOfMap finds the map's status beside its siblings'. Asking the lookup for it would write to it, while other
// elements are being handled.
func statusOfMap(n Node) *v1alpha1.NodeStatus {
	var siblings map[v1alpha1.NodeID]*v1alpha1.NodeStatus
	lookup := embedded(n.context.ContextualNodeLookup(), "NodeLookup")
	if getter := embedded(lookup, "NodeStatusGetter"); getter != nil {
		lookup = getter
	}
	switch parent := lookup.(type) {
	case executors.FailureNodeLookup:
		status, _ := parent.FailureNodeStatus.(*v1alpha1.NodeStatus)
		return status
	case *v1alpha1.FlyteWorkflow:
		siblings = parent.Status.NodeStatus
	case *v1alpha1.NodeStatus:
		siblings = parent.SubNodeStatus
	}
	for _, sibling := range siblings {
		if sibling.ArrayNodeStatus != nil && sibling.OutputDir != "" &&
			strings.HasPrefix(n.OutputDir().String(), sibling.OutputDir.String()+"/") {
			return sibling
		}
	}
	return nil
}

// embedded returns an exported field of one of Flyte's unexported types, or nil.
func embedded(owner any, name string) any {
	value := reflect.Indirect(reflect.ValueOf(owner))
	if value.Kind() != reflect.Struct {
		return nil
	}
	if field := value.FieldByName(name); field.IsValid() && field.CanInterface() {
		return field.Interface()
	}
	return nil
}

// MapWidth is the number of elements in an element's map, or zero if that is not known.
func (n Node) MapWidth() int {
	if status := statusOfMap(n); status != nil && status.ArrayNodeStatus != nil {
		return int(status.ArrayNodeStatus.SubNodePhases.ItemsCount)
	}
	return 0
}
