package verdict

import (
	"slices"
	"strings"

	"github.com/flyte-oom/flyte-oom/internal/decision/facts"
	"github.com/flyte-oom/flyte-oom/plugin/sizing"
)

// mostForecast keeps the list short for a task with many retries and a small factor.
const mostForecast = 12

// Forecast is Judge for observe mode, where every attempt runs as declared. Under the policy, a later
// attempt would have had another size, so each failure is judged as the first. The reason lists the
// sizes that would follow if each were killed in the same way.
func Forecast(f Failure) Outcome {
	f.Number, f.Terms.SystemFailures = 0, 0
	first := Judge(f)
	var later []string
	for outcome := first; outcome.Action == sizing.Grow && outcome.StoppedBy == ""; outcome = Judge(f) {
		if f.Number > 0 {
			later = append(later, outcome.Growths[0].Next.String())
		}
		if len(later) == mostForecast {
			break
		}
		if outcome.Verdict.isSystemRetry(f.Attempt) {
			f.Terms.SystemFailures++
		}
		f.Number, f.Record, f.Launched.Origin, f.Diagnosis.Kills = f.Number+1, *outcome.Record, facts.Grown, nil
		for _, growth := range outcome.Growths {
			growth.Size, f.Launched.Sizes = growth.Next, f.Launched.Sizes.With(growth.ID, growth.Next)
			f.Diagnosis.Kills = append(f.Diagnosis.Kills, growth.Kill)
		}
	}
	if later = slices.Compact(later); len(later) > 0 && first.Kills[0].Conclusive() {
		first.Reason += ", and then if need be with " + strings.Join(later, ", ")
	}
	return first
}
