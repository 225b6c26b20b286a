package replay

import (
	"cmp"
	"container/heap"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine"
	"github.com/flyte-oom/flyte-oom/internal/engine/learn"
	"github.com/flyte-oom/flyte-oom/internal/engine/placement"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
)

// Play runs a workflow on a cluster. A pod uses its peak from start to end; if that is above its limit, it uses the
// limit and is killed halfway. It holds the larger of its request and its use. It wants its mean cores from start to
// end, and with half of them it runs at half speed. A node is paid for while it has a pod.
func Play(runs []Run, cluster Cluster, options Options) (Scores, error) {
	if i := slices.IndexFunc(runs, func(run Run) bool { return run.Peak > cluster.Memory }); i >= 0 {
		return Scores{}, fmt.Errorf("row %d has a peak of %s, which no node holds; raise --node-memory", i+1,
			idl.FormatMemory(sizing.WholeMi(runs[i].Peak)))
	}
	if options.CPU && !slices.ContainsFunc(runs, func(run Run) bool { return run.CPUUsed > 0 }) {
		return Scores{}, errors.New("--learn-cpu needs the column cpu_used, with the mean cores that each run used")
	}
	with := func(policy *idl.Policy, declare func(Run) sizing.Size) *execution {
		return &execution{runs: runs, options: options, policy: policy, declare: declare, tasks: map[string]*task{}}
	}
	learning, requested := with(options.policy(), Run.declared), with(nil, Run.declared)
	if options.Warm {
		learning.play(cluster, requested)
	}
	asRequested := requested.play(cluster, requested)
	return Scores{learning.play(cluster, requested), asRequested, with(nil, oneGi).play(cluster, requested)}, nil
}

// execution keeps what it has learnt from one play to the next.
type execution struct {
	runs    []Run
	options Options
	policy  *idl.Policy
	declare func(Run) sizing.Size
	tasks   map[string]*task

	scheduler scheduler
	ends      ends
	now       float64
	pods      int
	tally     tally
	// took has how long each run's last attempt ran.
	took []float64
}

// play compares run times with those of the baseline's last play.
func (e *execution) play(cluster Cluster, baseline *execution) Score {
	e.scheduler = scheduler{Cluster: cluster, nodes: make([]node, cluster.Nodes)}
	e.now, e.tally, e.took = 0, tally{runs: len(e.runs)}, make([]float64, len(e.runs))
	graph, ready := graphOf(e.runs)
	arrivals := arrivalsOf(e.runs, ready)
	var nodeTime float64
	advance := func(to float64) {
		nodeTime += (to - e.now) * float64(e.scheduler.busy)
		e.now = to
	}
	for ; len(e.ends) > 0 || len(arrivals) > 0; e.start(ready) {
		ready = nil
		if len(arrivals) > 0 && (len(e.ends) == 0 || arrivals[0].at < e.ends[0].endsAt) {
			advance(arrivals[0].at)
			ready, arrivals = arrivals[0].runs, arrivals[1:]
			continue
		}
		p := e.ends[0]
		advance(p.endsAt)
		if e.runs[p.run].Peak > p.size.Limit {
			e.fail(p, diagnose.OOMKilled)
		} else {
			e.succeed(p)
			ready = graph.finish(p.run)
		}
	}
	score, hour := e.tally.score(), float64(time.Hour.Milliseconds())
	score.NodeHours, score.MakespanHours, score.Slowdown = nodeTime/hour, e.now/hour, slowdown(e.took, baseline.took)
	return score
}

func slowdown(took, baseline []float64) float64 {
	ratios := make([]float64, len(baseline))
	for i := range ratios {
		ratios[i] = max(took[i], 1) / max(baseline[i], 1)
	}
	if len(ratios) == 0 {
		return 0
	}
	slices.Sort(ratios)
	return ratios[int(math.Ceil(0.95*float64(len(ratios))))-1]
}

// start submits the runs, and then places all pods that fit.
func (e *execution) start(runs []int) {
	ceiling := sizing.LowestCeiling(0, 0, e.scheduler.Memory)
	for _, run := range runs {
		e.submit(run, engine.Round{
			Name: fmt.Sprint(e.runs[run].Task, "-", run), Policy: e.policy, Ceilings: sizing.Ceilings{Memory: ceiling},
			Limits: engine.NoLimits,
		})
	}
	for p := e.scheduler.placeNext(); p != nil; p = e.scheduler.placeNext() {
		run := e.runs[p.run]
		p.startedAt, p.chargedTo, p.left = e.now, e.now, float64(run.RuntimeMs)
		if run.Peak > p.size.Limit {
			p.left /= 2
		}
		if e.policy != nil {
			e.taskOf(run).running = append(e.taskOf(run).running, p)
		}
		heap.Push(&e.ends, p)
		e.divide(p.node)
		for victim := e.scheduler.victim(p.node); victim != nil; victim = e.scheduler.victim(p.node) {
			e.fail(victim, diagnose.Eviction)
		}
	}
}

// divide moves the end of each pod on the node whose speed has changed.
func (e *execution) divide(n *node) {
	e.scheduler.shares(n, func(p *pod, share, speed float64) {
		if share != p.share || speed != p.speed {
			e.charge(p)
			p.share, p.speed, p.endsAt = share, speed, e.now+max(p.left, 0)/speed
			heap.Fix(&e.ends, p.slot)
		}
	})
}

