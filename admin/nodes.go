package admin

import (
	"fmt"

	idladmin "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
)

// placedNode is a node and where it is in a request.
type placedNode struct {
	*core.Node
	path string
	// inMap marks the node that a map task repeats.
	inMap bool
}

// allNodes lists the nodes of a workflow and its subworkflows, nested ones too.
func allNodes(spec *idladmin.WorkflowSpec) []placedNode {
	var nodes nodeList
	nodes.addWorkflow("spec.template", spec.GetTemplate())
	for i, subworkflow := range spec.GetSubWorkflows() {
		nodes.addWorkflow(fmt.Sprintf("spec.sub_workflows[%d]", i), subworkflow)
	}
	return nodes
}

type nodeList []placedNode

func (l *nodeList) addWorkflow(path string, workflow *core.WorkflowTemplate) {
	for i, node := range workflow.GetNodes() {
		l.add(fmt.Sprintf("%s.nodes[%d]", path, i), node, false)
	}
	l.add(path+".failure_node", workflow.GetFailureNode(), false)
}

func (l *nodeList) add(path string, node *core.Node, inMap bool) {
	if node == nil {
		return
	}
	*l = append(*l, placedNode{node, path, inMap})
	l.add(path+".array_node.node", node.GetArrayNode().GetNode(), true)
	branch, branchPath := node.GetBranchNode().GetIfElse(), path+".branch_node.if_else"
	l.add(branchPath+".case.then_node", branch.GetCase().GetThenNode(), false)
	for i, other := range branch.GetOther() {
		l.add(fmt.Sprintf("%s.other[%d].then_node", branchPath, i), other.GetThenNode(), false)
	}
	l.add(branchPath+".else_node", branch.GetElseNode(), false)
}

// cannotCarry says why a policy on this node would have no effect, or returns "".
func (n placedNode) cannotCarry() string {
	switch {
	case n.inMap || n.GetArrayNode() != nil:
		return "a policy on a map's node does not reach its elements; put it on the mapped task"
	case n.GetTaskNode() == nil:
		return "only a task node can carry a policy; put it on the tasks inside, or on the execution"
	default:
		return ""
	}
}
