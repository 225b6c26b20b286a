package verdict

import (
	"github.com/flyte-oom/flyte-oom/internal/decision/facts"
	"github.com/flyte-oom/flyte-oom/plugin/sizing"
)

// Exit is an attempt whose pod ended cleanly, with no error file.
type Exit struct {
	facts.Attempt
	Launched facts.Launched
	// WroteOutputs is false if Flyte is about to fail the attempt for the lack of them.
	WroteOutputs bool
	// Peak is the memory that the task reported, or zero.
	Peak int64
}

// Exited decides what is remembered of a clean exit.
func Exited(e Exit) Outcome {
	return Outcome{Lesson: e.lesson(), Rescued: e.WroteOutputs && e.Launched.OOMs > 0}
}

func (e Exit) lesson() *sizing.Observation {
	switch {
	case !e.WroteOutputs && e.Launched.BelowDeclared():
		return observation(e.Attempt, e.Launched, sizing.Suspect, 0)
	case e.WroteOutputs && (e.Peak > 0 || e.Launched.Origin != facts.Guessed):
		return observation(e.Attempt, e.Launched, sizing.Succeeded, e.Peak)
	default:
		return nil
	}
}

func (f Failure) lesson() *sizing.Observation {
	kills := f.Diagnosis.Kills
	if f.Diagnosis.Disrupted {
		return nil
	}
	for _, kill := range kills {
		if kill.ID == facts.Primary && kill.Evidence.Conclusive() {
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
	if launched.Declared <= 0 || !attempt.Learns() || (size > ceiling && (peak == 0 || peak > ceiling)) {
		return nil
	}
	return &sizing.Observation{Outcome: outcome, Size: min(size, ceiling), Peak: peak}
}
