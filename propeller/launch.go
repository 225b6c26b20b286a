package propeller

import (
	"context"
	"fmt"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/decision/facts"
	"github.com/flyte-oom/flyte-oom/internal/decision/plan"
	"github.com/flyte-oom/flyte-oom/internal/decision/verdict"
	"github.com/flyte-oom/flyte-oom/plugin"
	"github.com/flyte-oom/flyte-oom/propeller/internal/report"
)

// badPolicyCode is the error code of a task whose policy cannot be read.
const badPolicyCode = "BadOOMPolicy"

// launch is a round in which the attempt's pod or job does not exist yet.
func launch(ctx context.Context, r *round) (step, error) {
	s, err := r.gather(ctx, r.node.Attempt)
	switch delay, left := plan.Delay(s.attempt); {
	case r.policyErr != nil && !r.observes():
		s.transition = core.DoTransition(core.PhaseInfoFailure(badPolicyCode, r.policyErr.Error(), nil))
		return s, nil
	case err != nil:
		s.transition = waiting("Waiting for the metadata store, which holds this element's size")
		return s, nil
	case left > 0:
		s.transition, s.wakeAfter = waiting(fmt.Sprintf("Waiting %s before the retry after an OOM", idl.FormatDuration(delay))), left
		return s, nil
	}

	started, err := create(ctx, r, s, false)
	launched := started.workload.Spec().Launched()
	if err == nil && started.transition.Info().Phase().IsFailure() && launched.Origin == facts.Learnt {
		// Nothing was created, so the same round can try again.
		s = s.noted("the cluster refused the learnt size of " + launched.Sizes[facts.Primary].String() + ", so the task starts as declared")
		started, err = create(ctx, r, s, true)
		launched = started.workload.Spec().Launched()
	}
	switch phase := started.transition.Info(); {
	case phase.Phase().IsFailure():
		started.outcome = verdict.Refused(s.attempt, launched, phase.Err().GetMessage())
	case phase.Phase() == core.PhaseQueued:
		// If the launch is a repeated one, the pod from the first time stands. The history may have
		// given that another size.
		if launched.Declared > 0 && started.workload.Spec().Object.GetUID() == "" {
			if existing := r.plugin.findPod(ctx, r.node.Task); existing != nil {
				started.workload = r.view(existing)
				launched = started.workload.Spec().Launched()
			}
		}
		started.reason = report.StartReason(launched)
	}
	return started, err
}

func waiting(reason string) core.Transition {
	return core.DoTransition(core.PhaseInfoWaitingForResourcesInfo(core.DefaultPhaseVersion, reason, nil))
}

// create has the stock plugin create the pod or job, at the size that the plan gives.
func create(ctx context.Context, r *round, s step, refused bool) (step, error) {
	var notes []string
	result, err := r.plugin.stock.Launch(ctx, r.node.Task, func(task core.TaskExecutionContext) (client.Object, error) {
		build := func(conf plugin.OnOOMConf) (client.Object, error) {
			if r.acts() {
				return r.plugin.stock.Wrapped.BuildResource(ctx, plugin.WithOnOOMConf(task, conf))
			}
			return r.plugin.stock.Wrapped.BuildResource(ctx, task)
		}
		object, err := build(plan.AsDeclared(s.attempt))
		if err != nil || r.observes() {
			return object, err
		}
		var known plan.Launch
		known, notes = launchFacts(ctx, r, s.attempt, r.view(object).Spec().Sizes())
		known.Refused = refused
		decided := plan.Start(known)
		// The wrapped plugin may size its own pod, or derive something from the size.
		if decided.Origin != facts.Declared || decided.OOMs > 0 {
			if object, err = build(decided.Conf); err != nil {
				return nil, err
			}
		}
		object = r.plugin.kind.Editable(object)
		r.view(object).Spec().Apply(decided)
		return object, nil
	})
	s.transition, s.workload = result.Transition, r.view(result.Object)
	return s.noted(notes...), err
}

// launchFacts adds what earlier executions know. The notes say what does not apply.
func launchFacts(ctx context.Context, r *round, attempt facts.Attempt, declared facts.Sizes) (known plan.Launch, notes []string) {
	known = plan.Launch{Attempt: attempt, Declared: declared}
	if !idl.Enabled(r.policy) {
		return known, nil
	}
	var note string
	if known.Recovered, note = r.recovered(); note != "" {
		notes = append(notes, note)
	}
	if !attempt.Learns() {
		return known, notes
	}
	switch history, learns := r.history(declared[facts.Primary].Limit); {
	case learns:
		recalled := history.Recall(ctx)
		known.History = &recalled
	case r.plugin.kind.IsPod():
		notes = append(notes, "learn needs a memory limit on the primary container, so the task starts as declared")
	default:
		notes = append(notes, "learn does not apply to tasks of the plugin "+r.plugin.id+", so they start as declared")
	}
	return known, notes
}
