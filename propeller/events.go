package propeller

import (
	"maps"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/event"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"google.golang.org/protobuf/types/known/structpb"
	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/plugin"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
	"github.com/flyte-oom/flyte-oom/plugin/sizing"
	"github.com/flyte-oom/flyte-oom/propeller/config"
)

// outcome is what a round adds to the report.
type outcome struct {
	action  sizing.Action
	reason  string
	kills   []diagnose.Kill
	growths []sizing.Growth
}

// publish puts the report into the event that Flyte builds from phase.
func (r *round) publish(phase core.PhaseInfo, result outcome) {
	info := phase.Info()
	if info == nil || (phase.Phase() == r.lastPhase && phase.Version() == r.lastVersion) {
		return // Flyte sends no event.
	}
	if r.ignored {
		r.note("the OOM policy on the task, node or execution is ignored, since plugins.oom.allow-user-policy is false")
	}
	if r.policyErr != nil {
		r.note(r.policyErr.Error())
	}
	var seconds float64
	if phase.Phase().IsFailure() || result.action != "" || (phase.Phase().IsSuccess() && isElement(r.node)) {
		seconds = r.secondsRun()
	}
	ours := r.customInfo(result, seconds)
	if theirs := info.CustomInfo.GetFields(); len(theirs) > 0 {
		// Either may be shared, so neither is changed.
		both := maps.Clone(theirs)
		maps.Copy(both, ours.GetFields())
		ours = &structpb.Struct{Fields: both}
	}
	info.CustomInfo = ours

	// A note is a reason only where the attempt starts or is decided, or each event would repeat it.
	if result.reason != "" || r.lastPhase == core.PhaseUndefined {
		now := time.Now()
		for _, reason := range append(r.notes[:len(r.notes):len(r.notes)], result.reason) {
			if reason != "" {
				info.AdditionalReasons = append(info.AdditionalReasons, core.ReasonInfo{Reason: reason, OccurredAt: &now})
			}
		}
	}
}

// plainReport is all that the report of a pod with one container and nothing to tell depends on.
type plainReport struct {
	mode          config.Mode
	enabled       bool
	stamp         stamp
	size          plugin.Size
	ceiling       int64
	interruptible bool
	seconds       float64
}

// customInfo shares its result among events where it can. Building it is most of what the plugin adds
// to the round of a healthy task.
func (r *round) customInfo(result outcome, seconds float64) *structpb.Struct {
	build := func() *structpb.Struct {
		return &structpb.Struct{Fields: map[string]*structpb.Value{idl.ReportKey: r.report(result, seconds).Value()}}
	}
	pod, isPod := r.object.(*v1.Pod)
	if !isPod || len(pod.Spec.Containers)+len(pod.Spec.InitContainers) > 1 || result.action != "" || len(r.notes) > 0 {
		return build()
	}
	key := plainReport{
		r.settings.Mode, idl.Enabled(r.policy), r.stamp(), r.primarySize(), r.ceiling().Bytes, r.task.TaskExecutionMetadata().IsInterruptible(), seconds,
	}
	key.stamp.oomCount = r.oomCount()
	value, found := r.reports.Peek(key)
	if !found {
		value = build()
		r.reports.Add(key, value)
	}
	return value
}

func (r *round) oomCount() uint32 { return max(r.stamp().oomCount, r.record.GetOomCount()) }

func (r *round) report(result outcome, seconds float64) *idl.Report {
	stamp := r.stamp()
	report := &idl.Report{
		Seconds:       seconds,
		Mode:          string(r.settings.Mode),
		OOMCount:      r.oomCount(),
		InstanceClass: r.instanceClass(),
		Action:        string(result.action),
		Notes:         r.notes,
	}
	if result.action != "" {
		report.Reason = result.reason
	}
	if !r.enforced() && len(result.kills) > 0 {
		report.OOMCount = 1 // Observe mode keeps no record.
	}
	if idl.Enabled(r.policy) {
		report.Ceiling = idl.FormatMemory(r.ceiling().Bytes)
	}
	if r.object == nil {
		return report
	}
	report.Memory, report.Origin = r.primarySize().String(), string(stamp.origin)
	switch stamp.origin {
	case originGuessed:
		report.Origin = string(originGrown)
	case originLearnt:
		report.LearntFromRuns = stamp.runs
	default:
	}
	for _, group := range r.groups {
		for id, container := range group.containers() {
			if entry, worthSending := containerReport(id, container, result); worthSending {
				entry.Replicas = group.Replicas
				report.Containers = append(report.Containers, entry)
			}
		}
	}
	return report
}

func containerReport(id plugin.ContainerID, container *v1.Container, result outcome) (idl.ContainerReport, bool) {
	size := plugin.SizeOf(container.Resources)
	entry := idl.ContainerReport{Group: id.Group, Name: id.Name}
	for _, kill := range result.kills {
		if kill.ID == id {
			// A job's pod can differ from its template, as when a LimitRange fills in a default.
			size, entry.Evidence = kill.Size, string(kill.Evidence)
		}
	}
	for _, growth := range result.growths {
		if growth.ID == id {
			entry.NextRequest, entry.NextLimit = idl.FormatMemory(growth.Next.Request), idl.FormatMemory(growth.Next.Limit)
		}
	}
	entry.Request, entry.Limit = idl.FormatMemory(size.Request), idl.FormatMemory(size.Limit)
	return entry, size.Bytes() > 0 || entry.Evidence != ""
}

func (r *round) instanceClass() string {
	if r.task.TaskExecutionMetadata().IsInterruptible() {
		return event.TaskExecutionMetadata_INTERRUPTIBLE.String()
	}
	return event.TaskExecutionMetadata_DEFAULT.String()
}

// secondsRun fills a gap: the events of map elements carry no times, and a pod can die before any
// round has seen it run.
func (r *round) secondsRun() float64 {
	pod, ok := r.object.(*v1.Pod)
	if !ok {
		return 0
	}
	var first, last time.Time
	for _, statuses := range [][]v1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
		for _, status := range statuses {
			ended := status.State.Terminated
			if ended == nil || ended.StartedAt.Unix() <= 0 {
				continue
			}
			if first.IsZero() || ended.StartedAt.Time.Before(first) {
				first = ended.StartedAt.Time
			}
			if ended.FinishedAt.After(last) {
				last = ended.FinishedAt.Time
			}
		}
	}
	return max(last.Sub(first).Seconds(), 0)
}
