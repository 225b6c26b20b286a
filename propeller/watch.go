package propeller

import (
	"context"

	idlcore "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
)

// watch runs a round in which the attempt's resource has been created.
func (r *round) watch(ctx context.Context) (core.Transition, error) {
	transition, err := r.callStock(ctx)
	if err != nil {
		return transition, err
	}
	switch phase := transition.Info(); {
	case !idl.Enabled(r.policy):
		r.publish(phase, outcome{})
		return transition, nil
	case phase.Phase().IsSuccess():
		return r.afterSuccess(ctx, transition)
	case phase.Phase().IsFailure():
		return r.afterFailure(ctx, transition), nil
	default:
		return r.whileRunning(ctx, transition), nil
	}
}

func (r *round) afterFailure(ctx context.Context, stock core.Transition) core.Transition {
	phase := stock.Info()
	diagnosis := r.diagnoseFailure(ctx)
	if r.awaitingJobPods(diagnosis) {
		return r.hold(phase)
	}
	stockVerdict := verdict{err: phase.Err(), retry: phase.Phase() == core.PhaseRetryableFailure}
	decided, err := r.judge(ctx, diagnosis, stockVerdict)
	if err != nil {
		return r.hold(phase)
	}
	transition := stock
	if decided.verdict != stockVerdict {
		transition = core.DoTransition(decided.phase(phase.Info(), phase.CleanupOnFailure() || r.podIsRunning()))
	}
	r.publish(transition.Info(), decided.outcome)
	return transition
}

func (r *round) whileRunning(ctx context.Context, stock core.Transition) core.Transition {
	phase := stock.Info()
	if r.acts() {
		if r.jobs != nil {
			r.noteJobKills(ctx)
		} else if r.primaryDiedAlone() {
			died := core.PhaseInfoRetryableFailureWithCleanup("PrimaryContainerFailed",
				"the primary container failed while another container went on running", phase.Info())
			return r.afterFailure(ctx, core.DoTransition(died))
		}
		if transition, blocked := r.checkScheduling(ctx, phase); blocked {
			return transition
		}
	}
	r.publish(phase, outcome{})
	return stock
}

// primaryDiedAlone reports whether a sidecar keeps the pod running after the task has run out of
// memory. Stock Flyte would wait for ever.
func (r *round) primaryDiedAlone() bool {
	// With one container, stock Flyte sees the failure by itself, at the latest when the pod fails.
	if !r.podIsRunning() || len(r.groups[0].Template.Containers) == 1 {
		return false
	}
	attempt := diagnose.Attempt{Pod: r.object.(*v1.Pod), Primary: r.groups[0].Primary}
	return diagnose.Failed(attempt) && (len(diagnose.Diagnose(attempt, r.policy).Kills) > 0 || r.belowDeclared())
}

func (r *round) podIsRunning() bool {
	pod, ok := r.object.(*v1.Pod)
	return ok && pod.Status.Phase == v1.PodRunning
}

// leftPodRunning reports whether a map element has failed and its pod has not ended.
func (r *round) leftPodRunning(ctx context.Context) bool {
	if !r.lastPhase.IsFailure() || !r.acts() || r.jobs != nil || !isElement(r.node) {
		return false
	}
	metadata, pod := r.task.TaskExecutionMetadata(), &v1.Pod{}
	name := types.NamespacedName{Namespace: metadata.GetNamespace(), Name: metadata.GetTaskExecutionID().GetGeneratedName()}
	err := r.kube.GetClient().Get(ctx, name, pod)
	return err == nil && (pod.Status.Phase == v1.PodRunning || pod.Status.Phase == v1.PodPending)
}

// hold leaves an attempt that has ended as running, so that a later round decides it.
func (r *round) hold(ended core.PhaseInfo) core.Transition {
	version := core.DefaultPhaseVersion
	if r.lastPhase == core.PhaseRunning {
		version = r.lastVersion
	}
	phase := core.PhaseInfoRunning(version, ended.Info())
	r.publish(phase, outcome{})
	return core.DoTransition(phase)
}

// verdict is how an attempt fails.
type verdict struct {
	err   *idlcore.ExecutionError
	retry bool
}

func (v verdict) phase(info *core.TaskInfo, cleanUp bool) core.PhaseInfo {
	switch {
	case cleanUp && v.retry:
		return core.PhaseInfoRetryableFailureWithCleanup(v.err.GetCode(), v.err.GetMessage(), info)
	case cleanUp:
		return core.PhaseInfoFailureWithCleanup(v.err.GetCode(), v.err.GetMessage(), info)
	case v.retry:
		return core.PhaseInfoFailed(core.PhaseRetryableFailure, v.err, info)
	default:
		return core.PhaseInfoFailed(core.PhasePermanentFailure, v.err, info)
	}
}
