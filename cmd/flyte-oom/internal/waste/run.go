package waste

import (
	"cmp"
	"slices"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine/grow"
	"github.com/flyte-oom/flyte-oom/internal/executions"
)

// Run is a task run that has ended.
type Run struct {
	*executions.Run
	Workflow string
	// replayed is what learning would have cost, if the run is measured.
	replayed replayed
}

func hasEnded(run *executions.Run) bool {
	ends := []core.TaskExecution_Phase{core.TaskExecution_SUCCEEDED, core.TaskExecution_FAILED, core.TaskExecution_ABORTED}
	return len(run.Attempts) > 0 && slices.Contains(ends, run.Last().Phase)
}

func plain(runs []*Run) (all []*executions.Run) {
	for _, run := range runs {
		all = append(all, run.Run)
	}
	return all
}

// decision leaves out what was decided about the disk, since the figures are about memory.
func decision(attempt executions.Attempt) (action grow.Action, stoppedBy string) {
	if attempt.Report.Resource == string(sizing.Disk) {
		return "", ""
	}
	return grow.Action(attempt.Report.Action), attempt.Report.StoppedBy
}

// whyNoPeak is for a peak of zero.
func (r *Run) whyNoPeak() string {
	switch {
	case !r.Last().Succeeded():
		return "no run succeeded"
	case r.Mode() != "":
		return cmp.Or(r.Last().NoPeak, "its runs are too short to sample, or propeller cannot read the metrics API")
	default:
		return cmp.Or(r.Last().NoPeak, "the plugin did not report on it; give it a policy, or give --prometheus")
	}
}

// measured reports whether the run can be compared with its peak.
func (r *Run) measured() bool {
	return r.Peak() > 0 && r.Declared.Limit > 0 && gibHours(r.Last().Held, r.Last().Seconds) != nil
}

// neededLearntLimit reports whether the run started above its declared limit, and was seen to use more than that.
func (r *Run) neededLearntLimit() bool {
	last := r.Last()
	if !last.Succeeded() || last.Report.Origin != "learnt" || last.Size.Limit <= r.Declared.Limit {
		return false
	}
	return r.Peak() > r.Declared.Limit || slices.ContainsFunc(last.Report.Containers, func(c idl.ContainerReport) bool {
		return c.DeclaredLimit != "" && sizing.PeakIn(c.Peak, c.Sampled, c.SampledBy).Bytes > idl.MemoryBytes(c.DeclaredLimit)
	})
}
