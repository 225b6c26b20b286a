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
	"github.com/flyte-oom/flyte-oom/internal/decision/wall"
	"github.com/flyte-oom/flyte-oom/plugin"
	"github.com/flyte-oom/flyte-oom/propeller/internal/report"
	"github.com/flyte-oom/flyte-oom/propeller/internal/stock"
	"github.com/flyte-oom/flyte-oom/propeller/internal/workload"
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
		s.undecided = true
		return s, nil
	case left > 0:
		s.transition, s.wakeAfter = waiting(fmt.Sprintf("Waiting %s before the retry after an OOM", idl.FormatDuration(delay))), left
		return s, nil
	}

	if r.observes() {
		result, err := r.plugin.stock.Launch(ctx, r.node.Task, nil)
		s.transition, s.workload = result.Transition, r.view(result.Object)
		return forecastStart(ctx, r, s), err
	}
	offer, err := offerUntilAdmitted(ctx, r, s.attempt)
	s.transition, s.workload, s.launched = offer.Transition, r.view(offer.Object), offer.plan.Launched
	s = s.noted(offer.notes...).noted(offer.plan.Notes...)

	switch phase := s.transition.Info(); {
	case offer.Refusal != nil && !offer.Refusal.ForNow:
		s.outcome = verdict.Refused(s.attempt, s.launched, *offer.Refusal)
	case offer.Refusal != nil || phase.Phase() == core.PhaseWaitingForResources:
		if offer.Refusal != nil {
			s.transition = waiting("Waiting for room in the ResourceQuota: " + offer.Refusal.Message)
		}
		s.outcome, s.wakeAfter = verdict.Unfinished(s.attempt, s.launched, wall.Wait{Message: s.transition.Info().Reason()})
	case phase.Phase() == core.PhaseQueued:
		// If the launch is a repeated one, the pod from the first time stands. The history may have
		// given that another size.
		if s.launched.Declared.Limit > 0 && offer.Object.GetUID() == "" {
			if existing := r.plugin.findPod(ctx, r.node.Task); existing != nil {
				s.workload = r.view(existing)
				s.launched = s.workload.Spec().Launched()
			}
		}
		s.reason = report.StartReason(s.launched, offer.known.Grounds)
	}
	return s, err
}

// forecastStart says what enforcing would have done with a first attempt.
func forecastStart(ctx context.Context, r *round, s step) step {
	if r.node.Attempt > 0 || s.transition.Info().Phase() != core.PhaseQueued {
		return s
	}
	known, notes := launchFacts(ctx, r, s.attempt, s.workload.Spec().Declared())
	would := plan.Start(known)
	if would.Resized() {
		s.wouldStart, s.reason = would.Sizes[facts.Primary].String(), observed+report.StartReason(would.Launched, known.Grounds)
	}
	return s.noted(notes...).noted(would.Notes...)
}

func waiting(reason string) core.Transition {
	return core.DoTransition(core.PhaseInfoWaitingForResourcesInfo(core.DefaultPhaseVersion, reason, nil))
}

// offer is a pod or job that the API server was asked to create, and its answer.
type offer struct {
	stock.Result
	plan  plan.Plan
	known plan.Launch
	notes []string
}

// offerUntilAdmitted has the stock plugin create the pod or job. While the API server refuses its size,
// it offers the next one that is worth trying.
func offerUntilAdmitted(ctx context.Context, r *round, attempt facts.Attempt) (last offer, err error) {
	sized := func(task core.TaskExecutionContext) (stock.Built, error) {
		build := func(conf plugin.OnOOMConf) (client.Object, error) {
			if r.acts() {
				return r.plugin.stock.Wrapped.BuildResource(ctx, plugin.WithOnOOMConf(task, conf))
			}
			return r.plugin.stock.Wrapped.BuildResource(ctx, task)
		}
		object, err := build(plan.AsDeclared(attempt))
		if err != nil {
			return stock.Built{}, err
		}
		declared := r.view(object).Spec()
		if last.known.Declared == nil {
			last.known, last.notes = launchFacts(ctx, r, attempt, declared.Declared())
		}
		// The wrapped plugin may size its own pod, or derive something from the size.
		if last.plan = plan.Start(last.known); last.plan.Resized() || last.plan.OOMs > 0 {
			if object, err = build(last.plan.Conf); err != nil {
				return stock.Built{}, err
			}
		}
		built := stock.Built{Object: r.plugin.kind.Editable(object), Resized: last.plan.Resized()}
		spec := r.view(built.Object).Spec()
		if spec.Apply(last.plan); !r.plugin.kind.IsPod() {
			built.Rehearse = func(ctx context.Context, kube client.Client) *wall.Refusal {
				return workload.Rehearse(ctx, kube, spec, declared)
			}
		}
		return built, nil
	}
	for again := true; again; last.known, again = plan.AfterRefusal(last.known, last.plan, *last.Refusal) {
		if last.Result, err = r.plugin.stock.Launch(ctx, r.node.Task, sized); err != nil || last.Refusal == nil || last.Refusal.ForNow {
			break
		}
	}
	return last, err
}

// launchFacts adds what earlier executions know. The notes say what does not apply.
func launchFacts(ctx context.Context, r *round, attempt facts.Attempt, declared facts.Sizes) (known plan.Launch, notes []string) {
	known = plan.Launch{Attempt: attempt, Declared: declared}
	if !idl.Enabled(r.policy) {
		return known, nil
	}
	var note string
	known.Recovered, note = r.recovered()
	notes = append(notes, note, whyNoResize(r))
	if !attempt.Learns() {
		if len(r.policy.GetScalesWith().GetValues()) > 0 {
			notes = append(notes, "scales-with has no effect without learn=raise or learn=fit")
		}
		return known, notes
	}
	switch history, learns := r.history(declared[facts.Primary].Limit); {
	case learns:
		input, unknown := r.input(ctx)
		recalled := history.Recall(ctx, input)
		known.History, notes = &recalled, append(notes, unknown)
	case r.plugin.kind.IsPod():
		notes = append(notes, "learn needs a memory limit on the primary container, so the task starts as declared")
	default:
		notes = append(notes, "learn does not apply to tasks of the plugin "+r.plugin.id+", so they start as declared")
	}
	return known, notes
}
