package replay

import "math"

// queue holds the pending pods that have one CPU request, oldest first. It finds the oldest that fits in
// logarithmic time, through a tree in which each node has the least request below it.
type queue struct {
	cpu   int64
	pods  []*pod
	least []int64
}

const absent = math.MaxInt64

func (q *queue) push(p *pod) {
	if len(q.pods) == len(q.least)/2 {
		q.widen()
	}
	p.slot = len(q.pods)
	q.pods = append(q.pods, p)
	q.set(p.slot, p.size.Request)
}

func (q *queue) widen() {
	leaves := q.least[len(q.least)/2:]
	q.least = make([]int64, max(2*len(q.least), 2))
	for i := range q.least {
		q.least[i] = absent
	}
	for slot, request := range leaves {
		q.set(slot, request)
	}
}

func (q *queue) set(slot int, request int64) {
	i := len(q.least)/2 + slot
	q.least[i] = request
	for i /= 2; i > 0; i /= 2 {
		q.least[i] = min(q.least[2*i], q.least[2*i+1])
	}
}

func (q *queue) remove(p *pod) {
	q.set(p.slot, absent)
	q.pods[p.slot] = nil
}

func (q *queue) empty() bool { return q.least[1] == absent }

// oldestWithin returns nil if no pod's request is that small.
func (q *queue) oldestWithin(bytes int64) *pod {
	if q.least[1] > bytes {
		return nil
	}
	i := 1
	for i < len(q.least)/2 {
		i *= 2
		if q.least[i] > bytes {
			i++
		}
	}
	return q.pods[i-len(q.least)/2]
}

// ends is a heap of the running pods, by when they end.
type ends []*pod

func (e ends) Len() int { return len(e) }
func (e ends) Less(i, j int) bool {
	return e[i].endsAt < e[j].endsAt || (e[i].endsAt == e[j].endsAt && e[i].order < e[j].order)
}
func (e ends) Swap(i, j int) {
	e[i], e[j] = e[j], e[i]
	e[i].slot, e[j].slot = i, j
}

func (e *ends) Push(p any) {
	p.(*pod).slot = len(*e)
	*e = append(*e, p.(*pod))
}

func (e *ends) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}
