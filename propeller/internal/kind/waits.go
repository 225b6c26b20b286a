package kind

import (
	"cmp"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/flyte-oom/flyte-oom/internal/engine/placement"
	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
	"github.com/flyte-oom/flyte-oom/propeller/internal/attempts"
)

// waits has since when each pod has been kept from starting, in the last round and in this one.
type waits struct {
	before, after map[attempts.Wait]time.Time
	now           time.Time
}

// WaitOf returns the wait of the pod that is furthest from running. If none waits, an active job may still lack pods.
// id is that of the pod or the job.
func WaitOf(attempt attempts.Attempt, id types.UID, seen workload.Workload, active bool, now time.Time) placement.Wait {
	w := &waits{before: attempt.Get().Waits, now: now}
	furthest := w.furthest(id, seen, active)
	if !maps.Equal(w.before, w.after) {
		attempt.Update(func(state *attempts.State) { state.Waits = w.after })
	}
	return furthest
}

func (w *waits) furthest(id types.UID, seen workload.Workload, active bool) (furthest placement.Wait) {
	first := true
	for _, pod := range seen.Pods {
		if pod.NotNeeded {
			continue
		}
		wait := placement.ReadWait(pod.Pod)
		wait.Since = w.read(attempts.Wait{Pod: pod.Pod.UID}, wait.Unplaceable || wait.TinyLimit != "")
		wait.InsufficientSince = w.read(attempts.Wait{Pod: pod.Pod.UID, Insufficient: true}, wait.Insufficient)
		if first || furtherFromRunning(wait, furthest) {
			furthest = wait
		}
		first = false
	}
	if seen.PrimaryPod().UID == id {
		return furthest
	}
	since := w.read(attempts.Wait{Pod: id}, active && seen.Short != "" && !furthest.Started.IsZero())
	if since.IsZero() {
		return furthest
	}
	return placement.Wait{
		Short: seen.Short, Message: "the group " + seen.Short + " lacks pods", Unplaceable: true, Created: since,
		Since: since,
	}
}

// read returns since when something has been so, or zero if it is not.
func (w *waits) read(wait attempts.Wait, isSo bool) time.Time {
	if !isSo {
		return time.Time{}
	}
	if w.after == nil {
		w.after = map[attempts.Wait]time.Time{}
	}
	w.after[wait] = cmp.Or(w.before[wait], w.now)
	return w.after[wait]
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
