package replay

import (
	"cmp"
	"container/heap"
	"fmt"
	"slices"
	"time"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/memory"
	"github.com/flyte-oom/flyte-oom/internal/engine"
	"github.com/flyte-oom/flyte-oom/internal/engine/learn"
	"github.com/flyte-oom/flyte-oom/internal/engine/placement"
	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
)

// Play runs a workflow on a cluster. A pod uses its peak from start to end; if that is above its limit, it uses the
// limit and is killed halfway. It holds the larger of its request and its use. A node is paid for while it has a pod.
func Play(runs []Run, cluster Cluster, options Options) (Scores, error) {
	if i := slices.IndexFunc(runs, func(run Run) bool { return run.Peak > cluster.Memory }); i >= 0 {
		return Scores{}, fmt.Errorf("row %d has a peak of %s, which no node holds; raise --node-memory", i+1,
			idl.FormatMemory(memory.WholeMi(runs[i].Peak)))
	}
	with := func(policy *idl.Policy, declare func(Run) memory.Size) *execution {
		return &execution{runs: runs, options: options, policy: policy, declare: declare, tasks: map[string]*task{}}
	}
	learning := with(options.policy(), Run.declared)
	if options.Warm {
		learning.play(cluster)
	}
	return Scores{learning.play(cluster), with(nil, Run.declared).play(cluster), with(nil, oneGi).play(cluster)}, nil
}

// pod is one attempt. Times are milliseconds.
type pod struct {
	run, order int
	round      engine.Round
	launched   workload.Launched
	size       memory.Size
	use        int64
	cpus       float64
	changes    int

	queue *queue
	slot  int
	// node is nil while the pod is pending.
	node                         *node
	startedAt, chargedTo, endsAt float64
	gone                         bool
}

// execution keeps what it has learnt from one play to the next.
type execution struct {
	runs    []Run
	options Options
	policy  *idl.Policy
	declare func(Run) memory.Size
	tasks   map[string]*task

	scheduler scheduler
	ends      ends
	now       float64
	pods      int
	tally     tally
}

func (e *execution) play(cluster Cluster) Score {
	e.scheduler = scheduler{Cluster: cluster, nodes: make([]node, cluster.Nodes)}
	e.now = 0
	e.tally = tally{runs: len(e.runs)}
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
		p := heap.Pop(&e.ends).(*pod)
		if p.gone {
			continue
		}
		advance(p.endsAt)
		if e.runs[p.run].Peak > p.size.Limit {
			e.fail(p, diagnose.OOMKilled)
		} else {
			e.succeed(p)
			ready = graph.finish(p.run)
		}
	}
	score := e.tally.score()
	score.NodeHours = nodeTime / float64(time.Hour.Milliseconds())
	return score
}

// start submits the runs, and then places all pods that fit.
func (e *execution) start(runs []int) {
	ceiling := memory.LowestCeiling(0, 0, e.scheduler.Memory)
	for _, run := range runs {
		e.submit(run, engine.Round{Policy: e.policy, Ceiling: ceiling, Limits: engine.NoLimits})
	}
	for p := e.scheduler.placeNext(); p != nil; p = e.scheduler.placeNext() {
		run := e.runs[p.run]
		p.startedAt, p.chargedTo = e.now, e.now
		p.endsAt = e.now + float64(run.RuntimeMs)
		if run.Peak > p.size.Limit {
			p.endsAt -= float64(run.RuntimeMs) / 2
		}
		heap.Push(&e.ends, p)
		for victim := e.scheduler.victim(p.node); victim != nil; victim = e.scheduler.victim(p.node) {
			e.fail(victim, diagnose.Eviction)
		}
	}
}

func (e *execution) startOf(run Run, round engine.Round) engine.Start {
	declared := memory.AtMost(e.declare(run), memory.Size{Request: e.scheduler.Memory, Limit: e.scheduler.Memory})
	start := engine.Start{Round: round, Declared: memory.Sizes{memory.Primary: declared}}
	if e.policy != nil {
		start.History = &learn.History{Observations: e.taskOf(run).history, Input: learn.Input{Amount: float64(run.Input)}}
	}
	return start
}

