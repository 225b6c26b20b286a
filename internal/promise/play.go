package promise

import (
	"context"
	"fmt"
	"math/bits"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	plugincore "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	stockk8s "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/flytek8s"
	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/decision/facts"
	"github.com/flyte-oom/flyte-oom/internal/decision/plan"
	"github.com/flyte-oom/flyte-oom/internal/decision/resize"
	"github.com/flyte-oom/flyte-oom/internal/decision/stamp"
	"github.com/flyte-oom/flyte-oom/internal/decision/verdict"
	"github.com/flyte-oom/flyte-oom/internal/decision/wall"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
	"github.com/flyte-oom/flyte-oom/plugin/flytek8s"
	"github.com/flyte-oom/flyte-oom/plugin/sizing"
)

const systemRetries = 3

// Rules is the decision code. A test swaps parts of it to see that a missing rule is noticed.
type Rules struct {
	Start      func(plan.Launch) plan.Plan
	Grant      func(facts.Attempt, facts.Launched, wall.Wait) facts.Allowance
	Unfinished func(facts.Attempt, facts.Launched, wall.Wait) (verdict.Outcome, time.Duration)
	Judge      func(verdict.Failure) verdict.Outcome
}

// Production is what propeller runs.
var Production = Rules{plan.Start, plan.Grant, verdict.Unfinished, verdict.Judge}

// End is how a run ends.
type End string

// The ends.
const (
	Succeeded End = "succeeded"
	Failed    End = "failed"
	Stuck     End = "stuck"
	Panicked  End = "panicked propeller"
)

// Result is a run that was played.
type Result struct {
	End End
	// Pods is every pod that the API server admitted.
	Pods    []facts.Launched
	Ceiling int64
	// Largest is the highest limit of a pod that could grow in place.
	Largest int64
	Story   []string
}

// run is the node executor's state, and the plugin's.
type run struct {
	Result
	rules   Rules
	world   World
	attempt facts.Attempt
	queued  time.Time
}

// Play runs the draw under a policy, or on stock Flyte if that is empty.
func Play(draw Draw, policyText string, rules Rules) (Result, error) {
	policy, err := idl.ParsePolicy(policyText)
	if err != nil {
		return Result{}, err
	}
	r := run{rules: rules, world: World{Draw: draw}, queued: time.Unix(1_700_000_000, 0)}
	r.attempt = facts.Attempt{
		Policy: policy, Ceiling: sizing.LowestCeiling(idl.MemoryBytes(policy.GetLimit()), 128<<30, draw.Cluster.PlatformLimit),
		UnschedulableTimeout: draw.Cluster.UnschedulableTimeout, Now: r.queued,
		Terms: facts.Terms{
			Allowance:     facts.Allowance{Attempts: draw.Task.Retries + 1, Timeout: draw.Task.Timeout, Deadline: 2 * draw.Task.Timeout},
			SystemRetries: systemRetries, Shared: draw.Cluster.IgnoreRetryCause, Spare: facts.Unlimited,
		},
	}
	if draw.Task.IsElement {
		r.attempt.Terms.Deadline, r.attempt.Terms.Spare = 0, facts.ElementSpare(r.attempt.Terms, draw.Task.Retries > 0)
	}
	for r.Ceiling = r.attempt.Ceiling.Bytes; r.End == ""; r.attempt.Number++ {
		r.attempt.Now = r.attempt.Now.Add(time.Second)
		r.attempt.Terms.Started = r.attempt.Now
		if draw.Task.IsElement && int(r.attempt.Number) > r.counterHolds() {
			r.End = Panicked
		} else {
			r.playAttempt()
		}
	}
	return r.Result, nil
}

// counterHolds follows the array node's handler.
func (r *run) counterHolds() int {
	sizedFor := r.attempt.Terms.Attempts
	if !r.attempt.Terms.Shared {
		sizedFor += systemRetries
	}
	return 1<<bits.Len(uint(sizedFor)) - 1
}

