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
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine"
	"github.com/flyte-oom/flyte-oom/internal/engine/learn"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
)

// Options says what the learner gets to see.
type Options struct {
	// Recorded shows a run only those that were complete when it was submitted.
	Recorded     bool
	WithoutPeaks bool
	// MetricsAPI measures each run as that does. Cached is the share of a sample that is cached files.
	MetricsAPI bool
	Cached     float64
	// Headroom is nil for the default.
	Headroom *uint32
	// Request is learn=request in place of fit, and CPU adds learn-cpu=true.
	Request, CPU bool
	// Warm scores a cluster's second execution in place of the first.
	Warm bool
}

func (o Options) policy() *idl.Policy {
	policy := &idl.Policy{Learn: flyteoomv1.Learn_LEARN_FIT.Enum(), Headroom: o.Headroom, LearnCpu: &o.CPU}
	if o.Request {
		policy.Learn = flyteoomv1.Learn_LEARN_REQUEST.Enum()
	}
	return policy
}

func oneGi(Run) sizing.Size { return sizing.Size{Request: 1 << 30, Limit: 1 << 30} }

// Score is the result of one way of sizing.
type Score struct {
	// Efficiency is the percentage of the memory held, over time, that peaks needed.
	Efficiency  float64 `json:"efficiency"`
	KillsPer100 float64 `json:"kills_per_100"`
	// The rest is zero unless a cluster was played.
	NodeHours     float64 `json:"node_hours,omitempty"`
	MakespanHours float64 `json:"makespan_hours,omitempty"`
	// Slowdown is the 95th percentile of a run's time, divided by its time as requested.
	Slowdown float64 `json:"slowdown_p95,omitempty"`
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
	var learnt tally
	for _, one := range learnFrom(runs, options) {
		learnt.add(one)
	}
	return Scores{learnt.score(), requested.score(), doubling.score()}
}

// Cost is what one run would have cost under learning.
type Cost struct {
	ByteSeconds float64
	Kills       int
}

// Costs returns one for each run.
func Costs(runs []Run, options Options) []Cost {
	costs := make([]Cost, len(runs))
	for i, one := range learnFrom(runs, options) {
		costs[i] = Cost{one.held / 1000, one.kills}
	}
	return costs
}

func (r Run) declared() sizing.Size {
	return sizing.Size{Request: min(cmp.Or(r.Reserved, r.Requested), r.Requested), Limit: r.Requested}
}

// learnFrom returns a tally for each run.
func learnFrom(runs []Run, options Options) []tally {
	started := make([]int, len(runs))
	for i := range started {
		started[i] = i
	}
	// ended is the order in which others may see the runs.
	ended := slices.Clone(started)
	if options.Recorded {
		slices.SortStableFunc(started, func(a, b int) int { return cmp.Compare(runs[a].SubmitMs, runs[b].SubmitMs) })
		ended = slices.SortedStableFunc(slices.Values(started), func(a, b int) int {
			return cmp.Compare(runs[a].CompleteMs, runs[b].CompleteMs)
		})
	}
	policy := options.policy()
	histories := map[string][]learn.Observation{}
	results := make([][]learn.Observation, len(runs))
	tallies := make([]tally, len(runs))
	for _, i := range started {
		run := runs[i]
		for ; results[ended[0]] != nil &&
			(!options.Recorded || runs[ended[0]].CompleteMs <= run.SubmitMs); ended = ended[1:] {
			task := runs[ended[0]].Task
			history := append(histories[task], results[ended[0]]...)
			histories[task] = history[max(len(history)-learn.MaxObservations, 0):]
			results[ended[0]] = nil
		}
		known := learn.History{Observations: histories[run.Task], Input: learn.Input{Amount: float64(run.Input)}}
		results[i] = tallies[i].play(run, run.declared(), policy, engine.Histories{sizing.Primary: known})
		if success := &results[i][len(results[i])-1]; !options.WithoutPeaks {
			success.Peak = options.peakOf(run, success.Size, float64(run.RuntimeMs))
			success.Seconds = float64(run.RuntimeMs) / 1000
		}
	}
	return tallies
}

// Mean is the unweighted mean.
func Mean(all []Scores) Scores {
	var mean Scores
	add := func(total *Score, score Score) {
		total.Efficiency += score.Efficiency / float64(len(all))
		total.NodeHours += score.NodeHours / float64(len(all))
		total.MakespanHours += score.MakespanHours / float64(len(all))
		total.Slowdown += score.Slowdown / float64(len(all))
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

func (t *tally) add(other tally) {
	t.needed += other.needed
	t.held += other.held
	t.runs += other.runs
	t.kills += other.kills
}

// play runs attempts until one is large enough, and returns them all. With no history, it does not learn.
func (t *tally) play(run Run, declared sizing.Size, policy *idl.Policy,
	histories engine.Histories) (attempts []learn.Observation) {
	start := engine.Start{
		Round: engine.Round{
			Policy: policy, Ceilings: sizing.Ceilings{Memory: sizing.LowestCeiling(0, 0, 0)}, Limits: engine.NoLimits,
		},
		Declared: sizing.Sizes{sizing.Primary: declared}, Past: engine.Past{Histories: histories},
	}
	for t.runs++; ; start.Attempt++ {
		launched := start.Plan().Launched
		size := launched.Sizes[sizing.Primary]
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
