package replay

import (
	"cmp"
	"slices"
)

// Cluster is so many like nodes.
type Cluster struct {
	Nodes  int
	CPUs   float64
	Memory int64
}

type node struct {
	pods            []*pod
	requested, used int64
	cpus            float64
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
	i := slices.IndexFunc(s.queues, func(q *queue) bool { return q.cpus == p.cpus })
	if i < 0 {
		i = len(s.queues)
		s.queues = append(s.queues, &queue{cpus: p.cpus})
	}
	p.queue = s.queues[i]
	p.queue.push(p)
}

// room is negative if the node lacks the cores.
func (s *scheduler) room(n *node, cpus float64) int64 {
	const rounding = 1e-6
	if n.cpus+cpus > s.CPUs+rounding {
		return -1
	}
	return s.Memory - n.requested
}

// placeNext returns nil if no pending pod fits.
func (s *scheduler) placeNext() (oldest *pod) {
	for _, q := range s.queues {
		most := int64(-1)
		for i := 0; i < len(s.nodes) && !q.empty(); i++ {
			most = max(most, s.room(&s.nodes[i], q.cpus))
		}
		if p := q.oldestWithin(most); p != nil && (oldest == nil || p.order < oldest.order) {
			oldest = p
		}
	}
	for i := 0; oldest != nil && oldest.node == nil; i++ {
		if n := &s.nodes[i]; s.room(n, oldest.cpus) >= oldest.size.Request {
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
	n.cpus += p.cpus
}

func (s *scheduler) remove(p *pod) {
	n := p.node
	p.gone = true
	n.pods = slices.DeleteFunc(n.pods, func(other *pod) bool { return other == p })
	n.requested -= p.size.Request
	n.used -= p.use
	n.cpus -= p.cpus
	if len(n.pods) == 0 {
		s.busy--
	}
}

func (s *scheduler) setRequest(p *pod, request int64) {
	if p.node == nil {
		p.queue.set(p.slot, request)
	} else {
		p.node.requested += request - p.size.Request
	}
	p.size.Request = request
}

// victim returns the pod that is furthest above its request, or nil if the node has enough memory.
func (s *scheduler) victim(n *node) *pod {
	if n.used <= s.Memory {
		return nil
	}
	return slices.MaxFunc(n.pods, func(a, b *pod) int { return cmp.Compare(a.use-a.size.Request, b.use-b.size.Request) })
}