func (r *run) playAttempt() {
	if _, left := plan.Delay(r.attempt); !r.pass(left, facts.Launched{}, wall.Wait{}) {
		return
	}
	pod, launched, admitted := r.launch()
	if !admitted {
		return
	}
	pending, forQuota := r.world.Pending(pod)
	wait := wall.Wait{Message: "exceeded quota"}
	if !forQuota {
		r.Pods = append(r.Pods, launched)
		pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodScheduled, Status: v1.ConditionFalse, Message: "3 Insufficient memory."}}
		wait = wall.ReadWait(pod)
	}
	if wait.Since = r.attempt.Now; !r.pass(pending, launched, wait) {
		return
	}
	if forQuota {
		r.Pods = append(r.Pods, launched)
	}
	if launched.Resizable && r.world.Task.Climbs {
		pod = r.climb(pod)
		_, launched.Began = stamp.InPlace(pod, "primary")
		launched.Sizes = stamp.Sizes("", "primary", &pod.Spec)
		r.Largest = max(r.Largest, launched.Sizes[facts.Primary].Limit)
	}
	ending := r.world.Run(pod, r.attempt.Now)
	if r.pass(ending.After, launched, wall.Wait{Started: r.attempt.Now, Placed: true}) {
		pod.Status = ending.Status
		r.judge(pod, launched, ending.Raised)
	}
}

// climb returns the pod with all the memory that it is given in place.
func (r *run) climb(pod *v1.Pod) *v1.Pod {
	for {
		primary := pod.Spec.Containers[0]
		pod.Status.ContainerStatuses = []v1.ContainerStatus{{Name: primary.Name, Resources: &primary.Resources, State: v1.ContainerState{Running: &v1.ContainerStateRunning{}}}}
		held := min(r.world.Task.Need, primary.Resources.Limits.Memory().Value())
		step := resize.Pod{Attempt: r.attempt, Pod: pod, Primary: primary.Name}.Decide(map[string]int64{primary.Name: held})
		if len(step.Sizes) == 0 || !r.world.Grants(step.Applied(pod)) {
			return pod
		}
		pod = step.Applied(pod)
	}
}

func (r *run) launch() (pod *v1.Pod, launched facts.Launched, admitted bool) {
	declared := r.world.Task.PodSpec()
	known := plan.Launch{Attempt: r.attempt, Declared: stamp.Sizes("", "primary", &declared)}
	if r.attempt.Learns() {
		known.History = &facts.History{Observations: r.world.History, Runs: len(r.world.History)}
	}
	for {
		pod = &v1.Pod{Spec: r.world.Task.PodSpec()}
		planned := r.rules.Start(known)
		flytek8s.ApplyToPodSpec(planned.Conf, "", "primary", &pod.Spec)
		for id, container := range flytek8s.Containers("", "primary", &pod.Spec) {
			stamp.Write(planned.Stamp, container, id == facts.Primary)
		}
		launched = facts.Launched{Stamp: stamp.Read(&pod.Spec.Containers[0]), Sizes: stamp.Sizes("", "primary", &pod.Spec)}
		message := r.world.Refusal(pod)
		if message == "" {
			return pod, launched, true
		}
		var again bool
		if known, again = plan.AfterRefusal(known, planned, wall.ReadRefusal(message)); !again {
			r.fail(launched, verdict.Refused(r.attempt, launched, wall.ReadRefusal(message)), verdict.Verdict{Err: &core.ExecutionError{Code: message}})
			return nil, launched, false
		}
	}
}

