package main

import (
	"cmp"
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/event"

	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
	"github.com/flyte-oom/flyte-oom/idl"
)

type row struct {
	attempt                 uint32
	memory, outcome, reason string
}

// attemptRows has one row for each event that ends an attempt.
func attemptRows(events []*event.TaskExecutionEvent, pods []kubelet.Sighting) []row {
	// With no policy, events are stock Flyte's and do not give the memory.
	limits := map[string]string{}
	for _, pod := range pods {
		limits[pod.Name] = pod.Spec.Containers[0].Resources.Limits.Memory().String()
	}
	var rows []row
	for _, e := range events {
		if e.GetPhase() != core.TaskExecution_SUCCEEDED && e.GetPhase() != core.TaskExecution_FAILED {
			continue
		}
		report, _ := idl.ReportFrom(e.GetCustomInfo())
		rows = append(rows, row{
			attempt: e.GetRetryAttempt() + 1,
			memory:  cmp.Or(report.Memory, limits[e.GetMetadata().GetGeneratedName()]),
			outcome: cmp.Or(e.GetError().GetCode(), e.GetPhase().String()),
			reason:  report.Reason,
		})
	}
	return rows
}

func printRows(out io.Writer, rows []row) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "  ATTEMPT\tMEMORY\tOUTCOME\tREASON")
	for _, r := range rows {
		_, _ = fmt.Fprintf(table, "  %d\t%s\t%s\t%s\n", r.attempt, r.memory, r.outcome, cmp.Or(r.reason, "-"))
	}
	return table.Flush()
}
