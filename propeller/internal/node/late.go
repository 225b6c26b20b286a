package node

import (
	"time"

	"github.com/flyteorg/flyte/flytepropeller/pkg/apis/flyteworkflow/v1alpha1"
	controllerconfig "github.com/flyteorg/flyte/flytepropeller/pkg/controller/config"
	lru "github.com/hashicorp/golang-lru/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyte-oom/flyte-oom/internal/engine"
)

// LateStarts lets an element's attempt start later than its map can store. The map gets the latest start that it
// can hold, and the real one is kept here. A restart of propeller loses that, which only gives the attempt more time.
type LateStarts struct {
	real *lru.Cache[types.NamespacedName, time.Time]
}

// NewLateStarts returns one that knows of none.
func NewLateStarts() LateStarts {
	starts, _ := lru.New[types.NamespacedName, time.Time](1 << 14) // It fails only for a size below one.
	return LateStarts{starts}
}

// Correct must see the element in each round, and between two attempts.
func (l LateStarts) Correct(n Node, now time.Time) {
	status, _ := n.status.(*v1alpha1.NodeStatus)
	longest := controllerconfig.GetConfig().ArrayNode.MaxDeltaTimestamp.Duration
	// A map is no older than its workflow, so nearly all rounds can skip the search.
	if !n.IsElement || now.Sub(n.context.ExecutionContext().GetCreationTimestamp().Time) < longest/2 {
		return
	}
	ofMap := statusOfMap(n)
	if ofMap == nil || ofMap.LastAttemptStartedAt == nil {
		return
	}
	switch latest := engine.LatestStart(ofMap.LastAttemptStartedAt.Time, longest); {
	case now.Add(roundTime).Before(latest):
	case status.LastAttemptStartedAt == nil:
		status.LastAttemptStartedAt = &metav1.Time{Time: latest}
	case !status.LastAttemptStartedAt.Time.Before(latest):
		// The map has stored a start, so it does not look at this one.
		started, known, _ := l.real.PeekOrAdd(PodName(n.Task), now)
		if !known {
			started = now
		}
		status.LastAttemptStartedAt = &metav1.Time{Time: started}
	}
}

// roundTime covers the moments until Flyte would set the start by its own clock.
const roundTime = 5 * time.Second
