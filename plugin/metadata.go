package plugin

import (
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
)

// TaskExecutionMetadata is Flyte's metadata with the OOM configuration added.
type TaskExecutionMetadata interface {
	core.TaskExecutionMetadata
	GetOnOOMConf() OnOOMConf
}

// OnOOMConfFrom returns the configuration in the context that BuildResource receives.
// It reports false when no policy is enforced for the task.
func OnOOMConfFrom(taskCtx core.TaskExecutionContext) (OnOOMConf, bool) {
	extended, ok := taskCtx.TaskExecutionMetadata().(TaskExecutionMetadata)
	if !ok {
		return OnOOMConf{}, false
	}
	return extended.GetOnOOMConf(), true
}

// WithOnOOMConf returns a context whose metadata is a TaskExecutionMetadata.
// The propeller package calls it; a plugin's own tests can too.
func WithOnOOMConf(taskCtx core.TaskExecutionContext, conf OnOOMConf) core.TaskExecutionContext {
	return &taskContext{taskCtx, metadata{taskCtx.TaskExecutionMetadata(), conf}}
}

type taskContext struct {
	core.TaskExecutionContext
	metadata metadata
}

func (c *taskContext) TaskExecutionMetadata() core.TaskExecutionMetadata { return &c.metadata }

type metadata struct {
	core.TaskExecutionMetadata
	conf OnOOMConf
}

func (m *metadata) GetOnOOMConf() OnOOMConf { return m.conf }
