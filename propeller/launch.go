package propeller

import (
	"context"
	"fmt"
	"time"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/plugin/sizing"
)

// badPolicyCode is the error code of a task whose policy cannot be read.
const badPolicyCode = "BadOOMPolicy"

// launch runs a round in which the attempt's resource does not exist yet.
func (r *round) launch(ctx context.Context) (core.Transition, error) {
	if r.policyErr != nil && r.enforced() {
		return core.DoTransition(core.PhaseInfoFailure(badPolicyCode, r.policyErr.Error(), nil)), nil
	}
	if r.acts() && r.attempt() > 0 {
		if err := r.loadRecord(ctx, r.attempt()); err != nil {
			return r.wait("Waiting for the metadata store, which holds this element's size"), nil
		}
		if delay, left := r.delay(); left > 0 {
			r.wakeAfter(left)
			return r.wait(fmt.Sprintf("Waiting %s before the retry after an OOM", idl.FormatDuration(delay))), nil
		}
	}

	transition, err := r.callStock(ctx)
	if err == nil && transition.Info().Phase().IsFailure() && r.stamp().origin == originLearnt {
		// Nothing was created, so the same round can try again.
		r.note("the cluster refused the learnt size of " + r.primarySize().String() + ", so the task starts as declared")
		r.asDeclared = true
		transition, err = r.callStock(ctx)
	}
	if err != nil {
		return transition, err
	}

	phase, reason := transition.Info(), ""
	if wall, hit := r.refusal(phase); hit {
		return r.failAtWall(wall, phase.Info()), nil
	}
	if phase.Phase() == core.PhaseQueued && r.object != nil {
		r.findExistingPod(ctx)
		reason = r.startReason()
	}
	r.publish(phase, outcome{reason: reason})
	return transition, nil
}

// delay returns the wait that follows the last OOM, and how much of it is left.
func (r *round) delay() (delay, left time.Duration) {
	if r.record.GetKilledAtMs() == 0 || r.record.GetLastAttempt()+1 != r.attempt() {
		return 0, 0
	}
	delay = sizing.Delay(r.policy, r.record.GetOomCount())
	waited := time.Since(time.UnixMilli(r.record.GetKilledAtMs()))
	if waited < -time.Minute {
		return delay, 0 // No clock is that far off: the record was edited.
	}
	return delay, delay - max(waited, 0)
}

func (r *round) wait(reason string) core.Transition {
	phase := core.PhaseInfoWaitingForResourcesInfo(core.DefaultPhaseVersion, reason, nil)
	r.publish(phase, outcome{})
	return core.DoTransition(phase)
}

// findExistingPod handles a launch that is repeated. The pod from the first time still stands, and
// the history may have given it another size.
func (r *round) findExistingPod(ctx context.Context) {
	if r.stamp().declared == 0 || r.object.GetUID() != "" {
		return
	}
	existing := &v1.Pod{}
	if r.kube.GetClient().Get(ctx, client.ObjectKeyFromObject(r.object), existing) == nil {
		r.setObject(existing)
	}
}

// startReason explains a size other than the declared one.
func (r *round) startReason() string {
	switch stamp := r.stamp(); stamp.origin {
	case originLearnt:
		return fmt.Sprintf("Starting with %s, learnt from %s", r.primarySize(), count(stamp.runs, "run"))
	case originGrown, originGuessed:
		return fmt.Sprintf("Starting with %s, grown after %s", r.describeSizes(), count(int(stamp.oomCount), "OOM"))
	case originRecovered:
		return fmt.Sprintf("Starting with %s, above the size that was killed in the recovered execution", r.describeSizes())
	default:
		return ""
	}
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
