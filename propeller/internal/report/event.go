// Package report tells users and operators what a round has decided: in the task's event, and in metrics.
package report

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/event"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"google.golang.org/protobuf/types/known/structpb"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine"
	"github.com/flyte-oom/flyte-oom/internal/engine/placement"
	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
	"github.com/flyte-oom/flyte-oom/internal/settings"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
	"github.com/flyte-oom/flyte-oom/propeller/internal/node"
)

// Summary is what one round reports.
type Summary struct {
	Mode  settings.Mode
	Scope settings.Scope
	Node  node.Node
	// Object is the pod or job, or nil.
	Object   client.Object
	Workload workload.Workload
	engine.Result
	// Uses has each group's, once the attempt has ended.
	Uses map[string]sizing.Use
	// News is for people to read. It is set where an attempt starts, is resized or is decided.
	News string
	// MeanRequests is zero unless a request was lowered while the pod ran.
	MeanRequests engine.Requests
}

// Publish puts the report into the event that Flyte builds from phase.
func (r Summary) Publish(phase core.PhaseInfo) {
	info := phase.Info()
	if info == nil {
		return
	}
	ended := phase.Phase().IsTerminal()
	var reasons []string
	// Notes become reasons only now and then, or each event would repeat them.
	if r.News != "" || r.Node.LastPhase == core.PhaseUndefined {
		reasons = slices.Clone(r.Notes)
	}
	// Flyteadmin keeps an element's last report, so the rounds between its start and its end need none.
	if !r.Node.IsElement || !r.Round.Created || ended || r.News != "" {
		report := r.report(phase.Phase())
		if ended {
			reasons = append(reasons, strings.TrimSpace(r.used()+" "+r.toDeclare(report)))
		}
		if r.Node.IsElement {
			info.CustomInfo = withElementReport(phase, r.Node.MapWidth(), report)
		} else {
			info.CustomInfo = withReport(info.CustomInfo, report)
		}
	}
	now := r.Round.Now
	for _, reason := range append(reasons, r.News) {
		// A round is played again once Flyte has read an error file.
		told := slices.ContainsFunc(info.AdditionalReasons, func(told core.ReasonInfo) bool { return told.Reason == reason })
		if reason != "" && !told {
			info.AdditionalReasons = append(info.AdditionalReasons, core.ReasonInfo{Reason: reason, OccurredAt: &now})
		}
	}
}

// withReport makes a new struct, since the wrapped plugin may share its own among events.
func withReport(customInfo *structpb.Struct, report *idl.Report) *structpb.Struct {
	fields := map[string]*structpb.Value{}
	maps.Copy(fields, customInfo.GetFields())
	fields[idl.ReportKey] = report.Value()
	return &structpb.Struct{Fields: fields}
}

func (r Summary) report(phase core.Phase) *idl.Report {
	mark := workload.StampOn(r.Workload.Primary())
	report := &idl.Report{
		Mode: string(r.Mode), OOMCount: max(mark.OOMs, r.Round.Record.Ledger.OOMs), InstanceClass: r.instanceClass(),
		Action: string(r.Action), StoppedBy: r.StoppedBy, Notes: r.Notes, WouldStart: r.WouldStart.String(),
		WouldRequest: idl.FormatMemory(r.WouldStart.Request),
	}
	if r.Record != nil {
		report.OOMCount = max(report.OOMCount, r.Record.Ledger.OOMs)
	}
	if r.Action != "" {
		report.Reason = r.News
		report.CeilingSource = string(r.Round.Ceilings.Memory.Source)
	}
	if len(r.Kills) > 0 || r.StoppedBy != "" {
		report.Resource = string(r.Resource.Name())
	}
	// The events of map elements carry no times, and a pod can die before any round has seen it run.
	if phase.IsTerminal() {
		report.Seconds = r.secondsRun()
		report.MeanRequest = idl.FormatMemory(r.MeanRequests.Memory)
		use := r.useOf("")
		report.Peak, report.Sampled, report.SampledBy = use.Peak.Fields()
		report.CPUUsed = idl.FormatCPU(use.MeanCPU)
		if r.Launched.Declared.Limit > 0 || use.MeanCPU > 0 {
			report.CPURequest = idl.FormatCPU(cmp.Or(r.MeanRequests.CPU, r.Launched.CPU))
			report.DeclaredCPU = idl.FormatCPU(r.Launched.DeclaredCPU)
		}
	}
	if idl.Enabled(r.Round.Policy) {
		report.Ceiling = idl.FormatMemory(r.Round.Ceilings.Memory.Bytes)
	}
	if r.Object == nil {
		return report
	}
	report.Memory = sizing.SizeOf(r.Workload.Primary().Resources).String()
	report.LearntFromRuns = mark.Runs
	if declared := r.Launched.Declared; declared.Limit > 0 {
		report.DeclaredRequest = idl.FormatMemory(declared.Request)
		report.DeclaredLimit = idl.FormatMemory(declared.Limit)
	}
	report.ResizedFrom = idl.FormatMemory(r.Launched.Began[sizing.Primary].Limit)
	report.Origin = string(mark.Origin)
	for _, set := range r.Workload.Sets {
		sizes := set.Sizes()
		for _, id := range sizes.IDs() {
			if id.Resource != sizing.Memory {
				continue
			}
			report.Containers = r.withContainer(report.Containers, set, id, sizes)
			report.Disk = r.withContainer(report.Disk, set, id.Of(sizing.Disk), sizes)
		}
	}
	return report
}

