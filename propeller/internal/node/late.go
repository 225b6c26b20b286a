package node

import (
	"cmp"
	"time"

	"github.com/flyteorg/flyte/flytepropeller/pkg/apis/flyteworkflow/v1alpha1"
	controllerconfig "github.com/flyteorg/flyte/flytepropeller/pkg/controller/config"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyte-oom/flyte-oom/internal/engine"
	"github.com/flyte-oom/flyte-oom/propeller/internal/attempts"
)

// CorrectLateStart lets an element's attempt start later than its map can store. The map gets the latest start that
// it can hold, and the real one is kept in the attempt's state. It must see the element in each round, and between two
// attempts.
func (n Node) CorrectLateStart(attempt attempts.Attempt, now time.Time) {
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
		attempt.Update(func(state *attempts.State) { state.LateStart = cmp.Or(state.LateStart, now) })
		status.LastAttemptStartedAt = &metav1.Time{Time: attempt.Get().LateStart}
	}
}

// roundTime covers the moments until Flyte would set the start by its own clock.
const roundTime = 5 * time.Second
