package propeller

import (
	"context"
	"sync"
	"time"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flytestdlib/logger"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyte-oom/flyte-oom/propeller/internal/safely"
)

const storeRetryDelay = 2 * time.Second

// alarms wakes a workflow when a wait is over, sooner than propeller's periodic pass would.
// It keeps only the earliest alarm of each workflow: the round that follows sets the next one.
type alarms struct {
	wake func(types.NamespacedName)

	mu      sync.Mutex
	pending map[types.NamespacedName]alarm
}

type alarm struct {
	at    time.Time
	timer *time.Timer
}

func newAlarms(ctx context.Context, enqueue core.EnqueueOwner) *alarms {
	wake := func(workflow types.NamespacedName) {
		safely.Run(ctx, "waking a workflow", func() {
			if err := enqueue(workflow); err != nil {
				logger.Warnf(ctx, "flyte-oom: cannot wake workflow %s: %v", workflow, err)
			}
		})
	}
	return &alarms{wake: wake, pending: map[types.NamespacedName]alarm{}}
}

func (a *alarms) set(workflow types.NamespacedName, after time.Duration) {
	at := time.Now().Add(after)
	a.mu.Lock()
	defer a.mu.Unlock()
	if earlier, found := a.pending[workflow]; found {
		if !earlier.at.After(at) {
			return
		}
		earlier.timer.Stop()
	}
	a.pending[workflow] = alarm{at, time.AfterFunc(after, func() {
		a.mu.Lock()
		if a.pending[workflow].at.Equal(at) {
			delete(a.pending, workflow)
		}
		a.mu.Unlock()
		a.wake(workflow)
	})}
}

func (r *round) wakeAfter(wait time.Duration) {
	r.alarms.set(r.task.TaskExecutionMetadata().GetOwnerID(), wait)
}
