package replay

import (
	"cmp"
	"math"
	"slices"

	"github.com/flyte-oom/flyte-oom/internal/engine"
)

// Cluster is so many like nodes.
type Cluster struct {
	Nodes  int
	CPUs   float64
	Memory int64
	// Crowding slows each run down by exp(Crowding × its node's CPU load).
	Crowding float64
}

func millicores(cores float64) int64 { return int64(math.Ceil(min(cores, 1e9)*1000 - 1e-6)) }

type node struct {
	pods            []*pod
	requested, used int64
	// cpu is the sum of the requests, in millicores.
	cpu int64
}

// scheduler places the oldest pod that fits on the first node with room. A smaller pod may pass a larger one.
type scheduler struct {
	Cluster
	nodes  []node
	queues []*queue
	// busy counts the nodes that have a pod.
	busy int
}

func (s *scheduler) submit(p *pod) {
	i := slices.IndexFunc(s.queues, func(q *queue) bool { return q.cpu == p.cpu })
	if i < 0 {
		i = len(s.queues)
		s.queues = append(s.queues, &queue{cpu: p.cpu})
	}
	p.queue = s.queues[i]
	p.queue.push(p)
}

// room is negative if the node lacks the cores.
func (s *scheduler) room(n *node, cpu int64) int64 {
	if n.cpu+cpu > millicores(s.CPUs) {
		return -1
	}
	return s.Memory - n.requested
}

// placeNext returns nil if no pending pod fits.
func (s *scheduler) placeNext() (oldest *pod) {
	s.queues = slices.DeleteFunc(s.queues, (*queue).empty)
	for _, q := range s.queues {
		most := int64(-1)
		for i := range s.nodes {
			most = max(most, s.room(&s.nodes[i], q.cpu))
		}
		if p := q.oldestWithin(most); p != nil && (oldest == nil || p.order < oldest.order) {
			oldest = p
		}
	}
	for i := 0; oldest != nil && oldest.node == nil; i++ {
		if n := &s.nodes[i]; s.room(n, oldest.cpu) >= oldest.size.Request {
			oldest.queue.remove(oldest)
			s.add(oldest, n)
		}
	}
	return oldest
}

func (s *scheduler) add(p *pod, n *node) {
	if len(n.pods) == 0 {
		s.busy++
	}
	p.node = n
	n.pods = append(n.pods, p)
	n.requested += p.size.Request
	n.used += p.use
	n.cpu += p.cpu
}

func (s *scheduler) remove(p *pod) {
	n := p.node
	p.gone = true
	n.pods = slices.DeleteFunc(n.pods, func(other *pod) bool { return other == p })
	n.requested -= p.size.Request
	n.used -= p.use
	n.cpu -= p.cpu
	if len(n.pods) == 0 {
		s.busy--
	}
}

// lower leaves a request that is zero.
func (s *scheduler) lower(p *pod, to engine.Requests) {
	bytes, cpu := cmp.Or(to.Memory, p.size.Request), cmp.Or(to.CPU, p.cpu)
	if n := p.node; n != nil {
		n.requested += bytes - p.size.Request
		n.cpu += cpu - p.cpu
	}
	movesQueue := p.node == nil && cpu != p.cpu
	p.size.Request, p.cpu = bytes, cpu
	if movesQueue {
		p.queue.remove(p)
		s.submit(p)
	} else if p.node == nil {
		p.queue.set(p.slot, bytes)
	}
}

// shares gives the millicores that each pod of a node gets, and the speed at which it then runs. Pods that want more
// than the node has share it by their requests, as cgroup weights do. What one pod leaves goes to the others.
func (s *scheduler) shares(n *node, each func(p *pod, share, speed float64)) {
	free, weights, wanted := float64(millicores(s.CPUs)), float64(n.cpu), 0.0
	for _, p := range n.pods {
		wanted += p.wants
	}
	pace := math.Exp(-s.Crowding * min(wanted/free, 1))
	if wanted <= free {
		for _, p := range n.pods {
			each(p, p.wants, pace)
		}
		return
	}
	byNeed := func(a, b *pod) int { return cmp.Compare(a.wants/float64(a.cpu), b.wants/float64(b.cpu)) }
	for _, p := range slices.SortedStableFunc(slices.Values(n.pods), byNeed) {
		share := min(p.wants, free*float64(p.cpu)/weights)
		each(p, share, pace*share/p.wants)
		free, weights = free-share, weights-float64(p.cpu)
	}
}

// victim returns the pod that is furthest above its request, or nil if the node has enough memory.
func (s *scheduler) victim(n *node) *pod {
	if n.used <= s.Memory {
		return nil
	}
	return slices.MaxFunc(n.pods, func(a, b *pod) int { return cmp.Compare(a.use-a.size.Request, b.use-b.size.Request) })
}
