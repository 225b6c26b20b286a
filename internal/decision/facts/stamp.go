package facts

import "github.com/flyte-oom/flyte-oom/plugin"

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
	// Declared is the primary container's declared size. Its Limit is zero unless the task learns, and its
	// Request unless it learns or is resized.
	Declared plugin.Size
}

// Launched is the pod or job of an attempt.
type Launched struct {
	Stamp
	// Sizes leaves out the containers that a webhook has injected.
	Sizes Sizes
}

// BelowDeclared reports whether learning gave the primary container less than it declares.
func (l Launched) BelowDeclared() bool { return l.Sizes[Primary].Bytes() < l.Declared.Limit }

// FreeTry reports whether learning chose the size. Such an attempt costs the task nothing if it fails.
func (l Launched) FreeTry() bool { return l.Origin == Learnt || l.BelowDeclared() }

// Resized reports whether we chose the size.
func (l Launched) Resized() bool { return l.Origin != Declared && l.Origin != "" }
