// Package history remembers what earlier runs of each task needed. The metadata store holds it, and
// a bounded cache with background workers keeps that store off the reconcile path.
package history

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/flyteorg/flyte/flytestdlib/logger"
	"github.com/hashicorp/golang-lru/v2/simplelru"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"

	"github.com/flyte-oom/flyte-oom/internal/safely"
)

const (
	cachedTasks = 4096
	workers     = 4
	// RefreshAfter is how soon a shard sees what the others have learnt, and what an operator has had it forget.
	RefreshAfter = 10 * time.Second
	// readWait is the longest that a launch waits for a history that is not in the cache, or is stale.
	readWait = 500 * time.Millisecond
	// restAfterFailure is how long launches stop waiting once the store was slow or down.
	restAfterFailure = 30 * time.Second
	// writeEvery batches the elements of a map. Google Cloud Storage allows one write a second to an object.
	writeEvery = time.Second
	// writeRetries last for about five hours. After that, the entries wait for the task's next run.
	writeRetries = 64
)

// History is safe for concurrent use. None of its methods fails: at worst, it knows less.
type History struct {
	// WriteFailed is called for each write that fails, unless it is nil. Set it before the first Add.
	WriteFailed func()

	files Files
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
	key   Key
	known file
	// reading is nil unless a read is under way. It is closed once the store has answered or failed.
	reading           chan struct{}
	readAt, writtenAt time.Time
}

// New starts workers that run until ctx ends.
func New(ctx context.Context, files Files, ttl time.Duration, clock clock.WithTicker) *History {
	tasks, _ := simplelru.NewLRU[Key, *task](cachedTasks, nil) // It fails only for a size below one.
	h := &History{
		files: files, ttl: ttl, clock: clock, tasks: tasks, unsaved: map[*task]struct{}{},
		reads: workqueue.NewTyped[*task](),
		writes: workqueue.NewTypedRateLimitingQueueWithConfig(
			workqueue.NewTypedItemExponentialFailureRateLimiter[*task](writeEvery, 5*time.Minute),
			workqueue.TypedRateLimitingQueueConfig[*task]{Clock: clock}),
	}
	safely.Serve(ctx, "reading history", h.reads, workers, func(t *task) { h.refresh(ctx, t) })
	safely.Serve(ctx, "writing history", h.writes, workers, func(t *task) { h.flush(ctx, t) })
	return h
}

// Peek is Get with no wait for the store.
func (h *History) Peek(key Key) []Entry {
	done, cancel := context.WithCancel(context.Background())
	cancel()
	return h.Get(done, key)
}

// Get returns a task's entries, oldest first.
func (h *History) Get(ctx context.Context, key Key) []Entry {
	h.mu.Lock()
	t := h.lookUp(key)
	if t.reading == nil && h.clock.Since(t.readAt) > RefreshAfter && h.reads.Len() < cachedTasks {
		t.reading = make(chan struct{})
		h.reads.Add(t)
	}
	reading := t.reading
	wait := reading != nil && ctx.Err() == nil && h.clock.Now().After(h.restUntil)
	h.mu.Unlock()

	timedOut := false
	if wait {
		select {
		case <-reading:
		case <-ctx.Done():
		case <-h.clock.After(readWait):
			timedOut = true
		}
	}

	h.mu.Lock()
	if timedOut {
		h.restUntil = h.clock.Now().Add(restAfterFailure)
	}
	known := t.known
	h.mu.Unlock()
	return known.merged(h.clock.Now(), h.ttl).Entries
}

// Add notes an entry at once for Get, and stores it in the background. An entry with no time is of now.
func (h *History) Add(key Key, entry Entry) {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := h.clock.Now()
	entry.AtMs = cmp.Or(entry.AtMs, now.UnixMilli())
	t := h.lookUp(key)
	t.known = t.known.merged(now, h.ttl, file{Entries: []Entry{entry}})
	if _, waiting := h.unsaved[t]; !waiting && len(h.unsaved) < cachedTasks {
		h.unsaved[t] = struct{}{}
		h.writes.AddAfter(t, t.writtenAt.Add(writeEvery).Sub(now))
	}
}

func (h *History) lookUp(key Key) *task {
	t, found := h.tasks.Get(key)
	if !found {
		t = &task{key: key}
		h.tasks.Add(key, t)
	}
	return t
}

// read returns what is stored. A damaged file counts as empty, so that the next write heals it.
func (h *History) read(ctx context.Context, key Key) (file, error) {
	stored, err := h.files.read(ctx, h.files.path(key))
	if errors.Is(err, errUnreadable) {
		logger.Warnf(ctx, "flyte-oom: starting %s anew: %v", h.files.path(key), err)
		return file{}, nil
	}
	return stored, err
}

func (h *History) refresh(ctx context.Context, t *task) {
	stored, err := h.read(ctx, t.key)

	h.mu.Lock()
	defer h.mu.Unlock()
	close(t.reading)
	t.reading, t.readAt = nil, h.clock.Now()
	t.known = stored.merged(h.clock.Now(), h.ttl, t.known)
	if err != nil {
		logger.Warnf(ctx, "flyte-oom: cannot read %s: %v", h.files.path(t.key), err)
		t.readAt = t.readAt.Add(restAfterFailure - RefreshAfter)
	}
}

// flush merges with the stored file first. Two shards can still race, and the loser's entries then
// wait for its next write.
func (h *History) flush(ctx context.Context, t *task) {
	stored, err := h.read(ctx, t.key)

	h.mu.Lock()
	t.known, t.writtenAt = stored.merged(h.clock.Now(), h.ttl, t.known), h.clock.Now()
	delete(h.unsaved, t)
	known := t.known
	h.mu.Unlock()

	if err == nil {
		err = h.files.write(ctx, h.files.path(t.key), t.key, known)
	}
	if err != nil {
		logger.Warnf(ctx, "flyte-oom: cannot update %s: %v", h.files.path(t.key), err)
		if h.WriteFailed != nil {
			h.WriteFailed()
		}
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
