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
	// Request unless it learns, or has or may get another size.
	Declared plugin.Size
	// Resizable means that the pod may grow while it runs, but not for holding up to ExpectedPeak bytes.
	Resizable    bool
	ExpectedPeak int64
}

// Launched is the pod or job of an attempt.
type Launched struct {
	Stamp
	// Sizes leaves out the containers that a webhook has injected.
	Sizes Sizes
	// Began has the sizes at launch of the containers that have grown in place.
	Began Sizes
}

// AtLaunch undoes any growth in place.
func (l Launched) AtLaunch() Launched {
	for id, size := range l.Began {
		l.Sizes = l.Sizes.With(id, size)
	}
	l.Began = nil
	return l
}

// BelowDeclared reports whether learning gave the primary container less than it declares.
func (l Launched) BelowDeclared() bool { return l.Sizes[Primary].Bytes() < l.Declared.Limit }

// FreeTry reports whether learning chose the size. Such an attempt costs the task nothing if it fails.
func (l Launched) FreeTry() bool { return l.Origin == Learnt || l.AtLaunch().BelowDeclared() }

// Resized reports whether we chose the size.
func (l Launched) Resized() bool { return l.Origin != Declared && l.Origin != "" }
