package plan

import (
	"cmp"
	"time"

	"github.com/flyte-oom/flyte-oom/internal/decision/facts"
	"github.com/flyte-oom/flyte-oom/internal/decision/wall"
	"github.com/flyte-oom/flyte-oom/plugin/sizing"
)

const (
	// usualPatience stands in for an unschedulable-timeout of "for ever" where a bound is needed.
	usualPatience = 30 * time.Minute
	// headStart is how long Flyte's own timeout is held back, so that the plugin gets to end the attempt.
	headStart = time.Minute
)

// Delay returns the policy's wait after the last OOM, and how much of it is left.
func Delay(attempt facts.Attempt) (delay, left time.Duration) {
	record := attempt.Record
	if record.KilledAt.IsZero() || record.LastAttempt+1 != attempt.Number {
		return 0, 0
	}
	delay = sizing.Delay(attempt.Policy, record.OOMs)
	waited := attempt.Now.Sub(record.KilledAt)
	if waited < -time.Minute {
		return delay, 0 // No clock is that far off: the record was edited.
	}
	return delay, max(delay-max(waited, 0), 0)
}

// Patience is how long an attempt at a size of our choosing may take to start, its delay included.
func Patience(attempt facts.Attempt) time.Duration {
	delay, _ := Delay(attempt)
	return delay + cmp.Or(attempt.UnschedulableTimeout, usualPatience)
}

// Waited is how long such an attempt took to start, within Patience. That time is not the task's.
func Waited(attempt facts.Attempt, wait wall.Wait) time.Duration {
	if wait.Started.IsZero() {
		wait.Started = attempt.Now
	}
	return min(max(wait.Started.Sub(attempt.Terms.Started), 0), Patience(attempt))
}

// Grant is what Flyte is to allow the node in this round: what was declared, plus all that the plugin
// has paid for. The attempt's record must be the one that the round leaves.
func Grant(attempt facts.Attempt, launched facts.Launched, wait wall.Wait) facts.Allowance {
	granted := attempt.Terms.Allowance
	granted.Attempts += attempt.Extra()

	// A delay is ours even if the cluster then admits only the declared size.
	waited, delayLeft := Delay(attempt)
	var held time.Duration
	if delayLeft > 0 || launched.Resized() {
		waited, held = Waited(attempt, wait), headStart
	}
	if granted.Timeout > 0 {
		granted.Timeout += waited + held
	}
	if granted.Deadline > 0 {
		granted.Deadline += attempt.Record.Paid.Time + waited
		if launched.FreeTry() {
			granted.Deadline += attempt.Now.Sub(attempt.Terms.Started) + held
		}
	}
	return granted
}
