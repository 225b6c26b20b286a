// Package verdict decides how an attempt ends: whether it is retried, at what size, and what is
// remembered of it. It does no I/O and reads no clock.
package verdict

import (
	"strings"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"google.golang.org/protobuf/proto"

	"github.com/flyte-oom/flyte-oom/internal/decision/facts"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
	"github.com/flyte-oom/flyte-oom/plugin/sizing"
)

// OOMCode is stock Flyte's error code for an OOM, which alerts and dashboards already know.
const OOMCode = "OOMKilled"

// Verdict is how an attempt fails.
type Verdict struct {
	Err *core.ExecutionError
	// Retry allows a retry. Flyte makes one if any is left for the error's kind.
	Retry bool
}

// Outcome is a decision and its grounds.
type Outcome struct {
	// Verdict is nil if Flyte's own stands.
	Verdict *Verdict
	Action  sizing.Action
	// Reason is also set for an attempt that waits for a node.
	Reason  string
	Kills   []diagnose.Kill
	Growths []sizing.Growth
	// StoppedBy names what kept the task from growing, if that ends it.
	StoppedBy string
	// Rescued means that the task has succeeded after an OOM.
	Rescued bool
	// Record is what the next attempt needs to know. It is nil if nothing has changed.
	Record *facts.Record
	// Lesson is what later runs should know, or nil.
	Lesson *sizing.Observation
}

// explained adds a sentence to the reason, and to the verdict's message, which starts with the reason.
func (o Outcome) explained(sentence string) Outcome {
	reason := o.Reason + ". " + sentence
	if o.Verdict != nil {
		o.Verdict.Err.Message = strings.Replace(o.Verdict.Err.GetMessage(), o.Reason, reason, 1)
	}
	o.Reason = reason
	return o
}

// replaced returns a user failure whose message puts reason ahead of Flyte's own.
func (v Verdict) replaced(code, reason string, retry bool) *Verdict {
	err := &core.ExecutionError{}
	if v.Err != nil {
		err = proto.CloneOf(v.Err)
	}
	err.Code, err.Kind = code, core.ExecutionError_USER
	err.Message = strings.ToValidUTF8(strings.TrimSpace(reason+".\n\n"+err.GetMessage()), "?")
	return &Verdict{Err: err, Retry: retry}
}

// isSystemRetry reports whether Flyte makes another attempt, and spends a system retry on it.
func (v Verdict) isSystemRetry(attempt facts.Attempt) bool {
	return v.Retry && v.Err.GetKind() == core.ExecutionError_SYSTEM && attempt.HasSystemRetry()
}

// retried reports whether Flyte makes another attempt after this verdict.
func (v Verdict) retried(attempt facts.Attempt) bool {
	if v.Err.GetKind() == core.ExecutionError_SYSTEM && !attempt.Terms.Shared {
		return v.isSystemRetry(attempt)
	}
	return v.Retry && attempt.OwnRetries() > 0
}
