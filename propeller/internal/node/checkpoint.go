package node

import (
	"context"
	"strconv"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/encoding"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/io"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/ioutils"
	taskhandler "github.com/flyteorg/flyte/flytepropeller/pkg/controller/nodes/task"
	"github.com/flyteorg/flyte/flytestdlib/storage"
	"k8s.io/utils/ptr"
)

// CheckpointOf returns an attempt's folder. Propeller's own function for that needs more than a task's context has.
func CheckpointOf(ctx context.Context, n Node, properties core.PluginProperties,
	attempt uint32) (storage.DataReference, error) {
	metadata := n.Task.TaskExecutionMetadata()
	parts := []string{metadata.GetOwnerID().Name, metadata.GetTaskExecutionID().GetUniqueNodeID(),
		strconv.Itoa(int(attempt))}
	id, err := encoding.FixedLengthUniqueIDForParts(ptr.Deref(properties.GeneratedNameMaxLength, taskhandler.IDMaxLength),
		parts)
	if err != nil {
		return "", err
	}
	raw, err := ioutils.NewShardedRawOutputPath(ctx, n.context.OutputShardSelector(), n.context.RawOutputPrefix(), id,
		n.Task.DataStore())
	if err != nil {
		return "", err
	}
	return ioutils.ConstructCheckpointPath(n.Task.DataStore(), raw.GetRawOutputPrefix()), nil
}

// Resuming returns a context in which the task reads another checkpoint than Flyte has chosen.
func Resuming(task core.TaskExecutionContext, folder string) core.TaskExecutionContext {
	return resuming{task, storage.DataReference(folder)}
}

type resuming struct {
	core.TaskExecutionContext
	folder storage.DataReference
}

func (r resuming) OutputWriter() io.OutputWriter {
	return resumingWriter{r.TaskExecutionContext.OutputWriter(), r.folder}
}

type resumingWriter struct {
	io.OutputWriter
	folder storage.DataReference
}

func (w resumingWriter) GetPreviousCheckpointsPrefix() storage.DataReference { return w.folder }
