package engine

import (
	"slices"

	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine/learn"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
)

// A group of a job learns as a task of one pod does under learn=raise. It never gets less than it declares, since one
// evicted worker loses the whole job.

// groupLessons is what the end of a job teaches about each of its groups.
func groupLessons(past Past, seen Status, result Result) map[string]learn.Observation {
	lessons := map[string]learn.Observation{}
	for _, set := range seen.Workload.Sets {
		id := sizing.ContainerID{Group: set.Name}
		history, learns := past.Groups[set.Name]
		if !learns {
			continue
		}
		alone := result.Launched
		alone.Declared, alone.Sizes, alone.Plain = seen.Declared[id], sizing.Sizes{sizing.Primary: alone.Sizes[id]}, nil
		success := Success{Round: result.Round, Launched: alone}
		// Growth that no kill in the history explains came from a guess, or from a kill that the job outlived.
		success.Record.Guessed = !history.Has(learn.Killed)
		if len(set.Parts) == 0 { // A JVM fills its heap, whatever it needs.
			success.Peak = seen.Uses[set.Name].Peak
		}
		var lesson *learn.Observation
		ended := func(kill diagnose.Kill) bool { return kill.ID == id && kill.Conclusive() && !kill.Survived }
		switch size := alone.Sizes[sizing.Primary].Limit; {
		case seen.State == Succeeded:
			lesson = success.Lesson()
		case slices.ContainsFunc(result.Kills, ended):
			lesson = remembered(result.Round, alone, learn.Observation{Outcome: learn.Killed, Size: size})
		case result.unplaced && size > alone.Declared.Limit:
			lesson = remembered(result.Round, alone, learn.Observation{Outcome: learn.Unplaced, Size: size})
		}
		if lesson != nil {
			lessons[set.Name] = *lesson
		}
	}
	return lessons
}
