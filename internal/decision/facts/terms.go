package facts

import (
	"math"
	"math/bits"
	"slices"
	"time"

	"github.com/flyte-oom/flyte-oom/plugin"
)

// Allowance is the attempts and the time that Flyte gives a node.
type Allowance struct {
	// Attempts leaves out system retries, unless the Terms are Shared.
	Attempts int
	// Timeout bounds each attempt, and Deadline all of them together. Zero is none.
	Timeout, Deadline time.Duration
}

// Terms is what stock Flyte allows a node, and how much of that is used.
type Terms struct {
	Allowance
	// SystemRetries are for the failures that Flyte blames on the cluster. If Shared is set, those spend
	// Attempts like any other.
	SystemRetries, SystemFailures int
	Shared                        bool
	// Spare is how many attempts can be added to the Allowance: Unlimited, or what a map element's counter
	// holds beyond the most that stock Flyte may need, or none if this version of Flyte allows no change.
	Spare int
	// Started is when this attempt's Timeout began to count.
	Started time.Time
}

// Unlimited is the Spare of an ordinary node.
const Unlimited = math.MaxInt32

// Endless are the terms of a task that never runs out of retries, for explaining and replaying.
var Endless = Terms{Allowance: Allowance{Attempts: 1 << 30}, Spare: Unlimited}

// ElementSpare is how many attempts an element's counter holds beyond the most that stock Flyte may need.
// The counter is a few bits wide, and one attempt too many panics propeller.
func ElementSpare(terms Terms, hasOwnRetries bool) int {
	sizedFor, mostUsed := terms.Attempts, terms.Attempts-1
	if !hasOwnRetries {
		// The map's own retries, which an element cannot see, then replace the default. They are at least 1.
		sizedFor = min(sizedFor, 2)
	}
	if !terms.Shared {
		sizedFor, mostUsed = sizedFor+terms.SystemRetries, mostUsed+terms.SystemRetries
	}
	return max(1<<bits.Len(uint(max(sizedFor, 0)))-1-mostUsed, 0)
}

const (
	// MostFreeTries bounds the attempts of one run whose size learning chooses.
	MostFreeTries = 3
	// mostWithdrawn only keeps an edited record from buying attempts for ever.
	mostWithdrawn = 16
)

// Paid is what the plugin has paid for, so that it costs the task nothing. The lists hold attempt numbers.
type Paid struct {
	FreeTries, Budgeted, Withdrawn []uint32
	Time                           time.Duration
}

// count clamps a list from a record, which tasks and users can edit.
func count(attempts []uint32, before uint32, most int) int {
	counted := slices.DeleteFunc(slices.Clone(attempts), func(number uint32) bool { return number >= before })
	return min(len(counted), most)
}

func (a Attempt) budget() int { return int(a.Policy.GetRetries()) }

// paidBefore counts the attempts before the given one that the plugin has paid for.
func (a Attempt) paidBefore(number uint32) (freeTries, others int) {
	paid := a.Record.Paid
	return count(paid.FreeTries, number, MostFreeTries), count(paid.Budgeted, number, a.budget()) + count(paid.Withdrawn, number, mostWithdrawn)
}

// Extra is how many attempts to add to the Allowance: those paid for so far, this one included.
func (a Attempt) Extra() int {
	freeTries, others := a.paidBefore(a.Number + 1)
	return min(freeTries+others, a.Terms.Spare)
}

// OwnRetries is how many of the task's own retries follow this attempt. It mirrors the node executor's
// isEligibleForRetry.
func (a Attempt) OwnRetries() int {
	freeTries, others := a.paidBefore(a.Number)
	left := a.Terms.Attempts + min(freeTries+others, a.Terms.Spare) - int(a.Number) - 1
	if !a.Terms.Shared {
		left += a.Terms.SystemFailures
	}
	return max(left, 0)
}

// HasSystemRetry reports whether a system failure would be retried at no cost to the task's own retries.
func (a Attempt) HasSystemRetry() bool {
	return !a.Terms.Shared && a.Terms.SystemFailures < a.Terms.SystemRetries
}

// Room is how many more attempts the plugin can pay for, other than free tries.
func (a Attempt) Room() int {
	freeTries, others := a.paidBefore(a.Number)
	if a.Terms.Spare == Unlimited {
		return a.budget() + mostWithdrawn - others
	}
	// The second bound makes an element's room the same whether or not it has had free tries.
	return max(min(a.Terms.Spare-freeTries, max(a.budget(), 1))-others, 0)
}

// Budget is how many of the policy's retries are left, and can be granted.
func (a Attempt) Budget() int {
	return min(a.budget()-count(a.Record.Paid.Budgeted, a.Number, a.budget()), a.Room())
}

// MayRunAgain reports whether the task's author or the policy allows more than one run of it.
func (a Attempt) MayRunAgain() bool { return a.OwnRetries() > 0 || a.Budget() > 0 }

// FreeTries is how many a task of the given shape may still have, this attempt included. They must leave
// all the room that the task would have had without learning.
func (a Attempt) FreeTries(declared plugin.Size, containers int) int {
	reserved := a.budget()
	if mayGrowOnAGuess := a.Policy.GetSigkill() || declared.Request < declared.Limit || containers > 1; mayGrowOnAGuess {
		reserved = max(reserved, 1)
	}
	used, _ := a.paidBefore(a.Number)
	return max(min(a.Terms.Spare-reserved, MostFreeTries)-used, 0)
}
