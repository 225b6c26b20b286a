package propeller

import (
	"context"
	"slices"
	"strings"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flytestdlib/logger"
	"google.golang.org/protobuf/proto"
	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine"
	"github.com/flyte-oom/flyte-oom/propeller/internal/attempts"
	"github.com/flyte-oom/flyte-oom/propeller/internal/report"
)

// reporter hands the engine's result to Flyte, and publishes it.
type reporter struct{ *round }

func (r reporter) Report(ctx context.Context, result engine.Result) {
	r.verdict = result.Verdict
	r.undecided = result.Undecided
	if result.Grant != nil && result.Lasting {
		r.node.GrantForGood(*result.Grant, r.now)
	} else if result.Grant != nil {
		r.node.Grant(*result.Grant)
	}
	if result.WakeAfter > 0 {
		r.plugin.alarms.AddAfter(r.node.Task.TaskExecutionMetadata().GetOwnerID(), result.WakeAfter)
	}
	summary := report.Summary{
		Mode: r.settings.Mode, Scope: r.scope, Node: r.node, Object: r.object, Workload: r.workload, Result: result,
		Uses: r.uses,
	}
	summary.WouldStart = r.wouldStart(result)
	if result.Launched.MayLower() {
		summary.MeanRequests = report.MeanRequests(r.attempt.Get().Requests, r.workload.PrimaryPod(), r.workload.Primary())
	}
	meanwhile := inPlace(r).news(summary) + report.NewsOfLosses(r.attempt, summary)
	summary.News = strings.Join(withoutEmpty([]string{result.Started, meanwhile, result.Reason}), ". ")
	recaller(r).teach(ctx, summary)

	phase := r.phaseAfter(result, meanwhile != "")
	r.transition = core.DoTransition(phase)
	if r.node.LastPhase == core.PhaseUndefined {
		r.plugin.metrics.Start(summary)
	}
	if phase.Phase().IsTerminal() {
		r.plugin.metrics.Count(summary)
	}
	if r.node.SendsEvent(phase) {
		summary.Notes = r.notesAfter(ctx, result)
		summary.Publish(phase)
	}
}

// wouldStart repeats what the launch has said, since flyteadmin keeps only the last report of a map's element.
func (r reporter) wouldStart(result engine.Result) sizing.Size {
	if !r.observes() || !r.node.IsElement {
		return result.WouldStart
	}
	if !result.Round.Created {
		r.attempt.Update(func(state *attempts.State) { state.WouldStart = result.WouldStart })
	}
	return r.attempt.Get().WouldStart
}

func (r reporter) notesAfter(ctx context.Context, result engine.Result) []string {
	notes := slices.Concat(r.remarks, r.restated, result.Notes)
	if r.unreadable != nil {
		logger.Warnf(ctx, "flyte-oom: %v", r.unreadable)
		r.plugin.metrics.Fault(report.UnreadableRecord)
		notes = append(notes, r.unreadable.Error()+"; going on without it")
	}
	return withoutEmpty(append(notes, r.notes...))
}

func withoutEmpty(texts []string) []string {
	return slices.DeleteFunc(texts, func(text string) bool { return text == "" })
}

func (r reporter) phaseAfter(result engine.Result, hasNews bool) core.PhaseInfo {
	phase := r.transition.Info()
	if result.Waiting != "" {
		phase = core.PhaseInfoWaitingForResourcesInfo(core.DefaultPhaseVersion, result.Waiting, nil)
	}
	version := core.DefaultPhaseVersion
	if r.node.LastPhase == core.PhaseRunning {
		version = r.node.LastVersion
	}
	switch {
	case result.Undecided && phase.Phase().IsTerminal():
		return core.PhaseInfoRunning(version, phase.Info())
	case result.Verdict != nil && !phase.Phase().IsSuccess(): // After a success, the verdict goes through the error file.
		// A pod that is pending or running would stay for ever.
		cleanUp := phase.CleanupOnFailure() || !phase.Phase().IsTerminal() ||
			r.workload.PrimaryPod().Status.Phase == v1.PodRunning
		return failure(*result.Verdict, cleanUp, phase.Info())
	case phase.Phase() == r.node.LastPhase && !phase.Phase().IsTerminal() && r.sendsOwnEvents(result):
		// Flyte sends an event only for a new version of a phase, and the stock plugin does not know of ours.
		version = max(r.node.LastVersion, phase.Version())
		if hasNews {
			version++
		}
		return phase.WithVersion(version)
	default:
		return phase
	}
}

// sendsOwnEvents reports whether an attempt may have news while its phase stays the same.
func (r reporter) sendsOwnEvents(result engine.Result) bool {
	hasLostPods := r.workload.Losses != nil && (result.Losing != "" || result.Round.Record.Ledger.HasOOM(r.node.Attempt))
	return hasLostPods || (r.policy.GetResize() && r.node.LastPhase == core.PhaseRunning)
}

func failure(verdict engine.Verdict, cleanUp bool, info *core.TaskInfo) (failed core.PhaseInfo) {
	switch {
	case verdict.Retry && cleanUp:
		failed = core.PhaseInfoRetryableFailureWithCleanup("", "", info)
	case verdict.Retry:
		failed = core.PhaseInfoRetryableFailure("", "", info)
	case cleanUp:
		failed = core.PhaseInfoFailureWithCleanup("", "", info)
	default:
		failed = core.PhaseInfoFailure("", "", info)
	}
	// No constructor takes both a whole error and the request for clean-up.
	proto.Merge(failed.Err(), verdict.Err)
	return failed
}
