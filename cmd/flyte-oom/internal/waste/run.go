package waste

import (
	"cmp"
	"slices"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"

	"github.com/flyte-oom/flyte-oom/cmd/flyte-oom/internal/advice"
	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/base/taskname"
	"github.com/flyte-oom/flyte-oom/internal/executions"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
)

// Run is a task run that has ended.
type Run struct {
	Key
	// Declared is zero if it is not known, as is each of the values in an Attempt.
	Declared      sizing.Size
	WhyUndeclared string
	Override      string
	// CPU is the declared request in millicores.
	CPU       int64
	NoRetries bool
	Execution string
	Attempts  []Attempt

	// Mode is the plugin's, or empty on stock Flyte.
	Mode   string
	Learns bool
	// WouldStart is the size that observe mode has not given the run.
	WouldStart sizing.Size

	// replayed is what learning would have cost, if the run is measured.
	replayed replayed
}

// Attempt is one try of a run. A job's has the sum of its pods' sizes.
type Attempt struct {
	executions.PeakQuery
	Size sizing.Size
	// Held is the request, as a mean over the time that it ran.
	Held                   int64
	Succeeded, OutOfMemory bool
	// Reported means that the task gave its peak itself.
	Reported          bool
	Containers        []idl.ContainerReport
	Action, StoppedBy string
	Ceiling           int64
	// CPURequest is a mean too, in millicores. CPULowered is how far that is below the declared one.
	CPURequest, CPULowered int64
}

func hasEnded(run executions.Run) bool {
	ends := []core.TaskExecution_Phase{core.TaskExecution_SUCCEEDED, core.TaskExecution_FAILED, core.TaskExecution_ABORTED}
	return len(run.Attempts) > 0 && slices.Contains(ends, run.Attempts[len(run.Attempts)-1].Phase)
}

func newRun(scope executions.Scope, workflow string, from executions.Run, declaration executions.Declaration,
	defaultMemory int64) *Run {
	first := from.Attempts[0].Report
	wouldStart := idl.MemoryBytes(first.WouldStart)
	run := &Run{
		Key: Key{
			Project: scope.Project, Domain: scope.Domain, Workflow: workflow, Name: taskname.Plain(from.Task.GetName()),
			Version: from.Task.GetVersion(),
		},
		Declared: declaration.Size(from, defaultMemory), WhyUndeclared: declaration.WhyUnknown(),
		Override: declaration.Override, CPU: declaration.CPU, NoRetries: declaration.NoRetries, Execution: from.Execution,
		WouldStart: sizing.Size{Request: cmp.Or(idl.MemoryBytes(first.WouldRequest), wouldStart), Limit: wouldStart},
	}
	for _, attempt := range from.Attempts {
		report := attempt.Report
		size := cmp.Or(executions.SizeIn(report.Containers), run.Declared)
		if report.Resource == string(sizing.Disk) {
			report.Action, report.StoppedBy = "", "" // The figures are about memory.
		}
		peak := idl.MemoryBytes(report.Peak)
		cpu := cmp.Or(idl.Millicores(report.CPURequest), declaration.CPU)
		run.CPU = max(run.CPU, cpu, idl.Millicores(report.DeclaredCPU))
		run.Mode = cmp.Or(report.Mode, run.Mode)
		run.Learns = run.Learns || report.DeclaredLimit != "" || report.Origin == "learnt" || wouldStart > 0
		run.Attempts = append(run.Attempts, Attempt{
			PeakQuery: executions.PeakQuery{
				Name: attempt.Pod, Primary: declaration.Primary, UsualNamespace: scope.UsualNamespace(), From: attempt.From,
				To: attempt.To, Seconds: attempt.Seconds, Peak: peak, MeanCPU: idl.Millicores(report.CPUUsed),
			},
			Size: size, Held: cmp.Or(idl.MemoryBytes(report.MeanRequest), size.Request),
			Succeeded: attempt.Phase == core.TaskExecution_SUCCEEDED, OutOfMemory: attempt.OutOfMemory, Reported: peak > 0,
			Containers: report.Containers, Action: report.Action, StoppedBy: report.StoppedBy,
			Ceiling: idl.MemoryBytes(report.Ceiling), CPURequest: cpu,
			CPULowered: max(idl.Millicores(report.DeclaredCPU)-cpu, 0),
		})
	}
	return run
}

func (r *Run) last() *Attempt { return &r.Attempts[len(r.Attempts)-1] }

func (r *Run) isJob() bool {
	return slices.ContainsFunc(r.last().Containers, func(c idl.ContainerReport) bool { return c.Group != "" })
}

// peak is zero unless the run succeeded. It is cut to the limit only if an event gives that, since one that was
// inferred may be wrong.
func (r *Run) peak() int64 {
	switch last := r.last(); {
	case !last.Succeeded:
		return 0
	case len(last.Containers) > 0 && last.Size.Limit > 0:
		return min(last.Peak, last.Size.Limit)
	default:
		return last.Peak
	}
}

// whyNoPeak is for a peak of zero.
func (r *Run) whyNoPeak() string {
	switch {
	case r.isJob():
		return "a job's pods are not sampled"
	case !r.last().Succeeded:
		return "no run succeeded"
	default:
		return cmp.Or(r.last().NoPeak, "the task reports none; give --prometheus")
	}
}

// measured reports whether the run can be compared with its peak.
func (r *Run) measured() bool {
	return r.peak() > 0 && r.Declared.Limit > 0 && gibHours(r.last().Held, r.last().Seconds) != nil
}

// lostToLearning reports whether an attempt failed with less than the task declares, in a way that this explains.
func (r *Run) lostToLearning(number int) bool {
	pod := r.Attempts[number]
	switch {
	case !r.Learns || pod.Succeeded || number == len(r.Attempts)-1:
		return false
	case pod.Size.Limit < r.Declared.Limit:
		return true
	default:
		// A task that may be lowered starts 1Mi below its limit. A kill was the node's if that limit was enough.
		lowered := pod.Size.Request < sizing.Scale(r.Declared, pod.Size.Limit).Request-idl.Mi
		wasEnough := r.last().Succeeded && cmp.Or(r.peak(), r.last().Size.Limit) <= pod.Size.Limit
		return lowered && (pod.evicted() || (pod.OutOfMemory && wasEnough))
	}
}

func (p Attempt) evicted() bool {
	return slices.ContainsFunc(p.Containers, func(c idl.ContainerReport) bool {
		return c.Evidence == string(diagnose.Eviction)
	})
}

func (r *Run) toAdviseOn() advice.Run {
	converted := advice.Run{Override: r.Override, Declared: r.Declared}
	for _, pod := range r.Attempts {
		converted.Attempts = append(converted.Attempts, advice.Attempt{
			Succeeded: pod.Succeeded, OutOfMemory: pod.OutOfMemory, Containers: pod.Containers, Peak: pod.Peak,
			Sampled: !pod.Reported, Seconds: pod.Seconds, Ceiling: pod.Ceiling,
		})
	}
	return converted
}
