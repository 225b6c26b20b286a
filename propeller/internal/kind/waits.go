package kind

import (
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyte-oom/flyte-oom/internal/engine/placement"
	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
)

// Waits remembers since when each pod has been unplaceable or starved. A restart of propeller starts that time anew,
// which only makes a pod wait longer.
type Waits struct {
	since *lru.Cache[clock, time.Time]
}

type clock struct {
	pod          types.UID
	insufficient bool
}

// NewWaits returns one that has seen no pod.
func NewWaits() Waits {
	since, _ := lru.New[clock, time.Time](1 << 16) // It fails only for a size below one.
	return Waits{since}
}

// Of returns the wait of the pod that is furthest from running. If none waits, an active job may still lack pods.
// id is that of the pod or the job.
func (w Waits) Of(id types.UID, seen workload.Workload, active bool, now time.Time) (furthest placement.Wait) {
	first := true
	for _, pod := range seen.Pods {
		if pod.NotNeeded {
			continue
		}
		wait := placement.ReadWait(pod.Pod)
		wait.Since = w.read(clock{pod: pod.Pod.UID}, wait.Unplaceable || wait.TinyLimit != "", now)
		wait.InsufficientSince = w.read(clock{pod: pod.Pod.UID, insufficient: true}, wait.Insufficient, now)
		if first || furtherFromRunning(wait, furthest) {
			furthest = wait
		}
		first = false
	}
	if seen.PrimaryPod().UID == id {
		return furthest
	}
	since := w.read(clock{pod: id}, active && seen.Short != "" && !furthest.Started.IsZero(), now)
	if since.IsZero() {
		return furthest
	}
	return placement.Wait{
		Short: seen.Short, Message: "the group " + seen.Short + " lacks pods", Unplaceable: true, Created: since,
		Since: since,
	}
}

// read returns since when something has been so, or zero if it is not.
func (w Waits) read(c clock, isSo bool, now time.Time) time.Time {
	if !isSo {
		w.since.Remove(c)
		return time.Time{}
	}
	if since, known, _ := w.since.PeekOrAdd(c, now); known {
		return since
	}
	return now
}

func furtherFromRunning(a, b placement.Wait) bool {
	switch {
	case a.Unplaceable || b.Unplaceable:
		return a.Unplaceable && (!b.Unplaceable || a.Since.Before(b.Since))
	case a.Insufficient || b.Insufficient:
		return a.Insufficient && (!b.Insufficient || a.InsufficientSince.Before(b.InsufficientSince))
	case a.Started.IsZero() || b.Started.IsZero():
		return a.Started.IsZero() && (!b.Started.IsZero() || !a.Placed)
	default:
		return a.Started.Before(b.Started)
	}
}
