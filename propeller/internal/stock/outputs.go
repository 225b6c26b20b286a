package stock

import (
	"context"

	idlcore "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/io"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/ioutils"

	"github.com/flyte-oom/flyte-oom/internal/blob"
)

// ErrorFile reads the error file of a task that has failed, which Flyte does not. It is nil if there is none.
func (p Plugin) ErrorFile(ctx context.Context, task core.TaskExecutionContext) (*idlcore.ExecutionError, error) {
	reader, err := ioutils.NewRemoteFileOutputReaderWithErrorAggregationStrategy(
		ctx, task.DataStore(), task.OutputWriter(), 0, p.Wrapped.GetProperties().ErrorAggregationStrategy)
	if err != nil {
		return nil, err
	}
	return blob.Call(ctx, func(ctx context.Context) (*idlcore.ExecutionError, error) {
		if found, err := reader.IsError(ctx); err != nil || !found {
			return nil, err
		}
		content, err := reader.ReadError(ctx)
		return content.ExecutionError, err
	})
}

// Outputs stands in for the reader that Flyte asks after a pod has ended cleanly. A task that raised an
// exception ends so too, and leaves an error file. Outputs remembers each answer, so that a round can ask
// before Flyte does at no extra read.
type Outputs struct {
	io.OutputReader
	// Judge may replace the content of the error file. It is called once, unless it fails.
	Judge func(context.Context, io.ExecutionError) (io.ExecutionError, error)

	isError, exists answer[bool]
	raised, judged  answer[io.ExecutionError]
}

type answer[T any] struct {
	known bool
	value T
}

func (a *answer[T]) get(ctx context.Context, ask func(context.Context) (T, error)) (T, error) {
	if a.known {
		return a.value, nil
	}
	value, err := ask(ctx)
	*a = answer[T]{err == nil, value}
	return value, err
}

// IsError implements io.OutputReader.
func (o *Outputs) IsError(ctx context.Context) (bool, error) {
	return o.isError.get(ctx, o.OutputReader.IsError)
}

// Exists implements io.OutputReader.
func (o *Outputs) Exists(ctx context.Context) (bool, error) {
	return o.exists.get(ctx, o.OutputReader.Exists)
}

// Raised returns the content of the error file as the task wrote it.
func (o *Outputs) Raised(ctx context.Context) (io.ExecutionError, error) {
	return o.raised.get(ctx, o.OutputReader.ReadError)
}

// ReadError implements io.OutputReader.
func (o *Outputs) ReadError(ctx context.Context) (io.ExecutionError, error) {
	return o.judged.get(ctx, func(ctx context.Context) (io.ExecutionError, error) {
		content, err := o.Raised(ctx)
		if err != nil || content.ExecutionError == nil {
			return content, err
		}
		return o.Judge(ctx, content)
	})
}

// FailForMissingOutputs makes an error of that. Flyte would fail the attempt too, but without asking.
func (o *Outputs) FailForMissingOutputs() {
	missing := &idlcore.ExecutionError{Code: "OutputsNotFound", Message: "The task ended without writing its outputs"}
	o.isError = answer[bool]{true, true}
	o.raised = answer[io.ExecutionError]{true, io.ExecutionError{ExecutionError: missing, IsRecoverable: true}}
}

// Complete reports whether the task has written all that Flyte expects of a success.
func (o *Outputs) Complete(ctx context.Context, task core.TaskExecutionContext,
	template *idlcore.TaskTemplate) (bool, error) {
	if len(template.GetInterface().GetOutputs().GetVariables()) == 0 {
		return true, nil
	}
	if found, err := o.Exists(ctx); err != nil || found {
		return found, err
	}
	// A dynamic task leaves a workflow in their place.
	futures, err := task.DataStore().ConstructReference(ctx, task.OutputWriter().GetOutputPrefixPath(),
		ioutils.FuturesSuffix)
	if err != nil {
		return false, err
	}
	return blob.Call(ctx, func(ctx context.Context) (bool, error) {
		metadata, err := task.DataStore().Head(ctx, futures)
		return err == nil && metadata.Exists(), err
	})
}
