package replay

import (
	"slices"

	"github.com/flyte-oom/flyte-oom/internal/engine/learn"
)

// task is what the runs of one name share.
type task struct {
	history            []learn.Observation
	lowerable, running []*pod
	// untold counts the successes that those pods have not heard of.
	successes, untold int
}

func (t *task) learn(lesson *learn.Observation, run Run) {
	if lesson != nil {
		lesson.Input = float64(run.Input)
		t.history = append(t.history[max(len(t.history)+1-learn.MaxObservations, 0):], *lesson)
	}
}

// siblingsAreDue counts a success. As in propeller, the rounds of a wide map come less often than its successes. That
// keeps the time of a play linear.
func (t *task) siblingsAreDue() bool {
	const firstSuccesses, podsPerSuccess = 32, 16
	t.successes++
	t.untold++
	if t.successes > firstSuccesses && t.untold*podsPerSuccess < len(t.lowerable) {
		return false
	}
	t.untold = 0
	t.lowerable = slices.DeleteFunc(t.lowerable, func(p *pod) bool { return p.gone })
	return true
}

// highestUse is the most that a running pod has been sampled with.
func (t *task) highestUse(now float64) (highest int64) {
	t.running = slices.DeleteFunc(t.running, func(p *pod) bool { return p.gone })
	for _, p := range t.running {
		highest = max(highest, p.sampledUse(now))
	}
	return highest
}
