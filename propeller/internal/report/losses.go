package report

import lru "github.com/hashicorp/golang-lru/v2"

// toldEach is how many of a job's kills each get an event. Flyte fails a task that makes too many, so after
// those it takes twice as many kills.
const toldEach = 16

// Losses remembers how many kills each running job's events have reported.
type Losses struct{ told *lru.Cache[string, int] }

// NewLosses has reported none.
func NewLosses() Losses {
	told, _ := lru.New[string, int](1 << 12) // It fails only for a size below one.
	return Losses{told}
}

// News is empty unless the summary's kills are worth an event.
func (l Losses) News(summary Summary) string {
	if summary.Losing == "" {
		return ""
	}
	total := 0
	for _, lost := range summary.Workload.Losses {
		total += lost
	}
	told, _ := l.told.Get(summary.AttemptID())
	if total == told || (total > toldEach && total < 2*told) {
		return ""
	}
	l.told.Add(summary.AttemptID(), total)
	return summary.Losing
}
