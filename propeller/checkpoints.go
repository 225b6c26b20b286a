package propeller

import (
	"context"
	"time"

	"github.com/flyteorg/flyte/flytestdlib/storage"

	"github.com/flyte-oom/flyte-oom/internal/blob"
	"github.com/flyte-oom/flyte-oom/propeller/internal/node"
)

// checkpointWait is the longest that a launch waits to hear of all its checkpoints.
const checkpointWait = 2 * time.Second

// checkpoints looks into the folders that a task's attempts write their checkpoints to.
type checkpoints struct {
	*round
	deadline time.Time
}

func (c checkpoints) Checkpoints(ctx context.Context) (folders []string) {
	for attempt := range c.node.Attempt {
		// Flyte has made this attempt's folder in the same way.
		folder, _ := node.CheckpointOf(ctx, c.node, c.plugin.GetProperties(), attempt)
		folders = append(folders, folder.String())
	}
	return folders
}

func (c checkpoints) Holds(ctx context.Context, folder string) (bool, error) {
	ctx, cancel := context.WithDeadline(ctx, c.deadline)
	defer cancel()
	return blob.Holds(ctx, c.node.Task.DataStore(), storage.DataReference(folder))
}
