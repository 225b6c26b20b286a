package propeller

import (
	"context"

	"github.com/flyteorg/flyte/flytestdlib/logger"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/propeller/internal/records"
)

// elementAttempt keys the records that this process has saved, so that a retry need not read one back.
type elementAttempt struct {
	workflow types.UID
	// dir is the element's. Node IDs are not unique under event version 0.
	dir     string
	attempt uint32
}

func (r *round) elementAttempt(attempt uint32) elementAttempt {
	return elementAttempt{r.task.TaskExecutionMetadata().GetOwnerReference().UID, records.ElementDir(r.node.NodeStatus().GetOutputDir()), attempt}
}

func (r *round) store() records.Store {
	if isElement(r.node) {
		return records.InMetadataStore(r.task.DataStore(), r.node.NodeStatus().GetOutputDir())
	}
	return records.InNodeStatus(r.node.NodeStatus())
}

// loadRecord reads the newest record from an attempt before the given one.
func (r *round) loadRecord(ctx context.Context, before uint32) error {
	if before > 0 && isElement(r.node) {
		if saved, found := r.saved.Peek(r.elementAttempt(before - 1)); found {
			r.record = saved
			return nil
		}
	}
	loaded, err := r.store().Load(ctx, before)
	if err != nil {
		return r.storeFailed(ctx, err)
	}
	if r.record = loaded.Record; loaded.Unreadable != nil {
		logger.Warnf(ctx, "flyte-oom: %v", loaded.Unreadable)
		r.metrics.fault(faultUnreadableRecord)
		r.note(loaded.Unreadable.Error() + "; going on without it")
	}
	return nil
}

func (r *round) saveRecord(ctx context.Context, record *idl.Record) error {
	if err := r.store().Save(ctx, record); err != nil {
		return r.storeFailed(ctx, err)
	}
	if r.record = record; isElement(r.node) {
		r.saved.Add(r.elementAttempt(record.GetLastAttempt()), record)
	}
	return nil
}

// storeError means that the round must be tried again. It never reaches Flyte, where an error for one
// element fails the whole map's round and soon the workflow.
type storeError struct{ error }

func (r *round) storeFailed(ctx context.Context, err error) error {
	logger.Warnf(ctx, "flyte-oom: waiting for the metadata store: %v", err)
	r.metrics.fault(faultStore)
	r.wakeAfter(storeRetryDelay)
	return storeError{err}
}
