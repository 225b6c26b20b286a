// Package sizing decides what size comes next: after a failed attempt, and for a first attempt that
// can learn from earlier runs. It does no I/O and reads no clock.
//
// Deprecated: A plugin reads its sizes from plugin.OnOOMConf. To see a decision, use flyte-oom explain or replay.
package sizing

import (
	"time"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/memory"
	"github.com/flyte-oom/flyte-oom/internal/engine/grow"
	"github.com/flyte-oom/flyte-oom/plugin"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
)

type (
	// Action is what happens after a failed attempt.
	Action = grow.Action
	// Growth is a container that died and its next size.
	Growth = grow.Growth
	// Ceiling is the most memory that one container may grow to.
	Ceiling = memory.Ceiling
	// CeilingSource says whose setting a ceiling is.
	CeilingSource = memory.CeilingSource
)

// The actions and the ceilings.
const (
	Grow = grow.Grow
	Keep = grow.Keep
	Stop = grow.Stop

	PolicyCeiling   = memory.PolicyCeiling
	OperatorCeiling = memory.OperatorCeiling
	PlatformCeiling = memory.PlatformCeiling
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

// Decide returns what follows a failure. After the last try, Grow says what a retry would have had.
func Decide(failure Failure) Decision {
	if len(failure.Diagnosis.Kills) == 0 {
		return Decision{Action: Keep, Reason: failure.Diagnosis.Reason}
	}
	options := grow.Weigh(failure.Diagnosis.Kills, failure.Ceiling, func(kill diagnose.Kill) (plugin.Size, bool) {
		return failure.next(kill), failure.next(kill) != kill.Size
	})
	decision := Decision{Action: options.Action(failure.LastTry), Reason: options.Words(failure.LastTry, failure.Tried)}
	if decision.Action == Grow {
		decision.Growths = options.Growths
	}
	return decision
}

// next honours the fields about learning, which the plugin itself has no use for.
func (f Failure) next(kill diagnose.Kill) plugin.Size {
	ladder := memory.Ladder{Factor: f.Factor, Ceiling: f.Ceiling}
	if f.Learner == nil || kill.ID != memory.Primary {
		return grow.Next(kill, ladder)
	}
	ladder.Ceiling.Bytes = max(f.Ceiling.Bytes, f.Learner.Declared)
	next := grow.Next(kill, ladder)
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

// Describe says what was killed, and what the retry gets.
func Describe(growths []Growth) string { return grow.Describe(growths) }

// LowestCeiling picks the ceiling that applies; zero means none.
func LowestCeiling(policy, operator, platform int64) Ceiling {
	return memory.LowestCeiling(policy, operator, platform)
}

// Resize moves a declared size to bytes.
func Resize(declared plugin.Size, bytes int64) plugin.Size { return memory.Scale(declared, bytes) }

// Delay is the wait before the retry that follows the given number of OOMs.
func Delay(policy *idl.Policy, oomCount uint32) time.Duration { return grow.Delay(policy, oomCount) }
