package propeller

import (
	"context"
	"errors"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/io"

	"github.com/flyte-oom/flyte-oom/internal/decision/verdict"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
	"github.com/flyte-oom/flyte-oom/propeller/internal/report"
	"github.com/flyte-oom/flyte-oom/propeller/internal/stock"
)

var errUndecided = errors.New("the OOM record could not be stored")

// afterExit handles a pod or job that ended cleanly. The task may still have raised an exception: then
// it left an error file, which Flyte reads after Handle has returned. That is judged when it is read.
func afterExit(ctx context.Context, r *round, s step) (step, error) {
	reader := r.node.OutputReader()
	if reader == nil {
		r.plugin.metrics.Fault(report.UnsupportedFlyte)
		return s.noted("this version of Flyte hides the task's error file, so exceptions do not count as OOM"), nil
	}
	outputs := &stock.Outputs{OutputReader: reader, Judge: errorFileJudge(r, s)}

	// Some tasks need to know now whether there is an error file. An element must be able to wait for its
	// store, and a task that learns or was rescued must note its success. After an error, Flyte asks again.
	spec := s.workload.Spec()
	successMatters := spec.Stamp().OOMs > 0 || (s.attempt.Learns() && r.plugin.kind.IsPod())
	if successMatters {
		if raised, err := outputs.IsError(ctx); !raised && err == nil {
			if complete, err := outputs.Complete(ctx, r.node.Task, r.template); complete {
				s.launched = r.launched(spec)
				success := verdict.Success{Attempt: s.attempt, Launched: s.launched, Peak: diagnose.Peak(spec.Pod(), spec.Primary().Name)}
				if s.outcome = verdict.Succeeded(success); success.Peak == 0 {
					s.unmeasured = &success
				}
			} else if err == nil && s.launched.FreeTry() {
				outputs.FailForMissingOutputs()
			}
		}
	}
	if successMatters || r.node.IsElement {
		if raised, _ := outputs.IsError(ctx); raised {
			_, err := outputs.ReadError(ctx)
			s.undecided = errors.Is(err, errUndecided)
			s.judged = err == nil || s.undecided
		}
	}
	return s, r.node.Task.OutputWriter().Put(ctx, outputs)
}

// errorFileJudge commits a step of its own. Its report goes into the event of the exit, which Flyte
// builds afterwards.
func errorFileJudge(r *round, s step) func(context.Context, io.ExecutionError) (io.ExecutionError, error) {
	return func(ctx context.Context, content io.ExecutionError) (_ io.ExecutionError, err error) {
		// Propeller does not guard this call as it guards Handle.
		r.plugin.guard(ctx, "reading an error file", func() {
			clues := s.clues()
			clues.ErrorFile = content.ExecutionError
			diagnosis, note := s.workload.Diagnose(ctx, clues)
			done := commit(ctx, r, judge(ctx, r, s.noted(note), diagnosis, verdict.Verdict{Err: content.ExecutionError, Retry: content.IsRecoverable}))
			if done.undecided {
				err = errUndecided
			} else if done.verdict != nil {
				content = io.ExecutionError{ExecutionError: done.verdict.Err, IsRecoverable: done.verdict.Retry}
			}
		})
		return content, err
	}
}
