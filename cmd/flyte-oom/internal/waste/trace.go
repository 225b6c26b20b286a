package waste

import (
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

// Trace returns the runs with a peak, as replay takes them. Tasks of one name in two projects or domains learn
// apart, so where there are several, a name starts with them.
func Trace(runs []*Run) (trace []replay.Run) {
	several := slices.ContainsFunc(runs, func(run *Run) bool { return run.scope() != runs[0].scope() })
	for _, run := range measured(runs) {
		last := run.last()
		submitted := run.Attempts[0].From.UnixMilli()
		row := replay.Run{
			Task: run.Name, SubmitMs: submitted, CompleteMs: max(last.To.UnixMilli(), submitted), CPUs: run.CPUs,
			Peak: run.peak(), RuntimeMs: max(int64(last.Seconds*1000), 1), Requested: run.Declared.Limit, Reserved: run.Declared.Request,
		}
		if several {
			row.Task = run.scope() + "/" + run.Name
		}
		if !last.Reported {
			row.Sampled = 1
		}
		trace = append(trace, row)
	}
	return trace
}
