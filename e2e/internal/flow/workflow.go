package flow

import (
	"fmt"
	"slices"

	"github.com/flyteorg/flyte/flyteidl/clients/go/coreutils"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flytepropeller/pkg/compiler"
	"google.golang.org/protobuf/proto"
)

// Workflow is a workflow and all that it refers to.
type Workflow struct {
	Template     *core.WorkflowTemplate
	Subworkflows []*core.WorkflowTemplate
	Tasks        []*core.TaskTemplate
}

// Step is a node and all that it refers to.
type Step struct {
	Node         *core.Node
	subworkflows []*core.WorkflowTemplate
	tasks        []*core.TaskTemplate
}

// Step is a node that runs the task.
func (t Task) Step() Step {
	template := t.Template()
	return Step{
		Node: &core.Node{
			Metadata: &core.NodeMetadata{
				Name: template.GetId().GetName(), Retries: template.GetMetadata().GetRetries(),
				Timeout: template.GetMetadata().GetTimeout(),
			},
			Target: &core.Node_TaskNode{
				TaskNode: &core.TaskNode{Reference: &core.TaskNode_ReferenceId{ReferenceId: template.GetId()}},
			},
		},
		tasks: []*core.TaskTemplate{template},
	}
}

// Workflow runs the task alone.
func (t Task) Workflow() Workflow { return Sequence(t.Step()) }

// Sequence runs steps one after another, as nodes n0, n1 and so on.
func Sequence(steps ...Step) Workflow {
	workflow := Workflow{Template: &core.WorkflowTemplate{
		Id:        ID(core.ResourceType_WORKFLOW, "workflow"),
		Interface: &core.TypedInterface{Inputs: &core.VariableMap{}, Outputs: &core.VariableMap{}},
	}}
	for i, step := range steps {
		if step.Node.Id = fmt.Sprintf("n%d", i); i > 0 {
			step.Node.UpstreamNodeIds = []string{steps[i-1].Node.GetId()}
		}
		workflow.Template.Nodes = append(workflow.Template.Nodes, step.Node)
		workflow.Subworkflows = append(workflow.Subworkflows, step.subworkflows...)
		workflow.Tasks = append(workflow.Tasks, step.tasks...)
	}
	return workflow
}

// Step runs the workflow as a subworkflow.
func (w Workflow) Step() Step {
	w.Template.Id = ID(core.ResourceType_WORKFLOW, "subworkflow")
	return Step{
		Node: &core.Node{Metadata: &core.NodeMetadata{}, Target: &core.Node_WorkflowNode{WorkflowNode: &core.WorkflowNode{
			Reference: &core.WorkflowNode_SubWorkflowRef{SubWorkflowRef: w.Template.GetId()},
		}}},
		subworkflows: append(w.Subworkflows, w.Template),
		tasks:        w.Tasks,
	}
}

// Map runs the task once for each of size elements, all at a time.
func Map(task Task, size int) Step {
	step := task.Step()
	// As with flytekit, the task's interface is that of the whole map.
	integer := &core.LiteralType{Type: &core.LiteralType_Simple{Simple: core.SimpleType_INTEGER}}
	integers := &core.LiteralType{Type: &core.LiteralType_CollectionType{CollectionType: integer}}
	step.tasks[0].Interface.Inputs.Variables = map[string]*core.Variable{"x": {Type: integers}}
	items := &core.BindingDataCollection{}
	for i := range size {
		items.Bindings = append(items.Bindings, constant(i))
	}
	step.Node.Id = "element"
	step.Node = &core.Node{
		Metadata: &core.NodeMetadata{},
		Inputs: []*core.Binding{
			{Var: "x", Binding: &core.BindingData{Value: &core.BindingData_Collection{Collection: items}}},
		},
		Target: &core.Node_ArrayNode{ArrayNode: &core.ArrayNode{
			Node: step.Node, ParallelismOption: &core.ArrayNode_Parallelism{},
			SuccessCriteria: &core.ArrayNode_MinSuccessRatio{MinSuccessRatio: 1},
		}},
	}
	return step
}

// If runs the step inside a conditional that is always true.
func If(step Step) Step {
	one := &core.Operand{Val: &core.Operand_Primitive{Primitive: constant(1).GetScalar().GetPrimitive()}}
	condition := &core.BooleanExpression{
		Expr: &core.BooleanExpression_Comparison{Comparison: &core.ComparisonExpression{LeftValue: one, RightValue: one}},
	}
	step.Node.Id = "then"
	step.Node = &core.Node{Metadata: &core.NodeMetadata{},
		Target: &core.Node_BranchNode{BranchNode: &core.BranchNode{IfElse: &core.IfElseBlock{
			Case:    &core.IfBlock{Condition: condition, ThenNode: step.Node},
			Default: &core.IfElseBlock_Error{Error: &core.Error{Message: "one is not one"}},
		}}}}
	return step
}

func constant(value int) *core.BindingData {
	return &core.BindingData{Value: &core.BindingData_Scalar{Scalar: coreutils.MustMakeLiteral(value).GetScalar()}}
}

// Compile does what flyteadmin does on registration.
func (w Workflow) Compile() (*core.CompiledWorkflowClosure, error) {
	var tasks []*core.CompiledTask
	for _, template := range w.Tasks {
		if slices.ContainsFunc(tasks, func(known *core.CompiledTask) bool {
			return proto.Equal(known.GetTemplate().GetId(), template.GetId())
		}) {
			continue
		}
		task, err := compiler.CompileTask(proto.CloneOf(template))
		if err != nil {
			return nil, fmt.Errorf("compiling task %s: %w", template.GetId().GetName(), err)
		}
		tasks = append(tasks, task)
	}
	return compiler.CompileWorkflow(proto.CloneOf(w.Template), w.Subworkflows, tasks, nil)
}
