// Package replay runs the production learner over a trace of task runs.
//
// In its model, an attempt smaller than the run's peak is killed after half of the run time, and
// retries and the ceiling are unlimited. Each task name has one history.
package replay

import (
	"cmp"
	"slices"

	"github.com/flyte-oom/flyte-oom/idl"
	flyteoomv1 "github.com/flyte-oom/flyte-oom/idl/gen/flyteoom/v1"
	"github.com/flyte-oom/flyte-oom/internal/base/memory"
	"github.com/flyte-oom/flyte-oom/internal/engine"
	"github.com/flyte-oom/flyte-oom/internal/engine/learn"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
)

// Options says what the learner gets to see.
type Options struct {
	// Recorded shows a run only those that were complete when it was submitted.
	Recorded     bool
	WithoutPeaks bool
	// Headroom is nil for the default.
	Headroom *uint32
	// Request and Warm are for a cluster: learn=request in place of fit, and a second execution in place of the first.
	Request, Warm bool
}

func (o Options) policy() *idl.Policy {
	policy := &idl.Policy{Learn: flyteoomv1.Learn_LEARN_FIT.Enum(), Headroom: o.Headroom}
	if o.Request {
		policy.Learn = flyteoomv1.Learn_LEARN_REQUEST.Enum()
	}
	return policy
}

func oneGi(Run) memory.Size { return memory.Size{Request: 1 << 30, Limit: 1 << 30} }

// Score is the result of one way of sizing.
type Score struct {
	// Efficiency is the percentage of the memory held, over time, that peaks needed.
	Efficiency  float64 `json:"efficiency"`
	KillsPer100 float64 `json:"kills_per_100"`
	// NodeHours is zero unless a cluster was played.
	NodeHours float64 `json:"node_hours,omitempty"`
}

// Scores compares learning with two ways of not learning.
type Scores struct {
	Score
	AsRequested Score `json:"as_requested"`
	Doubling    Score `json:"double_from_1gi"`
}

// Replay needs at least one run with a run time, which ParseTrace ensures.
func Replay(runs []Run, options Options) Scores {
	var requested, doubling tally
	for _, run := range runs {
		requested.play(run, run.declared(), nil, nil)
		doubling.play(run, oneGi(run), nil, nil)
	}
	learnt := learnFrom(runs, options)
	return Scores{learnt.score(), requested.score(), doubling.score()}
}

// Fit returns the byte-seconds that learn=fit would have held for the runs, and how often it would have
// been killed.
func Fit(runs []Run, options Options) (byteSeconds float64, kills int) {
	learnt := learnFrom(runs, options)
	return learnt.held / 1000, learnt.kills
}

func (r Run) declared() memory.Size {
	return memory.Size{Request: min(cmp.Or(r.Reserved, r.Requested), r.Requested), Limit: r.Requested}
}

func learnFrom(runs []Run, options Options) (learnt tally) {
	// order is the runs by the time at which others may see them.
	order := make([]int, len(runs))
	for i := range order {
		order[i] = i
	}
	if options.Recorded {
		runs = slices.SortedStableFunc(slices.Values(runs), func(a, b Run) int { return cmp.Compare(a.SubmitMs, b.SubmitMs) })
		slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(runs[a].CompleteMs, runs[b].CompleteMs) })
	}
	fit := options.policy()
	histories, results := map[string][]learn.Observation{}, make([][]learn.Observation, len(runs))
	for i, run := range runs {
		for ; len(order) > 0 && order[0] < i && (!options.Recorded || runs[order[0]].CompleteMs <= run.SubmitMs); order = order[1:] {
			task := runs[order[0]].Task
			history := append(histories[task], results[order[0]]...)
			histories[task], results[order[0]] = history[max(len(history)-learn.MaxObservations, 0):], nil
		}
		results[i] = learnt.play(run, run.declared(), fit, &learn.History{Observations: histories[run.Task], Input: learn.Input{Amount: float64(run.Input)}})
		if success := &results[i][len(results[i])-1]; !options.WithoutPeaks {
			success.Peak, success.Sampled = run.Peak, run.Sampled > 0
		}
	}
	return learnt
}

// Mean is the unweighted mean.
func Mean(all []Scores) Scores {
	var mean Scores
	add := func(total *Score, score Score) {
		total.Efficiency += score.Efficiency / float64(len(all))
		total.NodeHours += score.NodeHours / float64(len(all))
		total.KillsPer100 += score.KillsPer100 / float64(len(all))
	}
	for _, scores := range all {
		add(&mean.Score, scores.Score)
		add(&mean.AsRequested, scores.AsRequested)
		add(&mean.Doubling, scores.Doubling)
	}
	return mean
}

type tally struct {
	needed, held float64
	runs, kills  int
}

// play runs attempts until one is large enough, and returns them all. With no history, it does not learn.
func (t *tally) play(run Run, declared memory.Size, policy *idl.Policy, history *learn.History) (attempts []learn.Observation) {
	start := engine.Start{
		Round:    engine.Round{Policy: policy, Ceiling: memory.LowestCeiling(0, 0, 0), Funds: engine.Endless},
		Declared: memory.Sizes{memory.Primary: declared}, Past: engine.Past{History: history},
	}
	for t.runs++; ; start.Attempt++ {
		launched := start.Plan().Launched
		size := launched.Sizes[memory.Primary]
		if size.Limit >= run.Peak {
			t.held += float64(size.Request) * float64(run.RuntimeMs)
			t.needed += float64(run.Peak) * float64(run.RuntimeMs)
			return append(attempts, learn.Observation{Outcome: learn.Succeeded, Size: size.Limit, Input: float64(run.Input)})
		}
		t.kills++
		t.held += float64(size.Request) * float64(run.RuntimeMs) / 2
		attempts = append(attempts, learn.Observation{Outcome: learn.Killed, Size: size.Limit, Input: float64(run.Input)})
		start.Record = *engine.Settle(engine.Failure{
			Round: start.Round, Launched: launched,
			Diagnosis: diagnose.Diagnosis{Kills: []diagnose.Kill{{Evidence: diagnose.OOMKilled, Size: size}}},
		}).Record
	}
}

func (t *tally) score() Score {
	return Score{Efficiency: 100 * t.needed / t.held, KillsPer100: 100 * float64(t.kills) / float64(t.runs)}
}
