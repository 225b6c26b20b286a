package verdict

import (
	"github.com/flyte-oom/flyte-oom/internal/decision/facts"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
	"github.com/flyte-oom/flyte-oom/plugin/sizing"
)

// Success is an attempt that has written its outputs.
type Success struct {
	facts.Attempt
	Launched facts.Launched
	// Peak is the memory that the task reported, or zero.
	Peak int64
	// Sampled means that Peak is from Prometheus.
	Sampled bool
}

// Succeeded decides what is remembered of a success.
func Succeeded(s Success) Outcome {
	outcome := Outcome{Rescued: s.Launched.OOMs > 0, Lesson: observation(s.Attempt, s.Launched, sizing.Succeeded, s.Peak)}
	if outcome.Lesson != nil {
		outcome.Lesson.Sampled = s.Sampled
	}
	// A guess may have raised the size for nothing, so only a peak can show that it was needed.
	if lesson := outcome.Lesson; lesson != nil && s.Launched.Origin == facts.Guessed {
		if lesson.Size = max(min(lesson.Size, s.Launched.Declared.Limit), lesson.Peak); lesson.Peak == 0 {
			outcome.Lesson = nil
		}
	}
	return outcome
}

func (f Failure) lesson() *sizing.Observation {
	kills := f.Diagnosis.Kills
	if f.Diagnosis.Disrupted || (len(kills) > 0 && kills[0].Evidence == diagnose.Eviction) {
		return nil
	}
	for _, kill := range kills {
		if kill.ID == facts.Primary && kill.Conclusive() {
			return observation(f.Attempt, f.Launched, sizing.Killed, 0)
		}
	}
	if f.Launched.BelowDeclared() && (len(kills) == 0 || kills[0].ID == facts.Primary) {
		return observation(f.Attempt, f.Launched, sizing.Suspect, 0)
	}
	return nil
}

// observation is nil for a task that does not learn, and for what lies above the ceiling.
func observation(attempt facts.Attempt, launched facts.Launched, outcome sizing.Outcome, peak int64) *sizing.Observation {
	size, ceiling := launched.Sizes[facts.Primary].Bytes(), attempt.Ceiling.Bytes
	// The task reports its own peak, so it counts for no more than the limit.
	peak = min(peak, size)
	if launched.Declared.Limit <= 0 || !attempt.Learns() || (size > ceiling && (peak == 0 || peak > ceiling)) {
		return nil
	}
	return &sizing.Observation{Outcome: outcome, Size: min(size, ceiling), Peak: peak}
}
