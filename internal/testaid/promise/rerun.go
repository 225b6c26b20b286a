package promise

import (
	"strings"

	idlcore "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
)

// checkRerun checks the fourth promise after a failed attempt. The failures that the size cannot have caused must
// end the run no later than they would on stock Flyte.
func (e *executor) checkRerun(a *attempt, launched workload.Launched) {
	if e.End != "" || e.round.Policy == nil || a.sizeMayBeToBlame(launched) {
		return
	}
	kind, retryable := idlcore.ExecutionError_USER, true // A timeout.
	if a.stock != nil {
		kind, retryable = a.stock.Err.GetKind(), a.stock.Retry
	}
	most := e.world.Task.Retries
	if kind == idlcore.ExecutionError_SYSTEM && !e.world.Cluster.IgnoreRetryCause {
		most = systemRetries
	} else {
		kind = idlcore.ExecutionError_USER
	}
	e.blameless[kind]++
	if !retryable || e.blameless[kind] > most {
		e.Slip = "a task ran again where Flyte would not, and its size was not to blame"
	}
}

// sizeMayBeToBlame goes by the pod's real size and by what really happened, and not by what the engine makes of them.
func (a *attempt) sizeMayBeToBlame(launched workload.Launched) bool {
	declared := a.world.Task.Declared
	if a.ending == nil {
		return launched.Chosen() // It has not run.
	}
	size := sizing.SizeOf(a.pod.Spec.Containers[0].Resources)
	if sizing.LaunchLimit(&a.pod.Spec.Containers[0]) < declared.Limit {
		return true
	}
	if a.stock == nil {
		return false // It has timed out.
	}
	switch a.ending.Mishap {
	case "":
		return !strings.HasSuffix(a.ending.Raised.GetMessage(), missingCheckpoint)
	case Sigkill:
		return a.round.Policy.GetSigkill() || size.Request < sizing.Scale(declared, size.Limit).Request-idl.Mi
	case SidecarRestart:
		return a.world.Task.SidecarNeed > 0
	default:
		return a.ending.Mishap == Eviction || a.ending.Mishap == NodeKill || a.ending.Mishap == DiskPressure
	}
}