func (e *execution) startOf(run Run, round engine.Round) engine.Start {
	declared := sizing.AtMost(e.declare(run), sizing.Size{Request: e.scheduler.Memory, Limit: e.scheduler.Memory})
	start := engine.Start{Round: round, Declared: sizing.Sizes{sizing.Primary: declared}}
	start.DeclaredCPU = max(millicores(min(cmp.Or(run.CPUs, 1), e.scheduler.CPUs)), 1)
	if e.policy != nil {
		t := e.taskOf(run)
		start.Histories = engine.Histories{sizing.Primary: {
			Observations: t.history, Input: learn.Input{Amount: float64(run.Input)}, Running: t.highestUse(e.now),
		}}
	}
	return start
}

func (e *execution) submit(position int, round engine.Round) {
	run := e.runs[position]
	e.pods++
	start := e.startOf(run, round)
	p := &pod{run: position, order: e.pods, round: round, launched: start.Plan().Launched}
	p.size, p.cpu = p.launched.Sizes[sizing.Primary], p.launched.CPU
	p.use = min(run.Peak, p.size.Limit)
	p.workingSet = e.options.workingSet(p.use, p.size.Limit)
	p.wants = max(min(cmp.Or(1000*run.CPUUsed, math.Inf(1)), float64(start.DeclaredCPU)), 1)
	e.scheduler.submit(p)
	if p.launched.MayLower() {
		e.taskOf(run).lowerable = append(e.taskOf(run).lowerable, p)
	}
}

// charge counts what a pod has held and done since it was last charged.
func (e *execution) charge(p *pod) {
	if p.node != nil {
		elapsed := e.now - p.chargedTo
		e.tally.held += float64(max(p.size.Request, p.use)) * elapsed
		p.left -= elapsed * p.speed
		p.cpuTime += elapsed * p.share
		p.chargedTo = e.now
	}
}

func (e *execution) end(p *pod) {
	e.charge(p)
	heap.Remove(&e.ends, p.slot)
	e.scheduler.remove(p)
	e.divide(p.node)
}

func (e *execution) fail(p *pod, evidence diagnose.Evidence) {
	e.end(p)
	e.tally.kills++
	outcome := engine.Settle(engine.Failure{
		Round: p.round, Launched: p.launched, Wait: placement.Wait{Started: time.Unix(1, 0)},
		Diagnosis: diagnose.Diagnosis{
			Kills: []diagnose.Kill{
				{Evidence: evidence, Size: p.size, Usage: p.workingSet},
			},
			Disrupted: evidence == diagnose.Eviction,
		},
	})
	e.taskOf(e.runs[p.run]).learn(outcome.Lesson, e.runs[p.run])
	next := p.round
	next.Attempt++
	next.Record = *outcome.Record
	e.submit(p.run, next)
}

func (e *execution) succeed(p *pod) {
	e.end(p)
	run, took := e.runs[p.run], e.now-p.startedAt
	t := e.taskOf(run)
	e.took[p.run] = took
	e.tally.needed += float64(run.Peak) * took
	success := engine.Success{Round: p.round, Launched: p.launched, Seconds: took / 1000}
	success.Peak = e.options.peakOf(run, p.size.Limit, took)
	if e.options.CPU && run.CPUUsed > 0 && took > 0 && (!e.options.MetricsAPI || success.Peak.Bytes > 0) {
		success.MeanCPU = int64(math.Ceil(p.cpuTime / took))
	}
	t.learn(success.EarlierLesson(), run)
	t.learn(success.Lesson(), run)
	if t.siblingsAreDue() {
		e.lower(t)
	}
}

// lower gives each pod of the task a round.
func (e *execution) lower(t *task) {
	type alike struct {
		requested, reserved, input int64
		cpus                       float64
	}
	lowerings, siblings := map[alike]engine.Lowering{}, t.highestUse(e.now)
	for _, p := range t.lowerable {
		run := e.runs[p.run]
		key := alike{run.Requested, run.Reserved, run.Input, run.CPUs}
		if _, known := lowerings[key]; !known {
			lowerings[key] = e.startOf(run, p.round).Lowering()
		}
		live := engine.LivePod{
			Stamp: p.launched.Stamp, Has: engine.Requests{Memory: p.size.Request, CPU: p.cpu}, Changes: p.changes,
		}
		live.Least.Memory = sizing.WholeMi(cmp.Or(p.sampledUse(e.now), siblings))
		if p.node != nil {
			live.Age = time.Duration(e.now-p.startedAt) * time.Millisecond
		}
		if next := lowerings[key].For(live); next != (engine.Requests{}) {
			e.charge(p)
			e.scheduler.lower(p, next)
			p.changes++
			p.launched.Sizes, p.launched.CPU = sizing.Sizes{sizing.Primary: p.size}, p.cpu
			p.launched = p.launched.WithActualVariant()
			if p.node != nil {
				e.divide(p.node)
			}
		}
	}
}

func (e *execution) taskOf(run Run) *task {
	if e.tasks[run.Task] == nil {
		e.tasks[run.Task] = &task{}
	}
	return e.tasks[run.Task]
}
