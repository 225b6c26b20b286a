package engine

import (
	"math"
	"math/bits"
	"time"

	"github.com/flyte-oom/flyte-oom/internal/engine/record"
)

// Allowance is the attempts and the time that Flyte gives a node.
type Allowance struct {
	// Attempts leaves out system retries, unless Flyte runs with ignore-retry-cause.
	Attempts int
	// Timeout bounds each attempt, and Deadline all of them together. Zero is none.
	Timeout, Deadline time.Duration
}

// NodeLimits is what stock Flyte allows a node, and how many attempts the plugin can add to that.
type NodeLimits struct {
	Allowance
	// SystemRetries are for the failures that Flyte blames on the cluster.
	SystemRetries, SystemFailures int
	// IgnoreRetryCause is Flyte's setting under which those failures spend Attempts like any other.
	IgnoreRetryCause bool
	// Spare is how many attempts the plugin can add, and WhyLimited says why if it is not Unlimited.
	Spare      int
	WhyLimited string
	// Started is when this attempt's Timeout began to count.
	Started time.Time
}

// Unlimited is the Spare of an ordinary node.
const Unlimited = math.MaxInt32

// NoLimits are the limits of a task that never runs out of retries, for explaining and replaying.
var NoLimits = NodeLimits{Allowance: Allowance{Attempts: 1 << 30}, Spare: Unlimited}

// ForElement returns the limits of an element whose map counts attempts in so many bits. An attempt that does not
// fit into them panics propeller.
func (f NodeLimits) ForElement(counterBits uint) NodeLimits {
	stockMayUse := f.Attempts
	if !f.IgnoreRetryCause {
		stockMayUse += f.SystemRetries
	}
	f.Spare = max(1<<min(counterBits, 30)-stockMayUse, 0)
	f.WhyLimited = "this map's attempt counter is narrow: it began before the plugin, or under ignore-retry-cause"
	return f
}

// ForFailureNode returns the limits of a workflow's on_failure node.
func (f NodeLimits) ForFailureNode() NodeLimits {
	f.Attempts = 1
	f.SystemRetries = 0
	f.Spare = 0
	f.WhyLimited = "Flyte never retries an on_failure node"
	return f
}

// LatestStart is the last start time that a map can store for an element. The map counts seconds from its own start,
// in as many bits as longest needs, and a later start panics propeller.
func LatestStart(mapStarted time.Time, longest time.Duration) time.Time {
	return mapStarted.Add(time.Duration(1<<bits.Len64(uint64(longest.Seconds()))-1) * time.Second)
}

// These keep an edited record from adding attempts for ever. Earlier releases gave up to three free retries.
const (
	mostStoredFreeRetries = 3
	mostStoredNoStarts    = 32
)

// canGoBack reports whether the node has enough spare attempts for the policy's retries, and for each size that the
// plugin may have to take back.
func (r Round) canGoBack() bool {
	return r.Limits.Spare >= int(r.Policy.GetRetries())+mostStoredFreeRetries+mostStoredNoStarts
}

// attemptsLeft is what can follow the failure of one attempt.
type attemptsLeft struct {
	// added is how many attempts the plugin has added so far, and spare how many more it can.
	added, spare int
	// ownRetries are the task's, and oomRetries the policy's.
	ownRetries, oomRetries int
	// hasSystemRetry means that a system failure would be retried at no cost to the task's own retries.
	hasSystemRetry bool
	hadFreeRetry   bool
}

// attemptsLeft clamps the record, which tasks and users can edit.
func (r Round) attemptsLeft() attemptsLeft {
	limits, ledger, attempt := r.Limits, r.Record.Ledger, r.Attempt
	retries := int(r.Policy.GetRetries())
	spent := min(ledger.Count(record.OOMRetry, attempt), retries)
	freeTries := min(ledger.Count(record.FreeRetry, attempt), mostStoredFreeRetries)
	reverts := min(ledger.Count(record.RetryAfterNoStart, attempt), mostStoredNoStarts)

	left := attemptsLeft{added: min(spent+freeTries+reverts, limits.Spare), hadFreeRetry: freeTries > 0}
	left.spare = limits.Spare - left.added
	left.oomRetries = min(retries-spent, left.spare)

	// This mirrors the node executor's isEligibleForRetry.
	used := int(attempt) + 1
	if !limits.IgnoreRetryCause {
		used -= limits.SystemFailures
		left.hasSystemRetry = limits.SystemFailures < limits.SystemRetries
	}
	left.ownRetries = max(limits.Attempts+left.added-used, 0)
	return left
}

// mayRunTwice reports whether the task's author or the policy allows another run of it.
func (r Round) mayRunTwice() bool { return r.Limits.Attempts > 1 || r.Policy.GetRetries() > 0 }
