package verdict

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/decision/facts"
	"github.com/flyte-oom/flyte-oom/internal/decision/plan"
	"github.com/flyte-oom/flyte-oom/internal/decision/wall"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
	"github.com/flyte-oom/flyte-oom/plugin/sizing"
)

// How long a learnt start may wait for a node, and then for its images.
const (
	learntPatience       = 5 * time.Minute
	learntPlacedPatience = 15 * time.Minute
)

// sandboxPatience is how long a pod with a tiny limit may take to get its sandbox.
const sandboxPatience = 2 * time.Minute

// Refused ends a grown attempt that the API server admits at no size worth trying.
func Refused(attempt facts.Attempt, launched facts.Launched, refusal wall.Refusal) Outcome {
	f := Failure{Attempt: attempt, Launched: launched}
	switch {
	case !launched.Resized():
		return Outcome{}
	case refusal.Kind == wall.LimitRange:
		return f.stop(refusal.Kind, "a LimitRange refuses that size: "+refusal.Message, "raise the LimitRange")
	case refusal.Kind == wall.Quota:
		return f.stop(refusal.Kind, "a ResourceQuota can never hold that size: "+refusal.Message, "raise the ResourceQuota")
	default:
		return f.stop(refusal.Kind, "the cluster refuses that pod: "+refusal.Message, "allow that size")
	}
}

// Unfinished looks at an attempt that waits or runs at a size of our choosing. It ends one that has not
// started in time, or has outrun its timeout. For any other, it says when to look again, or zero.
func Unfinished(attempt facts.Attempt, launched facts.Launched, wait wall.Wait) (outcome Outcome, again time.Duration) {
	f := Failure{Attempt: attempt, Launched: launched, Wait: wait}
	if wait.Starved != "" {
		return f.starved()
	}
	if launched = launched.AtLaunch(); !launched.Resized() {
		return Outcome{}, 0
	}
	if wait.Started.IsZero() && !launched.BelowDeclared() {
		if outcome, again = f.pending(); outcome.Verdict != nil {
			return outcome, 0
		}
	}
	// Flyte's own timeout would end the attempt without telling us, and we could not pay for it.
	timeout := f.Terms.Timeout
	if launched.FreeTry() {
		timeout = shortest(timeout, f.Terms.Deadline)
	}
	if timeout == 0 {
		return outcome, again
	}
	if left := timeout + plan.Waited(attempt, wait) - f.Now.Sub(f.Terms.Started); left > 0 {
		return outcome, shortest(again, left)
	}
	message := fmt.Sprintf("task execution timeout [%s] expired", timeout)
	f.Stock = Verdict{Err: &core.ExecutionError{Code: "TimeoutExpired", Message: message, Kind: core.ExecutionError_USER}, Retry: true}
	f.Diagnosis = diagnose.Diagnosis{Reason: "the attempt timed out"}
	outcome = Judge(f)
	outcome.Verdict = cmp.Or(outcome.Verdict, &f.Stock)
	return outcome, 0
}

// starved ends a pod whose limit is too small to start at all. That is a slip, so growing would only hide it.
func (f Failure) starved() (Outcome, time.Duration) {
	if left := shortest(sandboxPatience, f.UnschedulableTimeout) - f.Now.Sub(f.Wait.Since); left > 0 {
		return Outcome{}, left
	}
	reason := "The pod is stuck in ContainerCreating: its memory limit of " + f.Wait.Starved + " is too small for the container runtime to set it up. " +
		"Declare at least 32Mi, and check the unit: 512 is bytes and 512m is half a byte, so write 512Mi"
	return Outcome{Verdict: Verdict{}.replaced(OOMCode, reason, false), Action: sizing.Stop, Reason: reason, StoppedBy: "sandbox"}, 0
}

