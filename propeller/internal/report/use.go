package report

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/advice"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
	"github.com/flyte-oom/flyte-oom/internal/executions"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
)

// useOf is a group's. A kill that names a use has seen it later than any sample.
func (r Summary) useOf(group string) sizing.Use {
	use := r.Uses[group]
	for _, kill := range r.Kills {
		if kill.ID == (sizing.ContainerID{Group: group}) && kill.Evidence == diagnose.Eviction &&
			kill.Usage > use.Peak.Bytes {
			use.Peak = sizing.Peak{Bytes: kill.Usage, Source: sizing.Eviction}
		}
	}
	return use
}

// neededLearntLimit reports whether a success at a learnt size used more than it declares, in any group.
func (r Summary) neededLearntLimit() bool {
	outgrew := func(set workload.PodSet) bool {
		declared := r.Launched.Plain[sizing.ContainerID{Group: set.Name}].Limit
		return declared > 0 && r.Uses[set.Name].Peak.Bytes > declared
	}
	return r.Success != nil && r.Launched.Origin == workload.Learnt && slices.ContainsFunc(r.Workload.Sets, outgrew)
}

// used gives a sentence such as "Used about 347Mi of 8Gi, and 0.4 of 4 cores.", or "". After an OOM, that says more.
func (r Summary) used() string {
	var groups []string
	for _, set := range r.Workload.Sets {
		id, use := sizing.ContainerID{Group: set.Name}, r.Uses[set.Name]
		if use.Peak.Bytes == 0 || slices.ContainsFunc(r.Kills, func(kill diagnose.Kill) bool { return kill.ID == id }) {
			continue
		}
		groups = append(groups, strings.TrimSpace(set.Name+" used "+share(use, set)))
	}
	switch text := strings.Join(groups, "; "); {
	case text == "":
		return ""
	case r.Workload.Sets[0].Name == "":
		return "U" + text[1:] + "."
	default:
		return "In each group's pod that used most, " + text + "."
	}
}

func share(use sizing.Use, set workload.PodSet) string {
	container := set.PrimaryContainer()
	words, size := use.Peak.String(), sizing.SizeOf(container.Resources)
	if size.Bytes() > 0 {
		words += " of " + size.String()
	}
	if size.Request > 0 && size.Request < size.Limit-idl.Mi {
		words += " (" + idl.FormatMemory(size.Request) + " requested)"
	}
	if requested := workload.CPURequest(container); use.MeanCPU > 0 && requested > 0 {
		rounded, _ := strconv.ParseFloat(fmt.Sprintf("%.2g", float64(use.MeanCPU)/1000), 64)
		words += fmt.Sprintf(", and %v of %v core", rounded, float64(requested)/1000)
		if requested != 1000 {
			words += "s"
		}
	}
	return words
}

// toDeclare tells a run that growth has rescued how to start with enough, or is empty. last is its last report.
func (r Summary) toDeclare(last *idl.Report) string {
	var lines []string
	if slices.Contains(r.Rescued, sizing.Memory) {
		run := executions.Run{Declared: r.Round.Record.Ledger.Last.Died[sizing.Primary], Attempts: []executions.Attempt{
			executions.Reported(core.TaskExecution_FAILED, r.lastKills()),
			executions.Reported(core.TaskExecution_SUCCEEDED, *last),
		}}
		for _, given := range advice.For([]*executions.Run{&run}) {
			if given.Kills > 0 && given.Line() != "" {
				lines = append(lines, given.Line()+strings.TrimSuffix(" for "+given.Container(), " for "))
			}
		}
	}
	disk := r.Round.Record.Sizes()[sizing.Primary.Of(sizing.Disk)]
	if slices.Contains(r.Rescued, sizing.Disk) && disk.Bytes() > 0 {
		lines = append(lines, fmt.Sprintf("ephemeral_storage=%q", disk))
	}
	if len(lines) == 0 {
		return ""
	}
	return "To spare the retries, declare " + strings.Join(lines, ", and ") + "."
}

// lastKills is what the record keeps of the failures: each container that has grown, at a size below its present one.
func (r Summary) lastKills() (report idl.Report) {
	record := r.Round.Record
	grown := record.Sizes().Of(sizing.Memory)
	for _, id := range grown.IDs() {
		died, evidence := record.Ledger.Last.Died[id], diagnose.OOMKilled
		if died.Limit == grown[id].Limit {
			evidence = diagnose.Eviction // Only the request has grown.
		}
		report.Containers = append(report.Containers, idl.ContainerReport{
			Group: id.Group, Name: id.Name, Request: idl.FormatMemory(died.Request), Limit: idl.FormatMemory(died.Limit),
			Evidence: string(evidence), NextRequest: idl.FormatMemory(grown[id].Request),
		})
	}
	return report
}
