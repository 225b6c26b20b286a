package admin

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	idladmin "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/service"
	"google.golang.org/protobuf/proto"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
)

// Recovery is the execution that Recover created.
type Recovery struct {
	Execution string `json:"execution"`
	Override
	// KilledAt has the sizes that tasks will start above.
	KilledAt idl.KilledAt `json:"killedAt"`
}

// Recover creates an execution that skips the nodes which succeeded in an earlier one. Each task that died
// starts above the last size that killed it. policy is merged over the execution layer, and may be nil.
// An empty name gets a random one.
func Recover(ctx context.Context, client service.AdminServiceClient, id *core.WorkflowExecutionIdentifier, policy *idl.Policy, name string) (Recovery, error) {
	request, settings, err := recoveryRequest(ctx, client, id)
	if err != nil {
		return Recovery{}, err
	}
	// With a name of our own, a call that is retried cannot start two executions.
	request.Name = cmp.Or(name, "r"+strings.ToLower(rand.Text()[:19]))
	history, err := ListAttempts(ctx, client, id)
	if err != nil {
		return Recovery{}, err
	}
	died := slices.DeleteFunc(slices.Clone(history.Tasks), func(run TaskRun) bool {
		return run.lineage.Finished || !slices.ContainsFunc(run.Attempts, func(a Attempt) bool { return a.Outcome == OutcomeOOM })
	})
	// The plugin leaves alone a task that has no policy, whatever killed it.
	if policy == nil && slices.ContainsFunc(died, func(run TaskRun) bool { return run.Attempts[0].Origin == "" }) {
		policy = &idl.Policy{}
	}

	recovery := Recovery{Execution: request.GetName(), KilledAt: idl.KilledAt{}}
	if policy != nil {
		if recovery.Override, err = setOverride(request, policy, settings); err != nil {
			return Recovery{}, err
		}
	} else if present, _ := idl.ParsePolicy(annotationsOf(request, settings)[idl.PolicyKey]); present != nil {
		recovery.Override = describeOverride(present, settings.platformLimit)
	}
	if policy != nil || len(died) > 0 {
		request.Spec.Annotations = &idladmin.Annotations{Values: annotationsOf(request, settings)}
		if err := recovery.addKills(request.GetSpec().GetAnnotations().GetValues(), died); err != nil {
			return Recovery{}, err
		}
		effects := sideEffectsOf(ctx, client, settings, policy)
		for _, run := range history.Tasks {
			if !run.lineage.Finished && !run.lineage.UnderEager {
				effects.had(run.Task, run.Attempts[0].ceiling)
			}
		}
		effects.skipFinished(history.Tasks)
		recovery.Warnings = append(recovery.Warnings, effects.all()...)
	}
	if _, err := client.CreateExecution(ctx, request); err != nil {
		return Recovery{}, fmt.Errorf("creating execution %s: %w", request.GetName(), err)
	}
	return recovery, nil
}