// withContainer adds a container to a list, if it has a size or was killed.
func (r Summary) withContainer(list []idl.ContainerReport, set workload.PodSet, id sizing.ContainerID,
	sizes sizing.Sizes) []idl.ContainerReport {
	entry := r.container(id, sizes[id])
	if entry.Request == "" && entry.Limit == "" && entry.Evidence == "" {
		return list
	}
	entry.Replicas = set.Replicas
	if id == (sizing.ContainerID{Group: set.Name}) && set.Name != "" {
		entry.Parts = formatted(set.Parts)
		entry.Peak, entry.Sampled, entry.SampledBy = r.useOf(set.Name).Peak.Fields()
		if declared := r.Launched.Plain[id]; r.Launched.Origin == workload.Learnt {
			entry.DeclaredRequest, entry.DeclaredLimit = idl.FormatMemory(declared.Request), idl.FormatMemory(declared.Limit)
		}
	}
	return append(list, entry)
}

func formatted(sizes map[string]int64) map[string]string {
	texts := map[string]string{}
	for key, bytes := range sizes {
		texts[key] = idl.FormatMemory(bytes)
	}
	return texts
}

func (r Summary) container(id sizing.ContainerID, size sizing.Size) idl.ContainerReport {
	entry := idl.ContainerReport{Group: id.Group, Name: id.Name}
	for _, kill := range r.Kills {
		if kill.ID == id {
			// A job's pod can differ from its template, as when a LimitRange fills in a default.
			entry.Evidence = string(kill.Evidence)
			if r.Launched.Began[sizing.Primary].Limit == 0 {
				size = kill.Size
			}
			if kill.Evidence == diagnose.DiskLimit {
				size.Limit = cmp.Or(size.Limit, kill.Usage) // A recovery has to start above it.
			}
		}
	}
	for _, growth := range r.Growths {
		if growth.ID == id {
			entry.NextRequest, entry.NextLimit = idl.FormatMemory(growth.Next.Request), idl.FormatMemory(growth.Next.Limit)
		}
	}
	entry.Request, entry.Limit = idl.FormatMemory(size.Request), idl.FormatMemory(size.Limit)
	return entry
}

func (r Summary) secondsRun() float64 { return placement.ReadWait(r.Workload.PrimaryPod()).Seconds() }

func (r Summary) instanceClass() string {
	if r.Node.Task.TaskExecutionMetadata().IsInterruptible() {
		return event.TaskExecutionMetadata_INTERRUPTIBLE.String()
	}
	return event.TaskExecutionMetadata_DEFAULT.String()
}

// AttemptID is the same in every round of one attempt.
func (r Summary) AttemptID() string {
	id := node.PodName(r.Node.Task).String()
	if r.Object != nil {
		id += "/" + string(r.Object.GetUID())
	}
	return id
}
