package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	idladmin "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/taskname"
	"github.com/flyte-oom/flyte-oom/internal/executions"
	"github.com/flyte-oom/flyte-oom/internal/settings"
)

// sideEffects is what an execution's policy does that its author may not expect.
type sideEffects struct {
	// lowered has the limit that each task has now, if the policy's is lower.
	lowered map[string]int64
	limit   int64
	// repeated has the tasks that run only once without the policy.
	repeated map[string]bool
	// switchedOff has the tasks whose own policy says enabled=false.
	switchedOff map[string]bool
	warnings    []string
}

// sideEffectsOf only warns, so it goes without a workflow that cannot be read.
func sideEffectsOf(ctx context.Context, client SettingsClient, launch inherited, policy *idl.Policy) sideEffects {
	effects := sideEffects{
		lowered: map[string]int64{}, repeated: map[string]bool{}, switchedOff: map[string]bool{},
		limit: idl.MemoryBytes(policy.GetLimit()),
	}
	if launch.launchPlan == nil {
		return effects
	}
	workflow, _ := client.GetWorkflow(ctx, &idladmin.ObjectGetRequest{Id: launch.launchPlan.GetSpec().GetWorkflowId()})
	closure := workflow.GetClosure().GetCompiledWorkflow()

	templates := map[string]*core.TaskTemplate{}
	for _, task := range closure.GetTasks() {
		template := task.GetTemplate()
		templates[template.GetId().GetName()] = template
		if template.GetMetadata().GetIsEager() {
			effects.warn("the policy does not reach the executions that the eager task %s launches; put it on their tasks",
				template.GetId().GetName())
		}
	}
	for _, node := range executions.Nodes(closure) {
		if template := templates[node.GetTaskNode().GetReferenceId().GetName()]; template != nil {
			effects.checkTask(node, template, policy)
		}
		if child := node.GetWorkflowNode().GetLaunchplanRef(); child != nil {
			effects.checkChild(ctx, client, child)
		}
	}
	return effects
}

func (e *sideEffects) checkTask(node *core.Node, template *core.TaskTemplate, policy *idl.Policy) {
	task := taskname.Plain(template.GetId().GetName())
	layers := settings.UserLayers{NodeName: node.GetMetadata().GetName()}
	layers.TaskConfig, layers.TaskAnnotation = idl.TaskPolicyTexts(template)
	// The operator's settings are not known here. A bad layer is the task's own failure, with or without us.
	open := settings.Settings{AllowUserPolicy: true}
	before, _ := open.Resolve(layers)
	e.had(task, idl.MemoryBytes(before.Policy.GetLimit()))
	optedOut := before.Policy != nil && !idl.Enabled(before.Policy)
	e.switchedOff[task] = e.switchedOff[task] || optedOut
	if policy == nil || node.GetMetadata().GetRetries().GetRetries() > 0 ||
		template.GetMetadata().GetRetries().GetRetries() > 0 {
		return
	}
	layers.Execution = executionLayer(policy)
	after, _ := open.Resolve(layers)
	gainsRetries := after.Policy.GetRetries() > 0 && before.Policy.GetRetries() == 0
	if idl.Enabled(after.Policy) && (optedOut || gainsRetries) {
		e.repeated[task] = true
	}
}

// skipFinished leaves out the tasks that a recovery does not run at all.
func (e *sideEffects) skipFinished(runs []TaskRun) {
	finished := map[string]bool{}
	for _, run := range runs {
		all, seen := finished[run.Task]
		finished[run.Task] = run.lineage.Finished && (all || !seen)
	}
	maps.DeleteFunc(e.repeated, func(task string, _ bool) bool { return finished[task] })
}

func (e *sideEffects) checkChild(ctx context.Context, client SettingsClient, id *core.Identifier) {
	child, _ := client.GetLaunchPlan(ctx, &idladmin.ObjectGetRequest{Id: id})
	if annotations := child.GetSpec().GetAnnotations().GetValues(); len(annotations) > 0 {
		e.warn("Flyte gives a child execution its parent's annotations, so the launch plan %s loses its own (%s); add any "+
			"that it needs to this execution",
			id.GetName(), strings.Join(slices.Sorted(maps.Keys(annotations)), ", "))
	}
}

func (e *sideEffects) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(e.warnings, warning) {
		e.warnings = append(e.warnings, warning)
	}
}

// had notes how far a task can grow without the policy.
func (e *sideEffects) had(task string, bytes int64) {
	if e.limit > 0 && bytes > e.limit {
		e.lowered[task] = max(e.lowered[task], bytes)
	}
}

func (e *sideEffects) all() []string {
	var tasks []string
	for _, task := range slices.Sorted(maps.Keys(e.lowered)) {
		tasks = append(tasks, task+" (from "+idl.FormatMemory(e.lowered[task])+")")
	}
	if len(tasks) > 0 {
		e.warn("limit=%s applies to every task of the execution, and so lowers the limit of %s", idl.FormatMemory(e.limit),
			strings.Join(tasks, ", "))
	}
	if len(e.repeated) > 0 {
		e.warn("the policy applies to every task of the execution, so these may now run twice after an OOM: %s; "+
			"give a task enabled=false to keep it out", strings.Join(slices.Sorted(maps.Keys(e.repeated)), ", "))
	}
	return e.warnings
}
