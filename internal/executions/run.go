package executions

import (
	"cmp"
	"slices"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/base/taskname"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
)

// Run is a task node, or one element of a map task.
type Run struct {
	Scope
	Execution, Node string
	// SpecNode is the node's ID in its own workflow. For an element, it is the map's.
	SpecNode string
	Element  *int
	Task     *core.Identifier
	// Attempts is empty if the result came from the cache.
	Attempts []Attempt
	Lineage
	// Declare fills in these two. Declared is zero if it is not known, and for a job it is the sum over the pods.
	Declaration
	Declared sizing.Size
}

// Lineage is how a run hangs under the execution that was asked for.
type Lineage struct {
	// Finished means that a recovery of that execution skips the run.
	Finished bool
	// InChild means in another execution, and UnderEager in one that an eager task launched.
	InChild, UnderEager bool
	// dynamic is the nearest dynamic task above the run in its own execution, or nil.
	dynamic *dynamicNode
}

// Attempt is one try of a task. A figure is zero if it is not known.
type Attempt struct {
	Number uint32
	Phase  core.TaskExecution_Phase
	// Report is empty on stock Flyte.
	Report      idl.Report
	OutOfMemory bool
	OutOfDisk   bool
	// Error is what Flyte has kept of a failure. It keeps none for a map element.
	Error *core.ExecutionError
	Pod   string
	// The attempt ran between From and To. For a map element, those are the whole map's.
	From, To      time.Time
	Seconds       float64
	InstanceClass string

	// Size is the primary container's, or the sum over a job's pods. Held is its request, as a mean over time.
	Size sizing.Size
	Held int64
	// Use is the primary container's. NoPeak says why Prometheus has given none.
	sizing.Use
	NoPeak string
	// CPURequest is a mean too, in millicores. CPULowered is how far that is below the declared one.
	CPURequest, CPULowered int64
}

// Reported is an attempt as its report tells it.
func Reported(phase core.TaskExecution_Phase, report idl.Report) Attempt {
	if report.Action != "" {
		phase = core.TaskExecution_FAILED // Flyte overwrites the phase of an element that it retries with ABORTED.
	}
	killed := func(c idl.ContainerReport) bool { return c.Evidence != "" }
	return Attempt{
		Phase:         phase,
		Report:        report,
		Seconds:       report.Seconds,
		InstanceClass: report.InstanceClass,
		OutOfMemory:   slices.ContainsFunc(report.Containers, killed),
		OutOfDisk:     slices.ContainsFunc(report.Disk, killed),
		Use: sizing.Use{
			Peak:    sizing.PeakIn(report.Peak, report.Sampled, report.SampledBy),
			MeanCPU: idl.Millicores(report.CPUUsed),
		},
	}
}

// Declare takes what the task declares, which stands in wherever an attempt has no report.
func (r *Run) Declare(declaration Declaration, platformDefault int64) {
	r.Declaration, r.Declared = declaration, declaration.sizeOf(r, platformDefault)
	for i := range r.Attempts {
		attempt := &r.Attempts[i]
		report := attempt.Report
		attempt.Size = cmp.Or(SizeIn(report.Containers), r.Declared)
		attempt.Held = cmp.Or(idl.MemoryBytes(report.MeanRequest), attempt.Size.Request)
		attempt.CPURequest = cmp.Or(idl.Millicores(report.CPURequest), declaration.CPU)
		attempt.CPULowered = max(idl.Millicores(report.DeclaredCPU)-attempt.CPURequest, 0)
		r.CPU = max(r.CPU, attempt.CPURequest+attempt.CPULowered)
	}
}

// Name is the task's, as its author knows it.
func (r *Run) Name() string { return taskname.Plain(r.Task.GetName()) }

// Last is for a run that has attempts.
func (r *Run) Last() *Attempt { return &r.Attempts[len(r.Attempts)-1] }

// Succeeded reports whether Flyte took the attempt's outputs.
func (a Attempt) Succeeded() bool { return a.Phase == core.TaskExecution_SUCCEEDED }

// Evicted reports whether that is how it ran out of memory.
func (a Attempt) Evicted() bool {
	return slices.ContainsFunc(a.Report.Containers, func(c idl.ContainerReport) bool {
		return c.Evidence == string(diagnose.Eviction)
	})
}

// Mode is the plugin's, or empty if no attempt has a report.
func (r *Run) Mode() (mode string) {
	for _, attempt := range r.Attempts {
		mode = cmp.Or(attempt.Report.Mode, mode)
	}
	return mode
}

// Learns reports whether its policy had learn.
func (r *Run) Learns() bool {
	return slices.ContainsFunc(r.Attempts, func(a Attempt) bool {
		return a.Report.DeclaredLimit != "" || a.Report.Origin == "learnt" || a.Report.WouldStart != ""
	})
}

// IsJob reports whether it had groups of pods.
func (r *Run) IsJob() bool {
	return slices.ContainsFunc(r.Last().Report.Containers, func(c idl.ContainerReport) bool { return c.Group != "" })
}

// Peak is zero unless the run succeeded. It is cut to the limit only if an event gives that, since one that was
// inferred may be wrong.
func (r *Run) Peak() int64 {
	switch last := r.Last(); {
	case !last.Succeeded():
		return 0
	case len(last.Report.Containers) > 0 && last.Size.Limit > 0:
		return min(last.Peak.Bytes, last.Size.Limit)
	default:
		return last.Peak.Bytes
	}
}

// ContainersOf takes an attempt with no report to have had the declared size.
func (r *Run) ContainersOf(number int) []idl.ContainerReport {
	attempt := r.Attempts[number]
	if len(attempt.Report.Containers) > 0 {
		return attempt.Report.Containers
	}
	primary := idl.ContainerReport{
		Request: idl.FormatMemory(r.Declared.Request),
		Limit:   idl.FormatMemory(r.Declared.Limit),
	}
	if attempt.OutOfMemory {
		primary.Evidence = string(diagnose.OOMKilled)
	}
	return []idl.ContainerReport{primary}
}

// LostToLearning reports whether an attempt failed with less than the task declares, in a way that this explains.
func (r *Run) LostToLearning(number int) bool {
	attempt := r.Attempts[number]
	switch {
	case !r.Learns() || attempt.Succeeded() || number == len(r.Attempts)-1:
		return false
	case attempt.Size.Limit < r.Declared.Limit:
		return true
	default:
		// A task that may be lowered starts 1Mi below its limit. A kill was the node's if that limit was enough.
		lowered := attempt.Size.Request < sizing.Scale(r.Declared, attempt.Size.Limit).Request-idl.Mi
		wasEnough := r.Last().Succeeded() && cmp.Or(r.Peak(), r.Last().Size.Limit) <= attempt.Size.Limit
		return lowered && (attempt.Evicted() || (attempt.OutOfMemory && wasEnough))
	}
}

// DiedAtTheCeiling reports whether its last attempt was killed with no room to grow.
func (r *Run) DiedAtTheCeiling() bool {
	ceiling := idl.MemoryBytes(r.Last().Report.Ceiling)
	return ceiling > 0 && slices.ContainsFunc(r.Last().Report.Containers, func(c idl.ContainerReport) bool {
		return c.Evidence != "" && c.Bytes() >= ceiling
	})
}

// LacksReport reports whether it is an element of a map that no report tells of.
func (r *Run) LacksReport() bool {
	return r.Element != nil && len(r.Attempts) > 0 && r.Last().Report.Mode == ""
}
