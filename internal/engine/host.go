// Package engine makes every decision about an attempt: when it starts, at what size, and what follows its end.
// It does no I/O and reads no clock. Run plays one round against a Host, which does both.
package engine

import (
	"context"
	"time"

	idlcore "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine/learn"
	"github.com/flyte-oom/flyte-oom/internal/engine/placement"
	"github.com/flyte-oom/flyte-oom/internal/engine/record"
	"github.com/flyte-oom/flyte-oom/internal/engine/resize"
	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
)

// Host is the system that runs an attempt. It translates, and decides nothing. One value serves one round.
type Host interface {
	// Round says which attempt this is. The engine fills in the Record.
	Round() Round
	// Load returns the newest record from an attempt before the given one. An error means that the store is down.
	Load(ctx context.Context, before uint32) (record.Record, error)
	Save(ctx context.Context, left record.Record) error
	// Recall returns what other executions know about a task that declares these sizes.
	Recall(ctx context.Context, declared sizing.Sizes) Past

	// Checkpoints lists the folder of each earlier attempt, oldest first.
	Checkpoints(ctx context.Context) []string
	// Holds reports whether a folder has any file. An error means that this is not known.
	Holds(ctx context.Context, folder string) (bool, error)

	// Create asks the cluster for the workload. With the zero Order, that is as on stock Flyte.
	Create(ctx context.Context, order Order) (Creation, error)
	// Observe looks at the workload that was created.
	Observe(ctx context.Context) (Status, error)
	// Sample follows the pods that run, and returns the latest use of a lone one. It reports false if the host cannot
	// grow that in place.
	Sample(pod resize.Target) (resize.Samples, bool)
	// Resize asks for the step's sizes in the background, if it has any. It returns what to report: how an
	// earlier step has turned out, or else this step's obstacle.
	Resize(step resize.Step) resize.Step

	// Report applies the result, and publishes it in events and metrics.
	Report(ctx context.Context, result Result)
}

// Round is one call of propeller for one attempt. A round can be repeated, or cut off at any point.
type Round struct {
	// Name is that of the attempt's pod or job.
	Name string
	// Attempt counts from zero.
	Attempt uint32
	// Created means that an earlier round has created the attempt's workload.
	Created  bool
	Policy   *idl.Policy
	Ceilings sizing.Ceilings
	// UnschedulableTimeout is how long a grown pod may wait for a node. Zero is for ever.
	UnschedulableTimeout time.Duration
	Limits               NodeLimits
	Record               record.Record
	Now                  time.Time
	// Inherited is the checkpoint from a recovered execution. Only the first attempt knows it.
	Inherited string
}

func (r Round) stepper(resource sizing.Resource) sizing.Stepper {
	return sizing.Stepper{Factor: idl.Factor(r.Policy), Ceiling: r.Ceilings.Of(resource)}
}

// Past is what other executions know about a task.
type Past struct {
	// Recovered holds the sizes that were killed in the execution that this one recovers, as quantities
	// keyed by idl.ContainerKey or idl.DiskKey.
	Recovered map[string]string
	Histories Histories
	// Floor is set under learn=request.
	Floor placement.Floor
	// DeclaredCPU is the primary container's request, and LeastCPU the lowest that it may get. Both are millicores.
	DeclaredCPU, LeastCPU int64
	PodHasDeadline        bool
	// WhyNoSamples says why the host cannot measure a pod's use, if it knows.
	WhyNoSamples string
	// Notes say what is missing, and why.
	Notes []string
}

// Histories has that of the primary container of each set of pods that learns.
type Histories map[sizing.ContainerID]learn.History

// Order is what to create.
type Order struct {
	Plan func(declared sizing.Sizes) Plan
	// Checkpoint replaces the folder that the attempt resumes from, unless it is nil. Empty is none.
	Checkpoint *string
	// Attempts is how many the node has, including those that the plugin has added.
	Attempts int
}

// Creation is the cluster's answer to Create.
type Creation struct {
	// Created is false if the cluster has no room yet, or if the host has failed the attempt by itself.
	Created  bool
	Declared sizing.Sizes
	// Rejection is set if the API server did not admit a size that the plugin chose, and would admit the declared one.
	Rejection *placement.Rejection
	// Waiting says why there is no room yet, if it is not for a Rejection.
	Waiting string
	// Existing is set if a repeated round has found the workload there already.
	Existing *workload.Launched
}

// State is how far a workload has come.
type State int

// The states.
const (
	// Active is pending or running.
	Active State = iota
	// Exited is a clean end, of which it is not known whether the task succeeded.
	Exited
	Succeeded
	Failed
)

// Status is the state of a workload in one round.
type Status struct {
	State    State
	Workload workload.Workload
	Launched workload.Launched
	Wait     placement.Wait
	// Stock is what Flyte would do about a failure. It is also set for a workload that is active but stranded.
	Stock Verdict
	// ErrorFile is nil unless the task has left one.
	ErrorFile *idlcore.ExecutionError
	// EvidenceWait is how long evidence of a kill may still arrive after a failure.
	EvidenceWait time.Duration
	// Uses has what the primary containers have used, by group, once the workload has ended.
	Uses map[string]sizing.Use
	// Declared builds the workload again. It is set for a task that learns and has no stamp with its declared sizes:
	// a job, or a pod that has gone.
	Declared func() sizing.Sizes
}

// Result is all that a round has decided.
type Result struct {
	Round    Round
	Launched workload.Launched
	Outcome
	// Waiting says why the workload has not been created yet.
	Waiting string
	// Undecided keeps an attempt that has ended from being reported so, until a later round decides it.
	Undecided bool
	// Grant is what Flyte is to allow the node, or nil to leave that alone.
	Grant *Allowance
	// Lasting means that the granted time must still apply when no further round comes, as while a dynamic task's children
	// run.
	Lasting   bool
	WakeAfter time.Duration
	// Started explains a launch at a size other than the declared one.
	Started string
	// Losing describes the kills in a job that keeps running.
	Losing string
	// WouldStart is the size that observe mode has not given the attempt.
	WouldStart sizing.Size
	// Resize has the reason or the obstacle to report about growth in place.
	Resize resize.Step
	// Success lets the host add a peak to the lesson later.
	Success *Success
	// GroupLessons is Lesson for a job.
	GroupLessons map[string]learn.Observation
	// Notes tell the user what did not go as the policy says.
	Notes []string

	wait placement.Wait
}
