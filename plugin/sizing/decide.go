// Package sizing decides what size comes next: after a failed attempt, and for a first attempt that
// can learn from earlier runs. It does no I/O and reads no clock.
//
// Deprecated: Only flyte-oom itself needs this. It keeps working, but do not build on it.
package sizing

import (
	"math/big"
	"time"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/plugin"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
	"github.com/flyte-oom/flyte-oom/plugin/flytek8s"
)

// Action is what happens after a failed attempt.
type Action string

// The actions.
const (
	// Grow retries with more memory.
	Grow Action = "grow"
	// Keep leaves the failure to Flyte, at the size reached so far.
	Keep Action = "keep"
	// Stop fails the task, since another attempt would die the same way.
	Stop Action = "stop"
)

// Failure is a diagnosed attempt and the bounds on the next one.
type Failure struct {
	Diagnosis diagnose.Diagnosis
	Factor    float32
	Ceiling   Ceiling
	// LastTry means that no retry is left for an OOM.
	LastTry bool
	// Tried is the sizes that earlier attempts died at, oldest first.
	Tried []string
	// Learner is set if the task learns. A start below the declared size must not cost it the run.
	Learner *Learner
	// LearntStart means that the attempt ran at a learnt size.
	LearntStart bool
	// NextIsLastTry means that the task has one of its own retries left.
	NextIsLastTry bool
}

// Decision is an action and its grounds.
type Decision struct {
	Action Action
	Reason string
	// Growths holds the containers that grow.
	Growths []Growth
}

// Growth is a container that died and its next size.
type Growth struct {
	diagnose.Kill
	Next plugin.Size
}

// Decide returns what follows a failure. After the last try, Grow says what a retry would have had.
func Decide(failure Failure) Decision {
	kills := failure.Diagnosis.Kills
	if len(kills) == 0 {
		return Decision{Action: Keep, Reason: failure.Diagnosis.Reason}
	}
	var (
		growths    []Growth
		full       []diagnose.Kill
		conclusive bool
	)
	for _, kill := range kills {
		switch bytes := kill.Size.Bytes(); {
		case bytes == 0:
			continue
		case kill.Conclusive() && kill.Allocation > max(bytes, failure.Ceiling.Bytes):
			return Decision{Action: Stop, Reason: hugeAllocationReason(kill, failure.Ceiling)}
		case bytes >= failure.ceilingFor(kill):
			full = append(full, kill)
		default:
			growths = append(growths, Growth{kill, failure.next(kill)})
		}
		conclusive = conclusive || kill.Conclusive()
	}
	switch {
	case len(growths) == 0 && len(full) == 0:
		return Decision{Action: Keep, Reason: unsizedReason(kills)}
	case len(growths) == 0 && conclusive:
		return Decision{Action: Stop, Reason: stopReason(full, failure)}
	case len(growths) == 0:
		return Decision{Action: Keep, Reason: describeKills(full) + "; " + failure.Ceiling.String() + " leaves no room, so Flyte handles it"}
	case failure.LastTry && !conclusive:
		// Flyte's system retries may still finish the task.
		return Decision{Action: Keep, Reason: describeKills(kills) + "; no retry is left to grow with, so Flyte handles it"}
	default:
		return Decision{Action: Grow, Reason: growReason(growths, failure), Growths: growths}
	}
}

func (f Failure) learns(kill diagnose.Kill) bool {
	return f.Learner != nil && kill.ID == plugin.ContainerID{}
}

// ceilingFor always leaves room to get back to the declared size.
func (f Failure) ceilingFor(kill diagnose.Kill) int64 {
	if f.learns(kill) {
		return max(f.Ceiling.Bytes, f.Learner.Declared)
	}
	return f.Ceiling.Bytes
}

func (f Failure) next(kill diagnose.Kill) plugin.Size {
	next := grow(kill, f.Factor, f.ceilingFor(kill))
	if !f.learns(kill) {
		return next
	}
	bytes := next.Bytes()
	if f.LearntStart && kill.Evidence != diagnose.Eviction {
		bytes = f.Learner.FirstRetry(kill.Size.Bytes(), bytes)
	}
	if f.NextIsLastTry {
		bytes = max(bytes, f.Learner.Declared)
	}
	if bytes == next.Bytes() {
		return next
	}
	return Resize(next, bytes)
}

// leastAfterNodeKill is the least request after the node's kernel has killed a container with no limit. Such a
// kill reports no usage, but it takes a good part of a node, so doubling a small request would be of no use.
const leastAfterNodeKill = 1 << 30

func grow(kill diagnose.Kill, factor float32, ceiling int64) plugin.Size {
	multiply := func(bytes int64) int64 {
		return max(bytes, min(flytek8s.MultiplyBytes(bytes, factor), ceiling))
	}
	next := plugin.Size{Request: multiply(kill.Size.Request), Limit: multiply(kill.Size.Limit)}
	if kill.Evidence == diagnose.OOMKilled && kill.Size.Limit == 0 {
		next.Request = max(next.Request, min(leastAfterNodeKill, ceiling))
	}
	if kill.Evidence == diagnose.Eviction {
		next.Request = max(next.Request, min(flytek8s.MultiplyBytes(kill.Usage, 1), ceiling))
		if next.Limit = kill.Size.Limit; next.Limit > 0 {
			next.Limit = max(next.Limit, next.Request)
		}
	}
	return next
}

// Resize moves a declared size to bytes. Going up, the request keeps its share of the limit. Going
// down, it stays as declared for as long as it fits, since a lower one invites eviction.
func Resize(declared plugin.Size, bytes int64) plugin.Size {
	switch {
	case declared.Limit == 0:
		return plugin.Size{Request: bytes}
	case declared.Request == 0 || bytes <= declared.Limit:
		return plugin.Size{Request: min(declared.Request, bytes), Limit: bytes}
	default:
		request := flytek8s.ScaleBytes(declared.Request, big.NewRat(bytes, declared.Limit))
		return plugin.Size{Request: min(request, bytes), Limit: bytes}
	}
}

// Delay is the wait before the retry that follows the given number of OOMs.
func Delay(policy *idl.Policy, oomCount uint32) time.Duration {
	delay, longest := policy.GetDelay().AsDuration(), idl.LongestDelay
	if policy.GetMaxDelay() != nil {
		longest = policy.GetMaxDelay().AsDuration()
	}
	if delay <= 0 || oomCount == 0 {
		return 0
	}
	for ; oomCount > 1 && delay < longest; oomCount-- {
		delay *= 2
	}
	return min(delay, longest)
}
