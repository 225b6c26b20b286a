// Package learning connects rounds to the history of their tasks.
package learning

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"sync"
	"time"

	controllerconfig "github.com/flyteorg/flyte/flytepropeller/pkg/controller/config"
	"github.com/flyteorg/flyte/flytestdlib/promutils"
	"github.com/flyteorg/flyte/flytestdlib/storage"
	"k8s.io/utils/clock"

	"github.com/flyte-oom/flyte-oom/internal/engine/learn"
	"github.com/flyte-oom/flyte-oom/internal/history"
)

// Memory opens the history on first use, since only a task's context has the metadata store.
type Memory struct {
	open   func(shared *storage.DataStore) *history.History
	once   sync.Once
	opened *history.History
}

// New returns a Memory whose background work ends with ctx. storeConfig is that of the metadata store.
func New(ctx context.Context, storeConfig storage.Config, scope promutils.Scope, ttl time.Duration,
	clock clock.WithTicker, writeFailed func()) (*Memory, error) {
	// Flyte's cache never expires, so through it a shard would overwrite what the others have learnt.
	var uncached *storage.DataStore
	if storeConfig.Cache.MaxSizeMegabytes > 0 {
		storeConfig.Cache = storage.CachingConfig{}
		var err error
		if uncached, err = storage.NewDataStoreWithContext(ctx, &storeConfig, scope.NewSubScope("history")); err != nil {
			return nil, fmt.Errorf("opening the metadata store without its cache: %w", err)
		}
	}
	return &Memory{open: func(store *storage.DataStore) *history.History {
		if uncached != nil {
			store = uncached
		}
		opened := history.New(ctx, history.FilesIn(ctx, store, controllerconfig.GetConfig().MetadataPrefix), ttl, clock)
		opened.WriteFailed = writeFailed
		return opened
	}}, nil
}

// Task is the part of a Memory that is about one task.
type Task struct {
	history *history.History
	key     history.Key
}

// Of takes the store that the task's context has.
func (m *Memory) Of(store *storage.DataStore, key history.Key) Task {
	m.once.Do(func() { m.opened = m.open(store) })
	return Task{m.opened, key}
}

// Recall returns what earlier runs have shown.
func (t Task) Recall(ctx context.Context, input learn.Input) learn.History {
	return history.Known(t.history.Get(ctx, t.key), input)
}

// Cached is Recall with no wait for the store.
func (t Task) Cached(input learn.Input) learn.History {
	return history.Known(t.history.Peek(t.key), input)
}

// Run is the attempt that a lesson comes from.
type Run struct {
	ID      string
	IsRetry bool
	At      time.Time
	Input   learn.Input
}

// Remember keeps one lesson for each run. A second one can add a peak to it.
func (t Task) Remember(run Run, lesson learn.Observation) {
	id := sha256.Sum256([]byte(run.ID))
	entry := history.EntryOf(lesson)
	entry.ID, entry.AtMs, entry.Retry = hex.EncodeToString(id[:6]), run.At.UnixMilli(), run.IsRetry
	entry.Input, entry.InputOf = run.Input.Amount, run.Input.Of
	t.history.Add(t.key, entry)
}
