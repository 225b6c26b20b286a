package waste

import (
	"cmp"
	"slices"

	"github.com/flyte-oom/flyte-oom/cmd/flyte-oom/internal/replay"
)

// replayed is what a run would have cost under each way of learning.
type replayed struct{ request, fit replay.Cost }

// replayAll takes the runs of one task.
func replayAll(runs []*Run) {
	runs = measured(runs)
	trace := Trace(runs)
	request := replay.Costs(trace, replay.Options{Recorded: true, Request: true})
	fit := replay.Costs(trace, replay.Options{Recorded: true})
	for i, run := range runs {
		run.replayed = replayed{request[i], fit[i]}
	}
}

func measured(runs []*Run) []*Run {
	return slices.DeleteFunc(slices.Clone(runs), func(run *Run) bool { return !run.measured() })
}

// Trace returns the runs with a peak, as replay takes them. Replay has one history for each name, and the plugin
// one for each project, domain and declared limit of a task. So where there are several, a name has them too.
func Trace(runs []*Run) (trace []replay.Run) {
	runs = measured(runs)
	several := slices.ContainsFunc(runs, func(run *Run) bool { return run.Scope != runs[0].Scope })
	firstLimits := map[Key]int64{}
	for _, run := range runs {
		last := run.Last()
		submitted := run.Attempts[0].From.UnixMilli()
		row := replay.Run{
			Task: run.Name(), SubmitMs: submitted, CompleteMs: max(last.To.UnixMilli(), submitted),
			CPUs: float64(run.CPU) / 1000, CPUUsed: float64(last.MeanCPU) / 1000, Peak: run.Peak(),
			RuntimeMs: max(int64(last.Seconds*1000), 1), Requested: run.Declared.Limit, Reserved: run.Declared.Request,
		}
		if several {
			row.Task = ByProject.keyOf(run).scope() + "/" + run.Name()
		}
		task := ByTask.keyOf(run)
		firstLimits[task] = cmp.Or(firstLimits[task], run.Declared.Limit)
		if run.Declared.Limit != firstLimits[task] {
			row.Task += "@" + run.Declared.String()
		}
		row.Sampled = int64(max(slices.Index(replay.Sources, last.Peak.Source), 0))
		trace = append(trace, row)
	}
	return trace
}