// pass runs the rounds of an attempt that does not change for a while. It reports false if one ends it.
func (r *run) pass(duration time.Duration, launched facts.Launched, wait wall.Wait) bool {
	for until := r.attempt.Now.Add(duration); r.attempt.Now.Before(until); {
		outcome, again := r.rules.Unfinished(r.attempt, launched, wait)
		if outcome.Verdict != nil {
			r.fail(launched, outcome, verdict.Verdict{})
			return false
		}
		granted, next := r.grant(launched, wait), until.Sub(r.attempt.Now)
		deadlineIn, timeoutIn := granted.Deadline-r.attempt.Now.Sub(r.queued), granted.Timeout-r.attempt.Now.Sub(r.attempt.Terms.Started)
		switch {
		case granted.Deadline > 0 && deadlineIn < 0:
			r.End, r.Story = Failed, append(r.Story, "past the deadline")
			return false
		case granted.Timeout > 0 && timeoutIn < 0:
			r.fail(launched, verdict.Outcome{}, verdict.Verdict{Err: &core.ExecutionError{Code: "TimeoutExpired", Kind: core.ExecutionError_USER}, Retry: true})
			return false
		}
		for _, in := range []time.Duration{again, deadlineIn, timeoutIn} {
			if in > 0 || (in == 0 && granted.Timeout > 0 && (timeoutIn == 0 || deadlineIn == 0)) {
				next = min(next, in+time.Second)
			}
		}
		r.attempt.Now = r.attempt.Now.Add(next)
	}
	if duration == Never {
		r.End = Stuck
	}
	return duration != Never
}

func (r *run) grant(launched facts.Launched, wait wall.Wait) facts.Allowance {
	if r.attempt.Policy == nil {
		return r.attempt.Terms.Allowance
	}
	return r.rules.Grant(r.attempt, launched, wait)
}

func (r *run) judge(pod *v1.Pod, launched facts.Launched, raised *core.ContainerError) {
	attempt := diagnose.Attempt{Pod: pod, Primary: "primary"}
	var stock verdict.Verdict
	switch {
	case raised != nil:
		attempt.Error = &core.ExecutionError{Code: raised.GetCode(), Message: raised.GetMessage(), Kind: raised.GetOrigin()}
		stock = verdict.Verdict{Err: attempt.Error, Retry: raised.GetKind() == core.ContainerError_RECOVERABLE}
	case pod.Status.Phase == v1.PodSucceeded:
		r.End = Succeeded
		return
	default:
		phase, _ := stockk8s.DemystifyFailure(context.Background(), pod.Status, plugincore.TaskInfo{}, "primary") // It has no error.
		stock = verdict.Verdict{Err: phase.Err(), Retry: phase.Phase() == plugincore.PhaseRetryableFailure}
	}
	var outcome verdict.Outcome
	if r.attempt.Policy != nil {
		outcome = r.rules.Judge(verdict.Failure{
			Attempt: r.attempt, Launched: launched, Wait: wall.ReadWait(pod), Diagnosis: diagnose.Diagnose(attempt, r.attempt.Policy), Stock: stock,
		})
	}
	r.fail(launched, outcome, stock)
}

// fail follows the node executor's isEligibleForRetry.
func (r *run) fail(launched facts.Launched, outcome verdict.Outcome, final verdict.Verdict) {
	if outcome.Record != nil {
		r.attempt.Record = facts.RecordFrom(outcome.Record.Stored())
	}
	if outcome.Verdict != nil {
		final = *outcome.Verdict
	}
	terms, isSystem := &r.attempt.Terms, final.Err.GetKind() == core.ExecutionError_SYSTEM
	r.Story = append(r.Story, fmt.Sprint(launched.Sizes[facts.Primary].Request/idl.Mi, "/", launched.Sizes, " ", final.Err.GetKind(), " ", final.Err.GetCode(), ": ", outcome.Reason))

	used, allowed := int(r.attempt.Number)+1, r.grant(launched, wall.Wait{}).Attempts
	switch {
	case terms.Shared:
	case isSystem:
		used, allowed = terms.SystemFailures, systemRetries
	default:
		used -= terms.SystemFailures
	}
	if !final.Retry || used >= allowed {
		r.End = Failed
	}
	if isSystem {
		terms.SystemFailures++
	}
}
