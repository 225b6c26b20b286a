package replay

import (
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine"
	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
)

// pod is one attempt. Times are milliseconds, and CPU is in millicores.
type pod struct {
	run, order int
	round      engine.Round
	launched   workload.Launched
	size       sizing.Size
	use, cpu   int64
	workingSet int64
	changes    int

	// It wants so much CPU, and gets share of that. left is its work, as the time that it takes at a speed of one.
	wants, share, speed float64
	left, cpuTime       float64

	// slot is its place in its queue, or once it runs, in the heap of ends.
	queue *queue
	slot  int
	// node is nil while the pod is pending.
	node                         *node
	startedAt, chargedTo, endsAt float64
	gone                         bool
}

func (p *pod) sampledUse(now float64) int64 {
	if p.node == nil || now-p.startedAt < firstSampleAfter {
		return 0
	}
	return p.workingSet
}
