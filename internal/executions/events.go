package executions

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/event"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/encoding"
	"google.golang.org/protobuf/types/known/timestamppb"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
)

func runsOf(node, parent *admin.NodeExecution, attempts []*admin.TaskExecution, lineage Lineage) []*Run {
	run := Run{
		Execution: node.GetId().GetExecutionId().GetName(), Node: node.GetId().GetNodeId(),
		SpecNode: cmp.Or(node.GetMetadata().GetSpecNodeId(), node.GetId().GetNodeId()), Lineage: lineage,
	}
	// A map task announces its elements with attempts that never start.
	attempts = slices.DeleteFunc(slices.Clone(attempts), func(a *admin.TaskExecution) bool {
		return a.GetClosure().GetPhase() == core.TaskExecution_UNDEFINED
	})
	if len(attempts) == 0 {
		if cached := node.GetClosure().GetTaskNodeMetadata(); cached.GetCacheStatus() == core.CatalogCacheStatus_CACHE_HIT {
			run.Task = cmp.Or(cached.GetCatalogKey().GetSourceTaskExecution().GetTaskId(), cached.GetCatalogKey().GetDatasetId())
			return []*Run{&run}
		}
		return nil
	}
	slices.SortFunc(attempts, func(a, b *admin.TaskExecution) int {
		return cmp.Compare(a.GetId().GetRetryAttempt(), b.GetId().GetRetryAttempt())
	})
	run.Task = attempts[0].GetId().GetTaskId()
	if last := attempts[len(attempts)-1].GetClosure(); last.GetTaskType() == "container_array" {
		return elementRuns(run, attempts[len(attempts)-1].GetId().GetRetryAttempt(), last)
	}
	// With array-node-config.event-version 1, each element is a node of its own.
	if index, err := strconv.Atoi(strings.TrimPrefix(run.SpecNode, "n")); err == nil && parent.GetMetadata().GetIsArray() {
		run.Node, run.SpecNode, run.Element = parent.GetId().GetNodeId(), parent.GetMetadata().GetSpecNodeId(), &index
	}
	for _, execution := range attempts {
		closure := execution.GetClosure()
		report, _ := idl.ReportFrom(closure.GetCustomInfo())
		attempt := newAttempt(execution.GetId().GetRetryAttempt(), closure.GetPhase(), report, closure)
		attempt.Error = closure.GetError()
		attempt.Pod = closure.GetMetadata().GetGeneratedName()
		attempt.Seconds = cmp.Or(attempt.Seconds, max(closure.GetDuration().AsDuration().Seconds(), 0))
		attempt.InstanceClass = cmp.Or(attempt.InstanceClass, closure.GetMetadata().GetInstanceClass().String())
		attempt.OutOfMemory = attempt.OutOfMemory || (report.Action == "" && blamesMemory(closure.GetError()))
		attempt.OutOfDisk = attempt.OutOfDisk || (report.Action == "" && blamesDisk(closure.GetError()))
		run.Attempts = append(run.Attempts, attempt)
	}
	return []*Run{&run}
}

// blamesMemory finds the kernel's kill, or an exception that every policy counts.
func blamesMemory(err *core.ExecutionError) bool {
	// A sidecar's exit can replace Flyte's code.
	if strings.Contains(err.GetCode(), "OOMKilled") || strings.Contains(err.GetMessage(), "Reason [OOMKilled]") {
		return true
	}
	pod := &v1.Pod{Spec: v1.PodSpec{Containers: []v1.Container{{Name: "primary"}}}}
	return err != nil && len(diagnose.Diagnose(diagnose.Attempt{Pod: pod, Primary: "primary", Error: err}, nil).Kills) > 0
}

