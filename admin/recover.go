package admin

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	idladmin "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/service"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/executions"
)

// Recovery is an execution that recovers another.
type Recovery struct {
	Execution string `json:"execution"`
	Override
	// KilledAt has the sizes that tasks will start above.
	KilledAt idl.KilledAt `json:"killedAt"`
	// NoRoom names the tasks that ended with a kill at their ceiling, and will meet the same one.
	NoRoom []string `json:"noRoom,omitempty"`
	// SwitchedOff names the tasks that ran out and will run again at the same size, since no policy applies.
	SwitchedOff []string `json:"switchedOff,omitempty"`
	Started     bool     `json:"started"`

	request *idladmin.ExecutionCreateRequest
	// policy is the new execution's layer, and platformLimit is zero unless flyteadmin's API shows it.
	policy        *idl.Policy
	platformLimit int64
}

// Recover creates an execution that skips the nodes which succeeded in an earlier one. Each task that died
// starts above the last size that killed it. policy is merged over the execution layer, and may be nil.
// An empty name gets a random one.
func Recover(ctx context.Context, client service.AdminServiceClient, id *core.WorkflowExecutionIdentifier,
	policy *idl.Policy, name string) (Recovery, error) {
	recovery, err := PlanRecovery(ctx, client, id, policy, name)
	if err == nil {
		err = recovery.Start(ctx, client)
	}
	if err != nil {
		return Recovery{}, err
	}
	return recovery, nil
}

// Start creates the execution that PlanRecovery has planned. It succeeds if that recovery exists already.
func (r *Recovery) Start(ctx context.Context, client service.AdminServiceClient) error {
	_, err := client.CreateExecution(ctx, r.request)
	if status.Code(err) == codes.AlreadyExists {
		recovered := r.request.GetSpec().GetMetadata().GetReferenceExecution()
		existing, _ := executions.Get(ctx, client, &core.WorkflowExecutionIdentifier{
			Project: recovered.GetProject(), Domain: recovered.GetDomain(), Name: r.Execution,
		})
		if existing.GetSpec().GetMetadata().GetReferenceExecution().GetName() == recovered.GetName() {
			err = nil
		}
	}
	if err != nil {
		return fmt.Errorf("creating execution %s: %w", r.Execution, err)
	}
	r.Started = true
	return nil
}

// PlanRecovery is Recover, but creates nothing.
func PlanRecovery(ctx context.Context, client service.AdminServiceClient, id *core.WorkflowExecutionIdentifier,
	policy *idl.Policy, name string) (Recovery, error) {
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
		return run.lineage.Finished || !slices.ContainsFunc(run.Attempts, Attempt.ranOut)
	})
	// The plugin leaves alone a task that has no policy, whatever killed it.
	if policy == nil && slices.ContainsFunc(died, func(run TaskRun) bool { return run.Attempts[0].Origin == "" }) {
		policy = &idl.Policy{}
	}

	recovery := Recovery{Execution: request.GetName(), KilledAt: idl.KilledAt{}, request: request}
	if policy != nil {
		if recovery.Override, err = setOverride(request, policy, settings); err != nil {
			return Recovery{}, err
		}
	} else if present, _ := idl.ParsePolicy(annotationsOf(request, settings)[idl.PolicyKey]); present != nil {
		recovery.Override = describeOverride(present, settings.platformLimit)
	}
	recovery.policy, _ = idl.ParsePolicy(recovery.Policy)
	recovery.platformLimit = settings.platformLimit
	if unhandled := slices.IndexFunc(died, func(run TaskRun) bool { return !run.handled }); unhandled >= 0 {
		recovery.warn("flyte-oom did not handle %s in %s. If that is because propeller does not run the plugin for it, it "+
			"starts at the same size again; see flyte-oom check", died[unhandled].Task, id.GetName())
	}
	if policy != nil || len(died) > 0 {
		effects := sideEffectsOf(ctx, client, settings, policy)
		died = recovery.withoutSwitchedOff(died, effects.switchedOff)
		request.Spec.Annotations = &idladmin.Annotations{Values: annotationsOf(request, settings)}
		if err := recovery.addKills(request.GetSpec().GetAnnotations().GetValues(), died); err != nil {
			return Recovery{}, err
		}
		for _, run := range history.Tasks {
			if !run.lineage.Finished && !run.lineage.UnderEager {
				effects.had(run.Task, run.Attempts[0].ceiling.Bytes)
			}
		}
		effects.skipFinished(history.Tasks)
		recovery.Warnings = append(recovery.Warnings, effects.all()...)
	}
	return recovery, nil
}

// recoveryRequest exists because flyteadmin's RecoverExecution cannot change annotations.
func recoveryRequest(
	ctx context.Context, client service.AdminServiceClient, id *core.WorkflowExecutionIdentifier,
) (request *idladmin.ExecutionCreateRequest, settings inherited, err error) {
	execution, err := executions.Get(ctx, client, id)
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
