package propeller

import (
	"context"

	"github.com/flyteorg/flyte/flytestdlib/logger"

	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine"
	"github.com/flyte-oom/flyte-oom/internal/engine/record"
	"github.com/flyte-oom/flyte-oom/propeller/internal/node"
	"github.com/flyte-oom/flyte-oom/propeller/internal/report"
)

// bookkeeper tells the engine where the attempt stands, and keeps its record.
type bookkeeper struct{ *round }

func (b bookkeeper) Round() engine.Round {
	var inherited string
	if b.node.Attempt == 0 {
		inherited = b.node.Task.OutputWriter().GetPreviousCheckpointsPrefix().String()
	}
	return engine.Round{
		Name:                 node.PodName(b.node.Task).Name,
		Attempt:              b.node.Attempt,
		Created:              !b.node.Launching(),
		Policy:               b.policy,
		Ceilings:             b.ceilings(),
		UnschedulableTimeout: b.settings.UnschedulableTimeout,
		Limits:               b.node.Limits(b.now),
		Now:                  b.now,
		Inherited:            inherited,
	}
}

func (b bookkeeper) platformLimit(resource sizing.Resource) int64 {
	if resources := b.node.Task.TaskExecutionMetadata().
		GetPlatformResources(); resources != nil &&
		!b.plugin.ignoresPlatformLimit {
		return resource.SizeIn(*resources).Limit
	}
	return 0
}

func (b bookkeeper) ceilings() sizing.Ceilings {
	ceiling := sizing.LowestCeiling(b.limit, b.settings.MaxMemory, b.platformLimit(sizing.Memory))
	ceiling.Layer = b.limitLayer
	return sizing.Ceilings{Memory: ceiling, Disk: sizing.DiskCeiling(b.settings.MaxDisk, b.platformLimit(sizing.Disk))}
}

func (b bookkeeper) Load(ctx context.Context, before uint32) (record.Record, error) {
	loaded, err := b.plugin.records.For(b.node).Load(ctx, before)
	b.unreadable = loaded.Unreadable
	return record.From(loaded.Record), b.counted(ctx, err)
}

func (b bookkeeper) Save(ctx context.Context, left record.Record) error {
	return b.counted(ctx, b.plugin.records.For(b.node).Save(ctx, b.node.Attempt, left.Stored()))
}

// counted logs a failure of the store. The engine keeps it from Flyte, where an error for one element fails the
// whole map's round and soon the workflow.
func (b bookkeeper) counted(ctx context.Context, err error) error {
	if err != nil {
		logger.Warnf(ctx, "flyte-oom: waiting for the metadata store: %v", err)
		b.plugin.metrics.Fault(report.MetadataStore)
	}
	return err
}
