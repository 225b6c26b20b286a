package propeller

import (
	"context"
	"strings"

	idlcore "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"google.golang.org/protobuf/proto"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
	"github.com/flyte-oom/flyte-oom/plugin/sizing"
)

// oomCode is stock Flyte's error code for an OOM, which alerts and dashboards already know.
const oomCode = "OOMKilled"

// judgement is how a failed attempt ends, and what its event says.
type judgement struct {
	verdict
	outcome
}

// judge decides a failed attempt and stores what the next one needs. The only error is a storeError.
func (r *round) judge(ctx context.Context, diagnosis diagnose.Diagnosis, stock verdict) (judgement, error) {
	if r.acts() && (len(diagnosis.Kills) > 0 || r.object == nil) {
		if err := r.loadRecord(ctx, r.attempt()); err != nil {
			return judgement{}, err
		}
	}
	decision := r.decide(ctx, diagnosis)
	result := judgement{stock, outcome{action: decision.Action, reason: decision.Reason, kills: diagnosis.Kills, growths: decision.Growths}}
	// An OOM counts even when no size changes.
	if r.enforced() && len(diagnosis.Kills) > 0 {
		if err := r.saveRecord(ctx, r.nextRecord(diagnosis.Kills, decision.Growths)); err != nil {
			return judgement{}, err
		}
	}

	switch {
	case !r.enforced():
		if len(diagnosis.Kills) > 0 {
			result.reason = "Observe mode, so nothing changes. If enforced: " + result.reason
		}
	case decision.Action == sizing.Keep:
		result.verdict, result.reason = r.keep(diagnosis, stock, decision.Reason)
	default:
		result.verdict = stock.replaced(oomCode, decision.Reason, decision.Action == sizing.Grow)
	}
	r.learnFromFailure(ctx, diagnosis)
	r.countFailure(diagnosis.Kills, decision)
	return result, nil
}

func (r *round) decide(ctx context.Context, diagnosis diagnose.Diagnosis) sizing.Decision {
	left := retriesLeft(r.node)
	failure := sizing.Failure{
		Diagnosis: diagnosis, Factor: idl.Factor(r.policy), Ceiling: r.ceiling(),
		LastTry: left == 0, NextIsLastTry: left == 1, Tried: r.triedSizes(),
	}
	if stamp := r.stamp(); stamp.declared > 0 && len(diagnosis.Kills) > 0 && r.histories != nil {
		learner, _ := r.learner(ctx, stamp.declared)
		failure.Learner, failure.LearntStart = &learner, stamp.origin == originLearnt
	}
	return sizing.Decide(failure)
}

// keep handles a failure that changes no size. Flyte's verdict stands, with two exceptions.
func (r *round) keep(diagnosis diagnose.Diagnosis, stock verdict, reason string) (verdict, string) {
	switch {
	case r.belowDeclared():
		// A killed child can look like any error, so the task gets the size that it asked for.
		reason = "Failed at " + r.primarySize().String() + ", below the declared size; retrying with " + idl.FormatMemory(r.stamp().declared)
		if stock.retry && willRetry(r.node, stock.err.GetKind()) {
			return stock, reason
		}
		return stock.replaced(stock.err.GetCode(), reason, true), reason
	case r.policy.GetOnlyOom() && diagnosis.OwnFailure && stock.retry:
		reason = "Not retried, since the policy has only-oom=true: " + reason
		return stock.replaced(stock.err.GetCode(), reason, false), reason
	case len(diagnosis.Kills) > 0:
		return stock, reason
	default:
		return stock, "Memory stays as it is: " + reason
	}
}

// replaced returns a user failure whose message puts reason ahead of Flyte's own.
func (v verdict) replaced(code, reason string, retry bool) verdict {
	err := &idlcore.ExecutionError{}
	if v.err != nil {
		err = proto.CloneOf(v.err)
	}
	err.Code, err.Kind = code, idlcore.ExecutionError_USER
	err.Message = strings.ToValidUTF8(strings.TrimSpace(reason+".\n\n"+err.GetMessage()), "?")
	return verdict{err: err, retry: retry}
}
