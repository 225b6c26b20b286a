// Package report tells users and operators what a round has decided: in the task's event, and in metrics.
package report

import (
	"fmt"
	"maps"
	"slices"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/event"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/decision/facts"
	"github.com/flyte-oom/flyte-oom/internal/decision/stamp"
	"github.com/flyte-oom/flyte-oom/internal/decision/verdict"
	"github.com/flyte-oom/flyte-oom/plugin"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
	"github.com/flyte-oom/flyte-oom/plugin/flytek8s"
	"github.com/flyte-oom/flyte-oom/propeller/config"
	"github.com/flyte-oom/flyte-oom/propeller/internal/attempt"
	"github.com/flyte-oom/flyte-oom/propeller/internal/workload"
)

// Round is all that there is to tell about one round.
type Round struct {
	Mode    config.Mode
	Scope   config.Scope
	Node    attempt.Node
	Attempt facts.Attempt
	Spec    workload.Spec
	Outcome verdict.Outcome
	// Reason is for people to read. It is set where an attempt starts or is decided.
	Reason string
	// WouldStart is the size that observe mode has not given the attempt.
	WouldStart string
	// Notes are settings that were ignored and state that could not be read.
	Notes []string
}

// Publish puts the report into the event that Flyte builds from phase.
func (r Round) Publish(phase core.PhaseInfo) {
	info := phase.Info()
	if info == nil {
		return
	}
	// The wrapped plugin may share its struct among events.
	fields := map[string]*structpb.Value{}
	maps.Copy(fields, info.CustomInfo.GetFields())
	fields[idl.ReportKey] = r.report(phase.Phase()).Value()
	info.CustomInfo = &structpb.Struct{Fields: fields}

	// Notes become reasons only now and then, or each event would repeat them.
	if r.Reason == "" && r.Node.LastPhase != core.PhaseUndefined {
		return
	}
	now := r.Attempt.Now
	for _, reason := range append(slices.Clip(r.Notes), r.Reason) {
		if reason != "" {
			info.AdditionalReasons = append(info.AdditionalReasons, core.ReasonInfo{Reason: reason, OccurredAt: &now})
		}
	}
}

// StartReason explains a size other than the declared one. grounds says what learning has gone by.
func StartReason(launched facts.Launched, grounds func() string) string {
	switch launched.Origin {
	case facts.Learnt:
		return fmt.Sprintf("Starting with %s, learnt from %s, for %s", launched.Sizes[facts.Primary], count(launched.Runs, "run"), grounds())
	case facts.Grown, facts.Guessed:
		if launched.OOMs == 0 {
			return fmt.Sprintf("Starting with %s, since an earlier attempt was resized in place", launched.Sizes)
		}
		return fmt.Sprintf("Starting with %s, grown after %s", launched.Sizes, count(int(launched.OOMs), "OOM"))
	case facts.Recovered:
		return fmt.Sprintf("Starting with %s, above the size that was killed in the recovered execution", launched.Sizes)
	default:
		return ""
	}
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func (r Round) report(phase core.Phase) *idl.Report {
	mark := r.Spec.Stamp()
	report := &idl.Report{
		Mode: string(r.Mode), OOMCount: max(mark.OOMs, r.Attempt.Record.OOMs), InstanceClass: r.instanceClass(),
		Action: string(r.Outcome.Action), Notes: r.Notes, WouldStart: r.WouldStart,
	}
	if r.Outcome.Record != nil {
		report.OOMCount = max(report.OOMCount, r.Outcome.Record.OOMs)
	}
	if r.Outcome.Action != "" {
		report.Reason = r.Reason
	}
	// The events of map elements carry no times, and a pod can die before any round has seen it run.
	if phase.IsTerminal() {
		report.Seconds = r.secondsRun()
		if peak := diagnose.Peak(r.Spec.Pod(), r.Spec.Primary().Name); peak > 0 && r.Outcome.Action == "" {
			report.Peak = idl.FormatMemory(flytek8s.MultiplyBytes(peak, 1))
		}
	}
	if idl.Enabled(r.Attempt.Policy) {
		report.Ceiling = idl.FormatMemory(r.Attempt.Ceiling.Bytes)
	}
	if r.Spec.Object == nil {
		return report
	}
	report.Memory, report.LearntFromRuns = plugin.SizeOf(r.Spec.Primary().Resources).String(), mark.Runs
	report.ResizedFrom = idl.FormatMemory(r.Spec.ResizedFrom())
	if report.Origin = string(mark.Origin); mark.Origin == facts.Guessed {
		report.Origin = string(facts.Grown)
	}
	for _, group := range r.Spec.Groups {
		sizes := stamp.Declared(group.Name, group.Primary, group.Template)
		for _, id := range sizes.IDs() {
			if entry := r.container(id, sizes[id]); entry.Request != "" || entry.Limit != "" || entry.Evidence != "" {
				entry.Replicas = group.Replicas
				report.Containers = append(report.Containers, entry)
			}
		}
	}
	return report
}

func (r Round) container(id plugin.ContainerID, size plugin.Size) idl.ContainerReport {
	entry := idl.ContainerReport{Group: id.Group, Name: id.Name}
	for _, kill := range r.Outcome.Kills {
		if kill.ID == id {
			// A job's pod can differ from its template, as when a LimitRange fills in a default.
			if entry.Evidence = string(kill.Evidence); r.Spec.ResizedFrom() == 0 {
				size = kill.Size
			}
		}
	}
	for _, growth := range r.Outcome.Growths {
		if growth.ID == id {
			entry.NextRequest, entry.NextLimit = idl.FormatMemory(growth.Next.Request), idl.FormatMemory(growth.Next.Limit)
		}
	}
	entry.Request, entry.Limit = idl.FormatMemory(size.Request), idl.FormatMemory(size.Limit)
	return entry
}

func (r Round) secondsRun() float64 {
	first, last := workload.Ran(r.Spec.Pod())
	return max(last.Sub(first).Seconds(), 0)
}

func (r Round) instanceClass() string {
	if r.Node.Task.TaskExecutionMetadata().IsInterruptible() {
		return event.TaskExecutionMetadata_INTERRUPTIBLE.String()
	}
	return event.TaskExecutionMetadata_DEFAULT.String()
}

// AttemptID is the same in every round of one attempt.
func (r Round) AttemptID() string {
	id := attempt.PodName(r.Node.Task).String()
	if r.Spec.Object != nil {
		id += "/" + string(r.Spec.Object.GetUID())
	}
	return id
}
