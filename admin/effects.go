package admin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	idladmin "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"google.golang.org/grpc"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/executions"
)

// workflowReader is what a SettingsClient needs in addition, to warn of side effects. flyteidl's client has it.
type workflowReader interface {
	GetWorkflow(ctx context.Context, in *idladmin.ObjectGetRequest, opts ...grpc.CallOption) (*idladmin.Workflow, error)
}

// sideEffects is what an execution's policy does that its author may not expect.
type sideEffects struct {
	// lowered has the limit that each task has now, if the policy's is lower.
	lowered  map[string]int64
	limit    int64
	warnings []string
}

// sideEffectsOf only warns, so it goes without a workflow that cannot be read.
func sideEffectsOf(ctx context.Context, client SettingsClient, settings inherited, policy *idl.Policy) sideEffects {
	effects := sideEffects{lowered: map[string]int64{}, limit: idl.MemoryBytes(policy.GetLimit())}
	reader, canRead := client.(workflowReader)
	if !canRead || settings.launchPlan == nil {
		return effects
	}
	workflow, _ := reader.GetWorkflow(ctx, &idladmin.ObjectGetRequest{Id: settings.launchPlan.GetSpec().GetWorkflowId()})
	closure := workflow.GetClosure().GetCompiledWorkflow()

	limits := map[string]string{}
	for _, task := range closure.GetTasks() {
		template := task.GetTemplate()
		config, annotation := idl.TaskPolicyTexts(template)
		limits[template.GetId().GetName()] = limitIn(config, annotation)
		if template.GetMetadata().GetIsEager() {
			effects.warn("the policy does not reach the executions that the eager task %s launches; put it on their tasks", template.GetId().GetName())
		}
	}
	for _, node := range executions.Nodes(closure) {
		task := node.GetTaskNode().GetReferenceId().GetName()
		_, own, _ := idl.ParseNodeName(node.GetMetadata().GetName())
		effects.had(task, cmp.Or(own.GetLimit(), limits[task]))
		if child := node.GetWorkflowNode().GetLaunchplanRef(); child != nil {
			effects.checkChild(ctx, client, child)
		}
	}
	return effects
}

func limitIn(layers ...string) (limit string) {
	for _, layer := range layers {
		policy, _ := idl.ParsePolicy(layer)
		limit = cmp.Or(policy.GetLimit(), limit)
	}
	return limit
}

func (e *sideEffects) checkChild(ctx context.Context, client SettingsClient, id *core.Identifier) {
	child, _ := client.GetLaunchPlan(ctx, &idladmin.ObjectGetRequest{Id: id})
	if annotations := child.GetSpec().GetAnnotations().GetValues(); len(annotations) > 0 {
		e.warn("Flyte gives a child execution its parent's annotations, so the launch plan %s loses its own (%s); add any that it needs to this execution",
			id.GetName(), strings.Join(slices.Sorted(maps.Keys(annotations)), ", "))
	}
}

func (e *sideEffects) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(e.warnings, warning) {
		e.warnings = append(e.warnings, warning)
	}
}

// had notes how far a task can grow without the policy.
func (e *sideEffects) had(task, limit string) {
	if bytes := idl.MemoryBytes(limit); e.limit > 0 && bytes > e.limit {
		e.lowered[task] = max(e.lowered[task], bytes)
	}
}

func (e *sideEffects) all() []string {
	var tasks []string
	for _, task := range slices.Sorted(maps.Keys(e.lowered)) {
		tasks = append(tasks, task+" (from "+idl.FormatMemory(e.lowered[task])+")")
	}
	if len(tasks) > 0 {
		e.warn("limit=%s applies to every task of the execution, and so lowers the limit of %s", idl.FormatMemory(e.limit), strings.Join(tasks, ", "))
	}
	return e.warnings
}
