package engine

import (
	"strings"

	idlcore "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"google.golang.org/protobuf/proto"

	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine/grow"
	"github.com/flyte-oom/flyte-oom/internal/engine/learn"
	"github.com/flyte-oom/flyte-oom/internal/engine/placement"
	"github.com/flyte-oom/flyte-oom/internal/engine/record"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
)

// OOMCode is stock Flyte's error code for an OOM, which alerts and dashboards already know.
const OOMCode = "OOMKilled"

const outOfDiskCode = "OutOfDisk"

func codeFor(lacked sizing.Resource) string {
	if lacked == sizing.Disk {
		return outOfDiskCode
	}
	return OOMCode
}

const (
	byRetries = "retries"
	bySandbox = "sandbox"
)

// Stops has each value of Outcome.StoppedBy.
var Stops = []string{
	string(sizing.PolicyCeiling), string(sizing.OperatorCeiling), string(sizing.PlatformCeiling),
	string(placement.LimitRange), string(placement.Quota), string(placement.Admission), string(placement.Unschedulable),
	byRetries, bySandbox,
}

// Verdict is how an attempt fails.
type Verdict struct {
	Err *idlcore.ExecutionError
	// Retry allows a retry. Flyte makes one if any is left for the error's kind.
	Retry bool
}

// Outcome is a decision and its grounds.
type Outcome struct {
	// Verdict is nil if Flyte's own verdict applies.
	Verdict *Verdict
	Action  grow.Action
	// Reason is also set for an attempt that waits for a node.
	Reason string
	// Cause says why a failure does not count as an OOM.
	Cause   string
	Kills   []diagnose.Kill
	Growths []grow.Growth
	// StoppedBy names what kept the task from growing.
	StoppedBy string
	// Free means that the plugin adds a retry, since a learnt size or a head start may have caused the failure.
	Free bool
	// LostToLearning means that a lowered request or limit is taken for the cause.
	LostToLearning bool
	// Resource is what ran out, if there are Kills or the task is stopped.
	Resource sizing.Resource
	// Rescued has what had run out before the task succeeded.
	Rescued []sizing.Resource
	// Record is what the next attempt needs to know. It is nil if nothing has changed.
	Record *record.Record
	// Lesson is what later runs should know, or nil.
	Lesson *learn.Observation

	unplaced bool
}

// replaced returns a user failure whose message puts reason ahead of Flyte's own.
func (v Verdict) replaced(code, reason string, retry bool) *Verdict {
	err := &idlcore.ExecutionError{}
	proto.Merge(err, v.Err)
	err.Code = code
	err.Kind = idlcore.ExecutionError_USER
	err.Message = strings.ToValidUTF8(strings.TrimSpace(reason+".\n\n"+err.GetMessage()), "?")
	return &Verdict{Err: err, Retry: retry}
}

// isSystemRetry reports whether Flyte makes another attempt, and spends a system retry on it.
func (v Verdict) isSystemRetry(r Round) bool {
	return v.Retry && v.Err.GetKind() == idlcore.ExecutionError_SYSTEM && r.attemptsLeft().hasSystemRetry
}

// retried reports whether Flyte makes another attempt after this verdict.
func (v Verdict) retried(r Round) bool {
	if v.Err.GetKind() == idlcore.ExecutionError_SYSTEM && !r.Limits.IgnoreRetryCause {
		return v.isSystemRetry(r)
	}
	return v.Retry && r.attemptsLeft().ownRetries > 0
}
