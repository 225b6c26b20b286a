package propeller

import (
	"context"
	"errors"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/io"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/ioutils"

	"github.com/flyte-oom/flyte-oom/propeller/internal/safely"
)

// afterSuccess handles a resource that ended well. The task may still have raised an exception: then
// it left an error file, which Flyte reads after Handle has returned.
func (r *round) afterSuccess(ctx context.Context, stock core.Transition) (core.Transition, error) {
	phase, writer := stock.Info(), r.task.OutputWriter()
	buffered, ok := writer.(interface{ GetReader() io.OutputReader })
	if !ok || buffered.GetReader() == nil {
		r.metrics.fault(faultUnsupported)
		r.note("this version of Flyte hides the task's error file, so exceptions do not count as OOM")
		r.publish(phase, outcome{})
		return stock, nil
	}
	reader := &judgingReader{OutputReader: buffered.GetReader(), round: r, phase: phase}

	// Some tasks need the answer now: an element must be able to wait for its store, and the others
	// have a success to note. The reader remembers it for Flyte.
	stamp := r.stamp()
	if successMatters := stamp.oomCount > 0 || stamp.declared > 0; successMatters || isElement(r.node) {
		failed, err := reader.IsError(ctx)
		if failed {
			if _, err := reader.ReadError(ctx); errors.As(err, &storeError{}) {
				return r.hold(phase), nil
			}
		} else if err == nil && successMatters {
			r.noteSuccess(ctx, reader)
		}
	}
	if reader.judged == nil {
		r.publish(phase, outcome{})
	}
	return stock, writer.Put(ctx, reader)
}

func (r *round) noteSuccess(ctx context.Context, reader io.OutputReader) {
	if r.stamp().declared > 0 {
		complete, err := r.wroteOutputs(ctx, reader)
		if err != nil {
			return
		}
		if r.learnFromExit(ctx, complete); !complete {
			return
		}
	}
	r.countRescue()
}

func (r *round) wroteOutputs(ctx context.Context, reader io.OutputReader) (bool, error) {
	if len(r.template.GetInterface().GetOutputs().GetVariables()) == 0 {
		return true, nil
	}
	if found, err := reader.Exists(ctx); err != nil || found {
		return found, err
	}
	// A dynamic task leaves a workflow in their place.
	futures, err := r.task.DataStore().ConstructReference(ctx, r.task.OutputWriter().GetOutputPrefixPath(), ioutils.FuturesSuffix)
	if err != nil {
		return false, err
	}
	metadata, err := r.task.DataStore().Head(ctx, futures)
	return err == nil && metadata.Exists(), err
}

// judgingReader changes the verdict in the task's error file at no extra read.
type judgingReader struct {
	io.OutputReader
	round *round
	// phase shares its TaskInfo with the event that Flyte builds afterwards.
	phase core.PhaseInfo

	isError, exists answer
	judged          *io.ExecutionError
}

// answer remembers the result of a call to the store.
type answer struct{ known, value bool }

func (a *answer) get(ctx context.Context, ask func(context.Context) (bool, error)) (bool, error) {
	if !a.known {
		value, err := ask(ctx)
		if err != nil {
			return false, err
		}
		*a = answer{true, value}
	}
	return a.value, nil
}

func (j *judgingReader) IsError(ctx context.Context) (bool, error) {
	return j.isError.get(ctx, j.OutputReader.IsError)
}

func (j *judgingReader) Exists(ctx context.Context) (bool, error) {
	return j.exists.get(ctx, j.OutputReader.Exists)
}

func (j *judgingReader) ReadError(ctx context.Context) (io.ExecutionError, error) {
	if j.judged != nil {
		return *j.judged, nil
	}
	result, err := j.OutputReader.ReadError(ctx)
	if err != nil || result.ExecutionError == nil {
		return result, err
	}
	r := j.round
	// Propeller does not guard this call as it guards Handle.
	returned := safely.Run(ctx, "reading an error file", func() {
		var decided judgement
		diagnosis := r.diagnose(ctx, r.pods(ctx), result.ExecutionError)
		if decided, err = r.judge(ctx, diagnosis, verdict{err: result.ExecutionError, retry: result.IsRecoverable}); err == nil {
			r.publish(j.phase, decided.outcome)
			result = io.ExecutionError{ExecutionError: decided.err, IsRecoverable: decided.retry}
		}
	})
	if !returned {
		r.metrics.fault(faultPanic)
	}
	if err == nil {
		j.judged = &result
	}
	return result, err
}