func (f Failure) pending() (Outcome, time.Duration) {
	said := ""
	if f.Wait.Message != "" {
		said = ": " + f.Wait.Message
	}
	if f.Launched.FreeTry() || f.mayFallBack() {
		patience, since := f.patienceBeforeFallback(), f.Terms.Started
		if f.Wait.Created.Sub(since) > patience {
			since = f.Wait.Created // It replaces a pod of a job that has been running.
		}
		if left := patience - f.Now.Sub(since); left > 0 {
			return Outcome{}, left
		}
		return f.withdraw("it has not started for " + idl.FormatDuration(patience) + said), 0
	}

	waiting := fmt.Sprintf("%s; the retry needs %s, and has no node yet", f.cause(), f.Launched.Sizes)
	timeout := f.UnschedulableTimeout
	switch left := timeout - f.Now.Sub(f.Wait.Since); {
	case f.Wait.Placed || (f.Wait.Message == "" && !f.Wait.Unplaceable):
		return Outcome{}, 0
	case timeout == 0 || !f.Wait.Unplaceable:
		return Outcome{Reason: waiting + ". If no node can ever hold that size, it waits until it is aborted or times out"}, 0
	case left > 0:
		return Outcome{Reason: waiting + ". It fails if it has none after " + idl.FormatDuration(timeout)}, left
	default:
		obstacle := "no node could hold that size for " + idl.FormatDuration(timeout) + " (plugins.oom.unschedulable-timeout)" + said
		return f.stop(wall.Unschedulable, obstacle, "add larger nodes"), 0
	}
}

func (f Failure) mayFallBack() bool {
	return f.Launched.Resized() && f.Record.HasWayBack() && f.Room() > 0
}

func (f Failure) patienceBeforeFallback() time.Duration {
	switch {
	case !f.Launched.FreeTry():
		return plan.Patience(f.Attempt)
	case f.Wait.Placed:
		return shortest(learntPlacedPatience, f.Terms.Timeout/2, f.Terms.Deadline/2)
	default:
		return shortest(learntPatience, f.UnschedulableTimeout, f.Terms.Timeout/2, f.Terms.Deadline/2)
	}
}

// withdraw gives up a learnt or guessed size that the cluster did not start. Nothing has run, and it
// costs the task nothing.
func (f Failure) withdraw(why string) Outcome {
	record, outcome := f.Record, Outcome{Action: sizing.Keep}
	code, what, next := "LearntSizeUnschedulable", "learnt", "as declared"
	if f.Launched.FreeTry() {
		record.TryAgain, record.Paid.FreeTries = false, f.plusThis(record.Paid.FreeTries)
		outcome.Lesson = observation(f.Attempt, f.Launched, sizing.Unplaced, 0)
	} else {
		code, what, next = "GuessedSizeUnschedulable", "guessed", "at the size before"
		record = record.FallenBack()
		record.Paid.Withdrawn = f.plusThis(record.Paid.Withdrawn)
	}
	record.Paid.Time = f.refunded(f.Now.Sub(f.Terms.Started) + handover)
	outcome.Reason = fmt.Sprintf("The %s size is %s, but %s. Retrying %s, at no cost to the task's retries",
		what, f.Launched.Sizes, strings.TrimSuffix(why, "."), next)
	outcome.Verdict, outcome.Record = f.Stock.replaced(code, outcome.Reason, true), &record
	return outcome
}

func (f Failure) cause() string {
	if tried := f.Record.TriedBefore(f.Number); len(tried) > 0 {
		return "OOMKilled at " + strings.Join(tried, ", ")
	}
	return "OOMKilled in the recovered execution"
}

func (f Failure) stop(kind wall.Kind, obstacle, remedy string) Outcome {
	reason := fmt.Sprintf("%s; the retry needs %s, but %s. Ask an operator to %s, or lower the policy's limit or factor",
		f.cause(), f.Launched.Sizes, strings.TrimSuffix(obstacle, "."), remedy)
	return Outcome{Verdict: Verdict{}.replaced(OOMCode, reason, false), Action: sizing.Stop, Reason: reason, StoppedBy: string(kind)}
}

// shortest skips zeros, which mean no bound.
func shortest(bounds ...time.Duration) (least time.Duration) {
	for _, bound := range bounds {
		if bound > 0 && (least == 0 || bound < least) {
			least = bound
		}
	}
	return least
}
