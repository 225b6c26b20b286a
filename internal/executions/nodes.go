package executions

import (
	"iter"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
)

// Nodes yields the nodes of a workflow and its subworkflows, nested ones too. The node that a map repeats
// comes with the map's ID.
func Nodes(closure *core.CompiledWorkflowClosure) iter.Seq2[string, *core.Node] {
	return func(yield func(string, *core.Node) bool) {
		var waiting []*core.Node
		for _, workflow := range append([]*core.CompiledWorkflow{closure.GetPrimary()}, closure.GetSubWorkflows()...) {
			waiting = append(append(waiting, workflow.GetTemplate().GetNodes()...), workflow.GetTemplate().GetFailureNode())
		}
		for ; len(waiting) > 0; waiting = waiting[1:] {
			id, node := waiting[0].GetId(), waiting[0]
			if node == nil {
				continue
			}
			if repeated := node.GetArrayNode().GetNode(); repeated != nil {
				node = repeated
			}
			branch := node.GetBranchNode().GetIfElse()
			waiting = append(waiting, branch.GetCase().GetThenNode(), branch.GetElseNode())
			for _, other := range branch.GetOther() {
				waiting = append(waiting, other.GetThenNode())
			}
			if !yield(id, node) {
				return
			}
		}
	}
}