// blamesDisk finds the kubelet's words, which Flyte passes on with an eviction.
func blamesDisk(err *core.ExecutionError) bool {
	pod := &v1.Pod{
		Spec: v1.PodSpec{Containers: []v1.Container{{Name: "primary"}}}, Status: v1.PodStatus{Message: err.GetMessage()},
	}
	return (strings.Contains(err.GetCode(), "Interrupted") || strings.Contains(err.GetCode(), "Evicted")) &&
		slices.ContainsFunc(diagnose.Diagnose(diagnose.Attempt{Pod: pod, Primary: "primary"}, nil).Kills,
			func(kill diagnose.Kill) bool { return kill.Evidence == diagnose.DiskLimit })
}

func elementRuns(mapRun Run, mapAttempt uint32, closure *admin.TaskExecutionClosure) (runs []*Run) {
	byIndex := map[int][]Attempt{}
	// Stock Flyte keeps no error for an element. The map's has those of the elements that failed for good.
	mapBlamesMemory := blamesMemory(closure.GetError())
	for _, element := range closure.GetMetadata().GetExternalResources() {
		index := int(element.GetIndex())
		report, reported := idl.ReportFrom(element.GetCustomInfo())
		if element.GetCacheStatus() == core.CatalogCacheStatus_CACHE_HIT {
			byIndex[index] = nil
		} else if reported || element.GetPhase() != core.TaskExecution_UNDEFINED {
			attempt := newAttempt(element.GetRetryAttempt(), element.GetPhase(), report, closure)
			attempt.Pod = elementPod(mapRun, mapAttempt, element)
			attempt.OutOfMemory = attempt.OutOfMemory ||
				(!reported && attempt.Phase == core.TaskExecution_FAILED && mapBlamesMemory)
			byIndex[index] = append(byIndex[index], attempt)
		}
	}
	for index, attempts := range byIndex {
		slices.SortFunc(attempts, func(a, b Attempt) int { return cmp.Compare(a.Number, b.Number) })
		run := mapRun
		run.Element, run.Attempts = &index, attempts
		runs = append(runs, &run)
	}
	slices.SortFunc(runs, byElement)
	return runs
}

// elementPod names the pod as propeller does. The element's ExternalId differs once a long name is hashed.
func elementPod(mapRun Run, mapAttempt uint32, element *event.ExternalResourceInfo) string {
	const longestNodeID, longestName = 20, 50 // Neither call fails with these lengths.
	node, _ := encoding.FixedLengthUniqueIDForParts(longestNodeID,
		[]string{mapRun.Node, fmt.Sprint(mapAttempt), fmt.Sprint("n", element.GetIndex())})
	name, _ := encoding.FixedLengthUniqueIDForParts(longestName,
		[]string{mapRun.Execution, node, fmt.Sprint(element.GetRetryAttempt())})
	return name
}

func byElement(a, b *Run) int { return cmp.Compare(ptr.Deref(a.Element, -1), ptr.Deref(b.Element, -1)) }

func newAttempt(number uint32, phase core.TaskExecution_Phase, report idl.Report,
	closure *admin.TaskExecutionClosure) Attempt {
	attempt := Reported(phase, report)
	attempt.Number = number
	attempt.From = cmp.Or(closure.GetStartedAt(), closure.GetCreatedAt(), &timestamppb.Timestamp{}).AsTime()
	attempt.To = slices.MaxFunc([]time.Time{attempt.From, closure.GetUpdatedAt().AsTime()}, time.Time.Compare)
	return attempt
}

// CeilingIn returns the ceiling that an attempt had. Its Source is known only after a failure.
func CeilingIn(report idl.Report) sizing.Ceiling {
	ceiling := sizing.Ceiling{Bytes: idl.MemoryBytes(report.Ceiling), Source: sizing.CeilingSource(report.CeilingSource)}
	// Events from before 0.3.0 have the source only in their reason.
	for words, source := range map[string]sizing.CeilingSource{
		"the operator's max-memory of ": sizing.OperatorCeiling, "the platform's memory limit of ": sizing.PlatformCeiling,
	} {
		if ceiling.Source == "" && strings.Contains(report.Reason, words) {
			ceiling.Source = source
		}
	}
	return ceiling
}
