package inputs

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/io"
	"github.com/flyteorg/flyte/flytestdlib/storage"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/flyte-oom/flyte-oom/internal/blob"
	"github.com/flyte-oom/flyte-oom/internal/engine/learn"
)

const (
	// wait is the longest that a round waits. The measurement goes on, so that the run can still teach.
	wait = 2 * time.Second
	// restAfterTimeout keeps a slow store from costing each element of a map that wait.
	restAfterTimeout = 30 * time.Second
	mostAtOnce       = 32
	cachedRuns       = 16384
)

var errSlow = errors.New("the store is too slow")

// Meter measures each run once. It is safe for concurrent use.
type Meter struct {
	runs      *lru.Cache[string, *measurement]
	slots     chan struct{}
	restUntil atomic.Int64
}

type measurement struct {
	done  chan struct{}
	input learn.Input
	err   error
}

// NewMeter makes no call.
func NewMeter() *Meter {
	runs, _ := lru.New[string, *measurement](cachedRuns) // It fails only for a size below one.
	return &Meter{runs: runs, slots: make(chan struct{}, mostAtOnce)}
}

// Measure adds up the named inputs of a run.
func (m *Meter) Measure(ctx context.Context, run string, names []string, reader io.InputReader,
	store storage.RawStore) (learn.Input, error) {
	known, found := m.runs.Get(run)
	if !found {
		all, err := reader.Get(ctx)
		if err != nil {
			return learn.Input{}, err
		}
		known = &measurement{done: make(chan struct{})}
		if !m.start(ctx, known, names, all, store) {
			return learn.Input{}, errSlow
		}
		m.runs.Add(run, known)
	}
	select {
	case <-known.done:
		return known.input, known.err
	default:
	}
	if time.Now().UnixNano() > m.restUntil.Load() {
		select {
		case <-known.done:
			return known.input, known.err
		case <-ctx.Done():
		case <-time.After(wait):
			m.restUntil.Store(time.Now().Add(restAfterTimeout).UnixNano())
		}
	}
	return learn.Input{}, errSlow
}

// start reports false if too many measurements are under way.
func (m *Meter) start(ctx context.Context, into *measurement, names []string, all *core.LiteralMap,
	store storage.RawStore) bool {
	found, err := partsOf(all, names)
	if err != nil || !found.needsStore() {
		if into.err = err; err == nil {
			into.input, into.err = found.total(ctx, nil, names)
		}
		close(into.done)
		return true
	}
	select {
	case m.slots <- struct{}{}:
	default:
		return false
	}
	go func() {
		into.input, into.err = blob.Call(context.WithoutCancel(ctx), func(ctx context.Context) (learn.Input, error) {
			return found.total(ctx, store, names)
		})
		close(into.done)
		<-m.slots
	}()
	return true
}
