package report

import "github.com/flyte-oom/flyte-oom/propeller/internal/attempts"

// toldEach is how many of a job's kills each get an event. Flyte fails a task that makes too many, so after
// those it takes twice as many kills.
const toldEach = 16

// NewsOfLosses is empty unless the kills in a running job are worth an event.
func NewsOfLosses(attempt attempts.Attempt, summary Summary) string {
	if summary.Losing == "" {
		return ""
	}
	total := 0
	for _, lost := range summary.Workload.Losses {
		total += lost
	}
	told := attempt.Get().LossesTold
	if total == told || (total > toldEach && total < 2*told) {
		return ""
	}
	attempt.Update(func(state *attempts.State) { state.LossesTold = total })
	return summary.Losing
}
