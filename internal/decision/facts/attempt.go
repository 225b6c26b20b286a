// Package facts holds what is known about one attempt of a task, as plain values. The packages plan
// and verdict make their decisions from these alone.
package facts

import (
	"time"

	"github.com/flyte-oom/flyte-oom/idl"
	flyteoomv1 "github.com/flyte-oom/flyte-oom/idl/gen/flyteoom/v1"
	"github.com/flyte-oom/flyte-oom/plugin/sizing"
)

// Attempt is one attempt of a task under a policy, as one round sees it.
type Attempt struct {
	// Number counts from zero.
	Number  uint32
	Policy  *idl.Policy
	Ceiling sizing.Ceiling
	// UnschedulableTimeout is how long a grown pod may wait for a node. Zero is for ever.
	UnschedulableTimeout time.Duration
	Terms                Terms
	Record               Record
	Now                  time.Time
}

// Learns reports whether the policy asks to start from what earlier runs needed.
func (a Attempt) Learns() bool {
	return a.Policy.GetLearn() == flyteoomv1.Learn_LEARN_RAISE || a.Fits()
}

// Fits reports whether the policy allows a start below the declared size.
func (a Attempt) Fits() bool { return a.Policy.GetLearn() == flyteoomv1.Learn_LEARN_FIT }

// History is what earlier runs of a task have shown.
type History struct {
	// Observations is oldest first.
	Observations []sizing.Observation
	// Runs is the number of runs that they come from.
	Runs int
	// Input is that of the present run. The observations have none that was measured in another way.
	Input Input
}

// Learner applies the attempt's policy to the history of a task that declares the given bytes.
func (a Attempt) Learner(declared int64, history History) sizing.Learner {
	learner := sizing.Learner{Declared: declared, Fit: a.Fits(), History: history.Observations, Input: history.Input.Amount}
	if a.Policy != nil {
		learner.Headroom = a.Policy.Headroom
	}
	return learner
}
