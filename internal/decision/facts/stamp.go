package facts

// Origin is where the size of an attempt came from.
type Origin string

// The origins.
const (
	Declared  Origin = "declared"
	Learnt    Origin = "learnt"
	Grown     Origin = "grown"
	Recovered Origin = "recovered"
	// Guessed is grown on evidence that does not prove an OOM. Events call it grown.
	Guessed Origin = "guessed"
)

// Stamp is what a launch writes into the pod, so that later rounds know why it has its size.
type Stamp struct {
	OOMs   uint32
	Origin Origin
	// Runs is the number of runs that a learnt size rests on.
	Runs int
	// Declared is the primary container's declared limit in bytes. It is zero unless the task learns.
	Declared int64
}

// Launched is the pod or job of an attempt.
type Launched struct {
	Stamp
	Sizes Sizes
}

// BelowDeclared reports whether learning gave the primary container less than it declares.
func (l Launched) BelowDeclared() bool { return l.Sizes[Primary].Bytes() < l.Declared }

// Grown reports whether the size follows a kill, in this execution or in the one that it recovers.
func (l Launched) Grown() bool {
	return l.Origin == Grown || l.Origin == Guessed || l.Origin == Recovered
}