func (e *execution) submit(position int, round engine.Round) {
	run := e.runs[position]
	e.pods++
	p := &pod{run: position, order: e.pods, round: round, launched: e.startOf(run, round).Plan().Launched}
	p.size = p.launched.Sizes[memory.Primary]
	p.use = min(run.Peak, p.size.Limit)
	p.cpus = min(cmp.Or(run.CPUs, 1), e.scheduler.CPUs)
	e.scheduler.submit(p)
	if p.launched.Lowerable {
		e.taskOf(run).lowerable = append(e.taskOf(run).lowerable, p)
	}
}

func (e *execution) charge(p *pod) {
	if p.node != nil {
		e.tally.held += float64(max(p.size.Request, p.use)) * (e.now - p.chargedTo)
		p.chargedTo = e.now
	}
}

func (e *execution) fail(p *pod, evidence diagnose.Evidence) {
	e.charge(p)
	e.scheduler.remove(p)
	e.tally.kills++
	outcome := engine.Settle(engine.Failure{
		Round: p.round, Launched: p.launched, Wait: placement.Wait{Started: time.Unix(1, 0)},
		Diagnosis: diagnose.Diagnosis{
			Kills: []diagnose.Kill{{Evidence: evidence, Size: p.size, Usage: p.use}}, Disrupted: evidence == diagnose.Eviction,
		},
	})
	e.taskOf(e.runs[p.run]).learn(outcome.Lesson, e.runs[p.run])
	next := p.round
	next.Attempt++
	next.Record = *outcome.Record
	e.submit(p.run, next)
}

func (e *execution) succeed(p *pod) {
	e.charge(p)
	e.scheduler.remove(p)
	run := e.runs[p.run]
	e.tally.needed += float64(run.Peak) * float64(run.RuntimeMs)
	success := engine.Success{Round: p.round, Launched: p.launched, Seconds: float64(run.RuntimeMs) / 1000}
	if !e.options.WithoutPeaks {
		success.Peak = run.Peak
		success.Sampled = run.Sampled > 0
	}
	t := e.taskOf(run)
	t.learn(success.EarlierLesson(), run)
	t.learn(success.Lesson(), run)
	if t.siblingsAreDue() {
		e.lower(t)
	}
}

// lower gives each pod of the task a round.
func (e *execution) lower(t *task) {
	lowerings := map[[3]int64]engine.Lowering{}
	for _, p := range t.lowerable {
		run := e.runs[p.run]
		alike := [3]int64{run.Requested, run.Reserved, run.Input}
		if _, known := lowerings[alike]; !known {
			lowerings[alike] = e.startOf(run, p.round).Lowering()
		}
		live := engine.LivePod{Request: p.size.Request, Changes: p.changes}
		if p.node != nil {
			live.Age = time.Duration(e.now-p.startedAt) * time.Millisecond
		}
		if request := lowerings[alike].For(live); request > 0 {
			e.charge(p)
			e.scheduler.setRequest(p, request)
			p.changes++
			p.launched.Sizes = memory.Sizes{memory.Primary: p.size}
			p.launched = p.launched.WithActualBet()
		}
	}
}

func (e *execution) taskOf(run Run) *task {
	if e.tasks[run.Task] == nil {
		e.tasks[run.Task] = &task{}
	}
	return e.tasks[run.Task]
}

// task is what the runs of one name share.
type task struct {
	history   []learn.Observation
	lowerable []*pod
	// untold counts the successes that those pods have not heard of.
	successes, untold int
}

func (t *task) learn(lesson *learn.Observation, run Run) {
	if lesson != nil {
		lesson.Input = float64(run.Input)
		t.history = append(t.history[max(len(t.history)+1-learn.MaxObservations, 0):], *lesson)
	}
}

// siblingsAreDue counts a success. As in propeller, the rounds of a wide map come less often than its successes. That
// keeps the time of a play linear.
func (t *task) siblingsAreDue() bool {
	const firstSuccesses, podsPerSuccess = 32, 16
	t.successes++
	t.untold++
	if t.successes > firstSuccesses && t.untold*podsPerSuccess < len(t.lowerable) {
		return false
	}
	t.untold = 0
	t.lowerable = slices.DeleteFunc(t.lowerable, func(p *pod) bool { return p.gone })
	return true
}
