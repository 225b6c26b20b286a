package propeller

import (
	"context"
	"errors"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/io"
	"k8s.io/utils/ptr"

	"github.com/flyte-oom/flyte-oom/internal/engine"
	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
	"github.com/flyte-oom/flyte-oom/propeller/internal/report"
	"github.com/flyte-oom/flyte-oom/propeller/internal/stock"
)

var errUndecided = errors.New("the OOM record could not be stored")

// afterExit handles a pod or job that ended cleanly. The task may still have raised an exception: then
// it left an error file, which Flyte reads after Handle has returned. That is judged when it is read.
func afterExit(ctx context.Context, r *round, seen engine.Status) (engine.Status, error) {
	seen.State = engine.Exited
	reader := r.node.OutputReader()
	if reader == nil {
		r.plugin.metrics.Fault(report.UnsupportedFlyte)
		r.remarks = append(r.remarks, "this version of Flyte hides the task's error file, so exceptions do not count as OOM")
		return seen, nil
	}
	outputs := &stock.Outputs{OutputReader: reader, Judge: errorFileJudge(r, seen)}

	// Some tasks need to know now how they ended. An element must be able to wait for its store, a task that
	// learns or has had another size must note its success, and an evicted one may have left no outputs. After an error of the store, Flyte asks again.
	successMatters := seen.Launched.OOMs > 0 || seen.Launched.Chosen() || r.learns() ||
		diagnose.Disrupted(r.workload.PrimaryPod())
	if successMatters && succeeded(ctx, r, outputs, seen.Launched) {
		seen.State = engine.Succeeded
	} else if successMatters || r.node.IsElement {
		if content, found := errorIn(ctx, outputs); found {
			seen = withErrorFile(seen, content)
			r.raised = &seen
		}
	}
	return seen, r.node.Task.OutputWriter().Put(ctx, outputs)
}

func succeeded(ctx context.Context, r *round, outputs *stock.Outputs, launched workload.Launched) bool {
	if raised, err := outputs.IsError(ctx); raised || err != nil {
		return false
	}
	complete, err := outputs.Complete(ctx, r.node.Task, r.template)
	if !complete && err == nil && (engine.ExcusesAll(launched) || diagnose.Disrupted(r.workload.PrimaryPod())) {
		outputs.FailForMissingOutputs()
	}
	return complete
}

func errorIn(ctx context.Context, outputs *stock.Outputs) (content io.ExecutionError, found bool) {
	if raised, _ := outputs.IsError(ctx); !raised {
		return content, false
	}
	content, err := outputs.Raised(ctx)
	return content, err == nil && content.ExecutionError != nil
}

func withErrorFile(seen engine.Status, content io.ExecutionError) engine.Status {
	seen.State = engine.Failed
	seen.ErrorFile = content.ExecutionError
	seen.Stock = engine.Verdict{Err: content.ExecutionError, Retry: content.IsRecoverable}
	return seen
}

// errorFileJudge gives Flyte the round's verdict in place of the error file. If the round has not seen that
// file, it is played again. Its report goes into the event of the exit, which Flyte builds afterwards.
func errorFileJudge(r *round, seen engine.Status) func(context.Context, io.ExecutionError) (io.ExecutionError, error) {
	return func(ctx context.Context, content io.ExecutionError) (_ io.ExecutionError, err error) {
		if r.raised == nil || r.undecided {
			r.raised = ptr.To(withErrorFile(seen, content))
			// Propeller does not guard this call as it guards Handle.
			r.plugin.guard(ctx, "reading an error file", func() { _, err = r.play(ctx) })
		}
		if r.undecided {
			return content, errUndecided
		}
		if r.verdict != nil {
			content = io.ExecutionError{ExecutionError: r.verdict.Err, IsRecoverable: r.verdict.Retry}
		}
		return content, err
	}
}
