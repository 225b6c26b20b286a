package engine

import (
	"math"
	"math/bits"
	"time"

	"github.com/flyte-oom/flyte-oom/internal/base/memory"
	"github.com/flyte-oom/flyte-oom/internal/engine/record"
)

// Allowance is the attempts and the time that Flyte gives a node.
type Allowance struct {
	// Attempts leaves out system retries, unless the Funds are Shared.
	Attempts int
	// Timeout bounds each attempt, and Deadline all of them together. Zero is none.
	Timeout, Deadline time.Duration
}

// Funds is all that the engine knows of Flyte's retries: what stock Flyte allows a node, and what can be added.
type Funds struct {
	Allowance
	// SystemRetries are for the failures that Flyte blames on the cluster. If Shared is set, those spend
	// Attempts like any other.
	SystemRetries, SystemFailures int
	Shared                        bool
	// Spare is how many attempts can be added to the Allowance. If it is not Unlimited, Scarcity says why.
	Spare    int
	Scarcity string
	// Started is when this attempt's Timeout began to count.
	Started time.Time
}

// Unlimited is the Spare of an ordinary node.
const Unlimited = math.MaxInt32

// Endless are the funds of a task that never runs out of retries, for explaining and replaying.
var Endless = Funds{Allowance: Allowance{Attempts: 1 << 30}, Spare: Unlimited}

// ForElement returns the funds of a map's element. It can spare the attempts that its counter holds beyond the
// most that stock Flyte may need. The counter is a few bits wide, and one attempt too many panics propeller.
func (f Funds) ForElement(hasOwnRetries bool) Funds {
	sizedFor := f.Attempts
	if !hasOwnRetries {
		// The map's own retries, which an element cannot see, then replace the default. They are at least 1.
		sizedFor = min(sizedFor, 2)
	}
	mostUsed := f.Attempts - 1
	if !f.Shared {
		sizedFor += f.SystemRetries
		mostUsed += f.SystemRetries
	}
	f.Spare = max(1<<bits.Len(uint(max(sizedFor, 0)))-1-mostUsed, 0)
	f.Scarcity = "Flyte's attempt counter for this map element has little room beyond the task's own retries"
	return f
}

// ForFailureNode returns the funds of a workflow's on_failure node.
func (f Funds) ForFailureNode() Funds {
	f.Attempts = 1
	f.SystemRetries = 0
	f.Spare = 0
	f.Scarcity = "Flyte never retries an on_failure node"
	return f
}

// LatestStart is the last that a map can store for an element. It counts seconds from its own start, in as many
// bits as its configured longest needs, and a later start panics propeller.
func LatestStart(mapStarted time.Time, longest time.Duration) time.Time {
	return mapStarted.Add(time.Duration(1<<bits.Len64(uint64(longest.Seconds()))-1) * time.Second)
}

const (
	// mostFreeTries bounds the learnt bets that one run can lose.
	mostFreeTries = 3
	// mostWaysBack only keeps an edited record from buying attempts for ever.
	mostWaysBack = 16
)

// balance is what is left of the funds to pay for one attempt.
type balance struct {
	// Added is how many attempts the plugin has paid for so far.
	Added int
	// OwnRetries are the task's, and OOMRetries the policy's.
	OwnRetries, OOMRetries int
	// HasSystemRetry means that a system failure would be retried at no cost to the task's own retries.
	HasSystemRetry bool
	// Room is how many more attempts the plugin can pay for, other than free tries.
	Room int

	freeTries int
}

func (r Round) balance() balance { return balanceAt(r, r.Attempt) }

// balanceAt clamps the record, which tasks and users can edit.
func balanceAt(r Round, attempt uint32) balance {
	funds := r.Funds
	budget := int(r.Policy.GetRetries())
	spent := min(r.Record.Ledger.Count(record.OOMRetry, attempt), budget)
	others := spent + min(r.Record.Ledger.Count(record.WayBack, attempt), mostWaysBack)

	b := balance{freeTries: min(r.Record.Ledger.Count(record.FreeTry, attempt), mostFreeTries)}
	b.Added = min(b.freeTries+others, funds.Spare)
	b.Room = budget + mostWaysBack - others
	if funds.Spare != Unlimited {
		// The second bound makes the room the same whether or not there have been free tries.
		b.Room = max(min(funds.Spare-b.freeTries, max(budget, 1))-others, 0)
	}
	b.OOMRetries = min(budget-spent, b.Room)

	// This mirrors the node executor's isEligibleForRetry.
	used := int(attempt) + 1
	if !funds.Shared {
		used -= funds.SystemFailures
		b.HasSystemRetry = funds.SystemFailures < funds.SystemRetries
	}
	b.OwnRetries = max(funds.Attempts+b.Added-used, 0)
	return b
}

// mayRunAgain reports whether the task's author or the policy allows another run of it.
func (b balance) mayRunAgain() bool { return b.OwnRetries > 0 || b.OOMRetries > 0 }

// freeTries is how many a task of the given shape may still have, this attempt included. They must leave
// all the room that the task would have had without learning.
func freeTries(r Round, declared memory.Size, containers int) int {
	reserved := int(r.Policy.GetRetries())
	if r.Policy.GetSigkill() || declared.Request < declared.Limit || containers > 1 {
		reserved = max(reserved, 1) // It may need a way back from a guess.
	}
	return max(min(r.Funds.Spare-reserved, mostFreeTries)-r.balance().freeTries, 0)
}

// canPayAgain reports whether there is a free try for the attempt after this one.
func canPayAgain(f Failure) bool {
	return freeTries(f.Round, f.Launched.Declared, len(f.Launched.Sizes)) > 1
}
