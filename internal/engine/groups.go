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
func groupLessons(start Start, seen Status, result Result) map[string]learn.Observation {
	lessons := map[string]learn.Observation{}
	for _, set := range seen.Workload.Sets {
		id := sizing.ContainerID{Group: set.Name}
		history, learns := start.Histories[id]
		if !learns {
			continue
		}
		alone := result.Launched
		alone.Declared, alone.Sizes, alone.Plain = start.Declared[id], sizing.Sizes{sizing.Primary: alone.Sizes[id]}, nil
		size := alone.Sizes[sizing.Primary].Limit
		success := Success{Round: result.Round, Launched: alone}
		// Growth that nothing in the history explains came from an eviction, or from a kill that the job outlived.
		success.Record.Guessed = !history.Explains(size, alone.Declared.Limit)
		if len(set.Parts) == 0 { // A JVM fills its heap, whatever it needs.
			success.Peak = seen.Uses[set.Name].Peak
		}
		ended := slices.IndexFunc(result.Kills, func(kill diagnose.Kill) bool {
			return kill.ID == id && !kill.Survived && kill.Evidence != diagnose.Eviction
		})
		var lesson *learn.Observation
		switch {
		case seen.State == Succeeded:
			lesson = success.Lesson()
		case ended >= 0 && result.Kills[ended].Conclusive():
			lesson = remembered(result.Round, alone, learn.Observation{Outcome: learn.Killed, Size: size})
		case ended >= 0: // A guess counts once a larger size has worked.
			lesson = remembered(result.Round, alone, learn.Observation{Outcome: learn.Suspect, Size: size})
		case result.unplaced && size > alone.Declared.Limit:
			lesson = remembered(result.Round, alone, learn.Observation{Outcome: learn.Unplaced, Size: size})
		}
		if lesson != nil {
			lessons[set.Name] = *lesson
		}
	}
	return lessons
}