// recoveryRequest exists because flyteadmin's RecoverExecution cannot change annotations.
func recoveryRequest(
	ctx context.Context, client service.AdminServiceClient, id *core.WorkflowExecutionIdentifier,
) (request *idladmin.ExecutionCreateRequest, settings inherited, err error) {
	execution, err := getExecution(ctx, client, id)
	if err != nil {
		return nil, settings, err
	}
	switch phase := execution.GetClosure().GetPhase(); phase {
	case core.WorkflowExecution_FAILED, core.WorkflowExecution_ABORTED, core.WorkflowExecution_TIMED_OUT:
	case core.WorkflowExecution_SUCCEEDED:
		return nil, settings, fmt.Errorf("execution %s succeeded, so there is nothing to recover", id.GetName())
	default:
		return nil, settings, fmt.Errorf("execution %s is %s; wait for it to end, or terminate it", id.GetName(), phase)
	}
	if execution.GetSpec().GetLaunchPlan() == nil {
		return nil, settings, fmt.Errorf("execution %s names no launch plan", id.GetName())
	}
	spec := proto.CloneOf(execution.GetSpec())
	spec.Metadata = &idladmin.ExecutionMetadata{
		Mode: idladmin.ExecutionMetadata_RECOVERED, ReferenceExecution: id, ScheduledAt: spec.GetMetadata().GetScheduledAt(),
	}
	request = &idladmin.ExecutionCreateRequest{Project: id.GetProject(), Domain: id.GetDomain(), Spec: spec}
	if settings, err = lookUp(ctx, client, request); err != nil {
		return nil, settings, err
	}
	request.Inputs, err = storedInputs(ctx, client, execution, settings.launchPlan)
	// The stored inputs include the launch plan's fixed ones, which a request may not repeat.
	for fixed := range settings.launchPlan.GetSpec().GetFixedInputs().GetLiterals() {
		delete(request.GetInputs().GetLiterals(), fixed)
	}
	return request, settings, err
}

func (r *Recovery) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(r.Warnings, warning) {
		r.Warnings = append(r.Warnings, warning)
	}
}

func (r *Recovery) addKills(annotations map[string]string, died []TaskRun) error {
	// An execution that was itself a recovery may have ended before some of these tasks ran.
	var err error
	if r.KilledAt, err = idl.ParseKilledAt(annotations[idl.KilledAtKey]); err != nil {
		r.KilledAt = idl.KilledAt{}
	}
	for _, run := range died {
		if run.lineage.UnderEager {
			r.warn("%s ran in %s, which an eager task launched, and nothing of this recovery reaches that; change the task's own policy", run.Task, run.Execution)
			continue
		}
		if run.lineage.InChild {
			r.warn("Flyte starts the child execution %s afresh, so its tasks that succeeded run again; they get this policy and these sizes", run.Execution)
		}
		for _, attempt := range run.Attempts {
			if attempt.Outcome == OutcomeOOM {
				r.addKill(run, attempt)
			}
		}
	}
	encoded, err := r.encodeKills()
	if delete(annotations, idl.KilledAtKey); len(r.KilledAt) > 0 {
		annotations[idl.KilledAtKey] = encoded
	}
	return err
}

func (r *Recovery) addKill(run TaskRun, attempt Attempt) {
	node := run.specNode
	if run.Element != nil {
		node = idl.ElementKey(*run.Element)
	}
	if len(attempt.Containers) == 0 {
		r.KilledAt.Add(run.registered, node, "", "")
	}
	for _, container := range attempt.Containers {
		// An eviction says nothing about the limit.
		if container.Evidence == "" || container.Evidence == string(diagnose.Eviction) {
			continue
		}
		size := container.Bytes()
		r.KilledAt.Add(run.registered, node, idl.ContainerKey(container.Group, container.Name), idl.FormatMemory(size))
		if ceiling := cmp.Or(r.Ceiling, attempt.ceiling); ceiling != "" && size >= idl.MemoryBytes(ceiling) {
			r.warn("%s was killed at %s, and the ceiling of %s leaves no room above that; give a policy with a higher limit", run.Task, idl.FormatMemory(size), ceiling)
		}
	}
}

// encodeKills leaves out as many entries as it must to fit the annotation.
func (r *Recovery) encodeKills() (string, error) {
	for {
		encoded, err := json.Marshal(r.KilledAt)
		excess := len(encoded) - idl.MaxKilledAtBytes
		if err != nil || excess <= 0 {
			return string(encoded), err
		}
		r.warn("too many tasks died to list them all, so some start as declared and grow again")
		for task, nodes := range r.KilledAt {
			for node := range nodes {
				if excess > 0 {
					delete(nodes, node)
					excess -= len(node) + len(`"":{"":"1Gi"},`)
				}
			}
			if len(nodes) == 0 {
				delete(r.KilledAt, task)
			}
		}
	}
}
