package node

import (
	"reflect"
	"strings"
	"time"

	"github.com/flyteorg/flyte/flytepropeller/pkg/apis/flyteworkflow/v1alpha1"
	controllerconfig "github.com/flyteorg/flyte/flytepropeller/pkg/controller/config"
	"github.com/flyteorg/flyte/flytepropeller/pkg/controller/executors"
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
	// A map is no older than its workflow, which spares nearly all rounds the search.
	if !n.IsElement || now.Sub(n.context.ExecutionContext().GetCreationTimestamp().Time) < longest/2 {
		return
	}
	mapStarted := startOfMap(n)
	if mapStarted == nil {
		return
	}
	switch latest := engine.LatestStart(mapStarted.Time, longest); {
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

// startOfMap finds the map's status beside its siblings'. Asking the lookup for it would write to it, while other
// elements are being handled.
func startOfMap(n Node) *metav1.Time {
	var siblings map[v1alpha1.NodeID]*v1alpha1.NodeStatus
	lookup := embedded(n.context.ContextualNodeLookup(), "NodeLookup")
	if getter := embedded(lookup, "NodeStatusGetter"); getter != nil {
		lookup = getter
	}
	switch parent := lookup.(type) {
	case executors.FailureNodeLookup:
		return parent.FailureNodeStatus.GetLastAttemptStartedAt()
	case *v1alpha1.FlyteWorkflow:
		siblings = parent.Status.NodeStatus
	case *v1alpha1.NodeStatus:
		siblings = parent.SubNodeStatus
	}
	for _, sibling := range siblings {
		if sibling.ArrayNodeStatus != nil && sibling.OutputDir != "" && strings.HasPrefix(n.OutputDir().String(), sibling.OutputDir.String()+"/") {
			return sibling.LastAttemptStartedAt
		}
	}
	return nil
}

// embedded returns an exported field of one of Flyte's unexported types, or nil.
func embedded(owner any, name string) any {
	value := reflect.Indirect(reflect.ValueOf(owner))
	if value.Kind() != reflect.Struct {
		return nil
	}
	if field := value.FieldByName(name); field.IsValid() && field.CanInterface() {
		return field.Interface()
	}
	return nil
}
