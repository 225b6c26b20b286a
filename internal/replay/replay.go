// Package replay runs the production learner over a trace of task runs.
//
// In its model, an attempt smaller than the run's peak is killed after half of the run time, and
// retries and the ceiling are unlimited. Each task name has one history.
package replay

import (
	"cmp"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/flyte-oom/flyte-oom/idl"
	flyteoomv1 "github.com/flyte-oom/flyte-oom/idl/gen/flyteoom/v1"
	"github.com/flyte-oom/flyte-oom/internal/decision/facts"
	"github.com/flyte-oom/flyte-oom/internal/decision/plan"
	"github.com/flyte-oom/flyte-oom/internal/decision/verdict"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
	"github.com/flyte-oom/flyte-oom/plugin/sizing"
)

// Options says what the learner gets to see.
type Options struct {
	// Recorded shows a run only those that were complete when it was submitted.
	Recorded     bool
	WithoutPeaks bool
}

// Score is the result of one way of sizing.
type Score struct {
	// Efficiency is the percentage of the memory held, over time, that peaks needed.
	Efficiency  float64 `json:"efficiency"`
	KillsPer100 float64 `json:"kills_per_100"`
}

// Scores compares learn=fit with two ways of not learning.
type Scores struct {
	Score
	AsRequested Score `json:"as_requested"`
	Doubling    Score `json:"double_from_1gi"`
}

// Replay needs at least one run with a run time, which ParseTrace ensures.
func Replay(runs []Run, options Options) Scores {
	var learnt, requested, doubling tally
	for _, run := range runs {
		requested.play(run, run.Requested, nil)
		doubling.play(run, 1<<30, nil)
	}
	if options.Recorded {
		runs = slices.SortedStableFunc(slices.Values(runs), func(a, b Run) int { return cmp.Compare(a.SubmitMs, b.SubmitMs) })
	}
	tasks := map[string]*task{}
	for _, run := range runs {
		if tasks[run.Task] == nil {
			tasks[run.Task] = &task{}
		}
		t := tasks[run.Task]
		t.reveal(run.SubmitMs, !options.Recorded)
		observations := learnt.play(run, run.Requested, &facts.History{Observations: t.history})
		if !options.WithoutPeaks {
			observations[len(observations)-1].Peak = run.Peak
		}
		t.add(result{run.CompleteMs, observations})
	}
	return Scores{learnt.score(), requested.score(), doubling.score()}
}

// Mean is the unweighted mean.
func Mean(all []Scores) Scores {
	var mean Scores
	add := func(total *Score, score Score) {
		total.Efficiency += score.Efficiency / float64(len(all))
		total.KillsPer100 += score.KillsPer100 / float64(len(all))
	}
	for _, scores := range all {
		add(&mean.Score, scores.Score)
		add(&mean.AsRequested, scores.AsRequested)
		add(&mean.Doubling, scores.Doubling)
	}
	return mean
}

type task struct {
	history []sizing.Observation
	// running is in order of completion.
	running []result
}

type result struct {
	completeMs   int64
	observations []sizing.Observation
}

func (t *task) add(r result) {
	i, _ := slices.BinarySearchFunc(t.running, r.completeMs+1, func(known result, at int64) int { return cmp.Compare(known.completeMs, at) })
	t.running = slices.Insert(t.running, i, r)
}

func (t *task) reveal(nowMs int64, all bool) {
	for len(t.running) > 0 && (all || t.running[0].completeMs <= nowMs) {
		t.history, t.running = append(t.history, t.running[0].observations...), t.running[1:]
	}
	t.history = t.history[max(len(t.history)-sizing.MaxObservations, 0):]
}

type tally struct {
	needed, held float64
	runs, kills  int
}

var fit = &idl.Policy{Learn: flyteoomv1.Learn_LEARN_FIT.Enum()}

// play runs attempts until one is large enough, and returns them all. With no history, it does not learn.
func (t *tally) play(run Run, declared int64, history *facts.History) (attempts []sizing.Observation) {
	launch := plan.Launch{
		Attempt:  facts.Attempt{Policy: fit, Ceiling: sizing.LowestCeiling(0, 0, 0), Terms: facts.Endless},
		Declared: facts.Sizes{facts.Primary: {Request: declared, Limit: declared}}, History: history,
	}
	for t.runs++; ; launch.Number++ {
		launched := plan.Start(launch).Launched
		size := launched.Sizes[facts.Primary]
		if size.Limit >= run.Peak {
			t.held += float64(size.Limit) * float64(run.RuntimeMs)
			t.needed += float64(run.Peak) * float64(run.RuntimeMs)
			return append(attempts, sizing.Observation{Outcome: sizing.Succeeded, Size: size.Limit})
		}
		t.kills++
		t.held += float64(size.Limit) * float64(run.RuntimeMs) / 2
		attempts = append(attempts, sizing.Observation{Outcome: sizing.Killed, Size: size.Limit})
		launch.Record = *verdict.Judge(verdict.Failure{
			Attempt: launch.Attempt, Launched: launched, History: ptr.Deref(history, facts.History{}),
			Diagnosis: diagnose.Diagnosis{Kills: []diagnose.Kill{{Evidence: diagnose.OOMKilled, Size: size}}},
		}).Record
	}
}

func (t *tally) score() Score {
	return Score{Efficiency: 100 * t.needed / t.held, KillsPer100: 100 * float64(t.kills) / float64(t.runs)}
}
