// Package history remembers what earlier runs of each task needed. The metadata store holds it, and
// a bounded cache with background workers keeps that store off the reconcile path.
package history

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/flyteorg/flyte/flytestdlib/logger"
	"github.com/flyteorg/flyte/flytestdlib/storage"
	"github.com/hashicorp/golang-lru/v2/simplelru"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"

	"github.com/flyte-oom/flyte-oom/propeller/internal/blob"
	"github.com/flyte-oom/flyte-oom/propeller/internal/safely"
)

const (
	cachedTasks = 4096
	workers     = 4
	// refreshAfter is how soon a shard sees what the others have learnt.
	refreshAfter = 5 * time.Minute
	// firstReadWait is the longest that a launch waits for a history that is not in the cache.
	firstReadWait = 500 * time.Millisecond
	// restAfterFailure is how long launches stop waiting once the store was slow or down.
	restAfterFailure = 30 * time.Second
	// writeEvery batches the elements of a map. Google Cloud Storage allows one write a second to an object.
	writeEvery = time.Second
	// writeRetries last for about five hours. After that, the entries wait for the task's next run.
	writeRetries = 64
)

// History is safe for concurrent use. None of its methods fails: at worst, it knows less.
type History struct {
	store storage.RawStore
	root  string
	ttl   time.Duration
	clock clock.WithTicker
	// Reads have workers of their own, so that a launch never queues behind writes.
	reads  workqueue.TypedInterface[*task]
	writes workqueue.TypedRateLimitingInterface[*task]

	mu    sync.Mutex
	tasks *simplelru.LRU[Key, *task]
	// unsaved holds the tasks that wait for a write, even once the cache has dropped them.
	unsaved   map[*task]struct{}
	restUntil time.Time
}

// task is guarded by History.mu. Its entries are replaced, never changed.
type task struct {
	key     Key
	entries []Entry
	// firstRead is closed once the store has answered or failed.
	firstRead         chan struct{}
	reading           bool
	readAt, writtenAt time.Time
}

// New starts workers that run until ctx ends. Files go under root. The store must not cache: other
// shards write the same files.
func New(ctx context.Context, store storage.RawStore, root storage.DataReference, ttl time.Duration, clock clock.WithTicker) *History {
	tasks, _ := simplelru.NewLRU[Key, *task](cachedTasks, nil) // It fails only for a size below one.
	h := &History{
		store: store, root: root.String(), ttl: ttl, clock: clock, tasks: tasks, unsaved: map[*task]struct{}{},
		reads: workqueue.NewTyped[*task](),
		writes: workqueue.NewTypedRateLimitingQueueWithConfig(
			workqueue.NewTypedItemExponentialFailureRateLimiter[*task](writeEvery, refreshAfter),
			workqueue.TypedRateLimitingQueueConfig[*task]{Clock: clock}),
	}
	safely.Serve(ctx, "reading history", h.reads, workers, func(t *task) { h.refresh(ctx, t) })
	safely.Serve(ctx, "writing history", h.writes, workers, func(t *task) { h.flush(ctx, t) })
	return h
}

// Get returns a task's entries, oldest first.
func (h *History) Get(ctx context.Context, key Key) []Entry {
	h.mu.Lock()
	t := h.lookUp(key)
	if !t.reading && h.clock.Since(t.readAt) > refreshAfter && h.reads.Len() < cachedTasks {
		t.reading = true
		h.reads.Add(t)
	}
	wait := t.reading && t.readAt.IsZero() && h.clock.Now().After(h.restUntil)
	h.mu.Unlock()

	timedOut := false
	if wait {
		select {
		case <-t.firstRead:
		case <-ctx.Done():
		case <-h.clock.After(firstReadWait):
			timedOut = true
		}
	}

	h.mu.Lock()
	if timedOut {
		h.restUntil = h.clock.Now().Add(restAfterFailure)
	}
	entries := t.entries
	h.mu.Unlock()
	return merge(h.clock.Now(), h.ttl, entries)
}

// Add notes an entry at once for Get, and stores it in the background.
func (h *History) Add(key Key, entry Entry) {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := h.clock.Now()
	entry.AtMs = now.UnixMilli()
	t := h.lookUp(key)
	t.entries = merge(now, h.ttl, t.entries, []Entry{entry})
	if _, waiting := h.unsaved[t]; !waiting && len(h.unsaved) < cachedTasks {
		h.unsaved[t] = struct{}{}
		h.writes.AddAfter(t, t.writtenAt.Add(writeEvery).Sub(now))
	}
}

func (h *History) lookUp(key Key) *task {
	t, found := h.tasks.Get(key)
	if !found {
		t = &task{key: key, firstRead: make(chan struct{})}
		h.tasks.Add(key, t)
	}
	return t
}

func (h *History) path(key Key) storage.DataReference {
	return storage.DataReference(h.root + "/" + key.path())
}

// read returns what is stored. A damaged file counts as empty, so that the next write heals it.
func (h *History) read(ctx context.Context, key Key) ([]Entry, error) {
	content, found, err := blob.Read(ctx, h.store, h.path(key), maxFileBytes)
	if err != nil || !found {
		return nil, err
	}
	entries, err := decode(content)
	if err != nil && !errors.Is(err, errNewerVersion) {
		logger.Warnf(ctx, "flyte-oom: starting %s anew: %v", h.path(key), err)
		return nil, nil
	}
	return entries, err
}

func (h *History) refresh(ctx context.Context, t *task) {
	stored, err := h.read(ctx, t.key)

	h.mu.Lock()
	defer h.mu.Unlock()
	if t.readAt.IsZero() {
		close(t.firstRead)
	}
	t.reading, t.readAt = false, h.clock.Now()
	t.entries = merge(h.clock.Now(), h.ttl, stored, t.entries)
	if err != nil {
		logger.Warnf(ctx, "flyte-oom: cannot read %s: %v", h.path(t.key), err)
		t.readAt = t.readAt.Add(restAfterFailure - refreshAfter)
	}
}

// flush merges with the stored file first. Two shards can still race, and the loser's entries then
// wait for its next write.
func (h *History) flush(ctx context.Context, t *task) {
	stored, err := h.read(ctx, t.key)

	h.mu.Lock()
	t.entries, t.writtenAt = merge(h.clock.Now(), h.ttl, stored, t.entries), h.clock.Now()
	delete(h.unsaved, t)
	entries := t.entries
	h.mu.Unlock()

	var content []byte
	if err == nil {
		content, err = encode(t.key, entries)
	}
	if err == nil {
		err = blob.Write(ctx, h.store, h.path(t.key), content)
	}
	if err != nil {
		logger.Warnf(ctx, "flyte-oom: cannot update %s: %v", h.path(t.key), err)
	}
	if err == nil || errors.Is(err, errNewerVersion) || h.writes.NumRequeues(t) >= writeRetries {
		h.writes.Forget(t)
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.unsaved[t] = struct{}{}
	h.writes.AddRateLimited(t)
}
