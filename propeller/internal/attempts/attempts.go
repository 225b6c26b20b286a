// Package attempts holds what the rounds of one attempt tell each other.
package attempts

import (
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine"
	"github.com/flyte-oom/flyte-oom/internal/engine/resize"
	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
)

// most bounds the store, since a workflow that is deleted by force finalizes nothing.
const most = 1 << 16

// State is lost in a restart of propeller. That costs a repeated message or call, or a longer wait, and never a run.
// Copies share their maps and slices, so an update replaces those.
type State struct {
	// WouldStart is the size that observe mode has not given the attempt.
	WouldStart sizing.Size
	// LateStart is the real start of an element whose map cannot store it.
	LateStart time.Time
	// Waits has since when each pod has been kept from starting.
	Waits map[Wait]time.Time

	// Told has the news that the user has had, and LossesTold the number of a job's kills among it.
	Told       []string
	LossesTold int

	// Answer is how the last resize has turned out, until a round takes it.
	Answer *resize.Step
	// Obstacle keeps the pod from growing in place, and after GaveUp no resize follows.
	Obstacle string
	GaveUp   bool
	// Resized and RunsSince stand in for a pod that has grown in place, if it is deleted.
	Resized   *workload.Launched
	RunsSince time.Time

	// LoweredAt is the pod's resource version when its request was last patched. Unlowerable means that was refused.
	LoweredAt   string
	Unlowerable bool
	// Requests are those that the pod had before, oldest first.
	Requests []PastRequests
}

// Wait is a pod that has no node, or with Insufficient, one for which some nodes are too small.
type Wait struct {
	Pod          types.UID
	Insufficient bool
}

// PastRequests are what a pod requested until they were lowered.
type PastRequests struct {
	engine.Requests
	Until time.Time
}

// Key names an attempt. The name of an execution can be used again.
type Key struct {
	Workflow types.UID
	Pod      string
}

// Store is safe for concurrent use. An attempt takes no room until its first update.
type Store struct {
	mu     sync.Mutex
	states *lru.Cache[Key, State]
}

// NewStore returns an empty one.
func NewStore() *Store {
	states, _ := lru.New[Key, State](most) // It fails only for a size below one.
	return &Store{states: states}
}

// Attempt is one entry. It may be used after the round has ended.
type Attempt struct {
	store *Store
	key   Key
}

// Of returns an entry, which need not exist yet.
func (s *Store) Of(key Key) Attempt { return Attempt{s, key} }

// Len counts the entries.
func (s *Store) Len() int { return s.states.Len() }

// Get returns a copy.
func (a Attempt) Get() State {
	state, _ := a.store.states.Peek(a.key)
	return state
}

// Update changes the state in one step.
func (a Attempt) Update(change func(*State)) {
	a.store.mu.Lock()
	defer a.store.mu.Unlock()
	state := a.Get()
	change(&state)
	a.store.states.Add(a.key, state)
}

// Clear is for an attempt that has ended.
func (a Attempt) Clear() { a.store.states.Remove(a.key) }
