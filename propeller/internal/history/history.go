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
)

// History is safe for concurrent use. None of its methods fails: at worst, it knows less.
type History struct {
	store storage.RawStore
	root  string
	ttl   time.Duration
	// Reads have workers of their own, so that a launch never queues behind writes.
	reads, writes chan *task

	mu        sync.Mutex
	tasks     *simplelru.LRU[Key, *task]
	restUntil time.Time
}

// task is guarded by History.mu. Its entries are replaced, never changed.
type task struct {
	key     Key
	entries []Entry
	// firstRead is closed once the store has answered or failed.
	firstRead        chan struct{}
	readAt           time.Time
	reading, writing bool
	unsaved          bool
}

// New starts workers that run until ctx ends. Files go under root.
func New(ctx context.Context, store storage.RawStore, root storage.DataReference, ttl time.Duration) *History {
	tasks, _ := simplelru.NewLRU[Key, *task](cachedTasks, nil) // It fails only for a size below one.
	h := &History{
		store: store, root: root.String(), ttl: ttl, tasks: tasks,
		reads: make(chan *task, cachedTasks), writes: make(chan *task, cachedTasks),
	}
	for range workers {
		go work(ctx, h.reads, h.refresh)
		go work(ctx, h.writes, h.flush)
	}
	return h
}

// Get returns a task's entries, oldest first.
func (h *History) Get(ctx context.Context, key Key) []Entry {
	h.mu.Lock()
	t := h.lookUp(key)
	if !t.reading && time.Since(t.readAt) > refreshAfter {
		t.reading = offer(h.reads, t)
	}
	wait := t.reading && t.readAt.IsZero() && time.Now().After(h.restUntil)
	h.mu.Unlock()

	timedOut := false
	if wait {
		select {
		case <-t.firstRead:
		case <-ctx.Done():
		case <-time.After(firstReadWait):
			timedOut = true
		}
	}

	h.mu.Lock()
	if timedOut {
		h.restUntil = time.Now().Add(restAfterFailure)
	}
	entries := t.entries
	h.mu.Unlock()
	return merge(time.Now(), h.ttl, entries)
}

// Add notes an entry at once for Get, and stores it in the background.
func (h *History) Add(key Key, entry Entry) {
	h.mu.Lock()
	defer h.mu.Unlock()
	entry.AtMs = time.Now().UnixMilli()
	t := h.lookUp(key)
	t.entries = merge(time.Now(), h.ttl, t.entries, []Entry{entry})
	t.unsaved = true
	if !t.writing {
		t.writing = offer(h.writes, t)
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

func offer(queue chan<- *task, t *task) bool {
	select {
	case queue <- t:
		return true
	default:
		return false
	}
}

func work(ctx context.Context, queue <-chan *task, do func(context.Context, *task)) {
	for {
		select {
		case <-ctx.Done():
			return
		case t := <-queue:
			safely.Run(ctx, "syncing history", func() { do(ctx, t) })
		}
	}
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
	t.reading, t.readAt = false, time.Now()
	t.entries = merge(time.Now(), h.ttl, stored, t.entries)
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
	t.entries = merge(time.Now(), h.ttl, stored, t.entries)
	t.unsaved = false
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
	time.AfterFunc(writeEvery, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		t.writing = t.unsaved && offer(h.writes, t)
	})
}
