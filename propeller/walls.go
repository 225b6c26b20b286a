package propeller

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/plugin"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
	"github.com/flyte-oom/flyte-oom/plugin/sizing"
)

// wall is something in the cluster that keeps a grown pod from running.
type wall struct {
	// name labels the metric.
	name string
	// obstacle and remedy go into the message.
	obstacle, remedy string
}

var (
	limitRangePattern = regexp.MustCompile(`maximum memory usage per (Container|Pod)|memory max limit to request ratio`)
	quotaPattern      = regexp.MustCompile(`exceeded quota.*requested:[^ ]* [^ ]*memory=`)
)

func (r *round) grown() bool {
	origin := r.stamp().origin
	return origin == originGrown || origin == originGuessed || origin == originRecovered
}

// refusal recognises a launch that the API server refused for its memory. A quota that is only full
// for now is no failure, so it does not come here.
func (r *round) refusal(phase core.PhaseInfo) (wall, bool) {
	if !phase.Phase().IsFailure() || !r.grown() {
		return wall{}, false
	}
	switch message := phase.Err().GetMessage(); {
	case limitRangePattern.MatchString(message):
		return wall{"limit-range", "a LimitRange refuses that size: " + message, "raise the LimitRange"}, true
	case quotaPattern.MatchString(message):
		return wall{"resource-quota", "a ResourceQuota can never hold that size: " + message, "raise the ResourceQuota"}, true
	default:
		return wall{}, false
	}
}

// checkScheduling ends an attempt that we made too large for every node.
func (r *round) checkScheduling(ctx context.Context, phase core.PhaseInfo) (core.Transition, bool) {
	timeout := r.settings.UnschedulableTimeout
	if (r.jobs == nil && phase.Phase() == core.PhaseRunning) || timeout == 0 {
		return core.Transition{}, false
	}
	learntLarger := r.stamp().origin == originLearnt && !r.belowDeclared()
	if !learntLarger && !r.grown() {
		return core.Transition{}, false
	}
	since, message := lackingMemory(r.pods(ctx))
	if message == "" {
		return core.Transition{}, false
	}
	if left := timeout - time.Since(since); left > 0 {
		r.wakeAfter(left)
		return core.Transition{}, false
	}
	obstacle := fmt.Sprintf("no node could hold that size for %s (plugins.oom.unschedulable-timeout): %s", idl.FormatDuration(timeout), message)
	if r.loadRecord(ctx, r.attempt()) != nil {
		return core.Transition{}, false
	}
	if learntLarger {
		return r.retryAsDeclared(ctx, obstacle, phase.Info())
	}
	return r.failAtWall(wall{"unschedulable", obstacle, "add larger nodes"}, phase.Info()), true
}

// lackingMemory returns the scheduler's complaint about a pod that fits on no node.
func lackingMemory(pods []diagnose.Attempt) (since time.Time, message string) {
	for _, attempt := range pods {
		for _, condition := range attempt.Pod.Status.Conditions {
			unschedulable := condition.Type == v1.PodScheduled && condition.Status == v1.ConditionFalse
			if unschedulable && strings.Contains(condition.Message, "Insufficient memory") {
				if since = condition.LastTransitionTime.Time; since.IsZero() {
					since = attempt.Pod.CreationTimestamp.Time
				}
				return since, condition.Message
			}
		}
	}
	return time.Time{}, ""
}

func (r *round) failAtWall(w wall, info *core.TaskInfo) core.Transition {
	cause := "OOMKilled in the recovered execution"
	if tried := r.triedSizes(); len(tried) > 0 {
		cause = "OOMKilled at " + strings.Join(tried, ", ")
	}
	reason := fmt.Sprintf("%s; the retry needs %s, but %s. Ask an operator to %s, or lower the policy's limit or factor",
		cause, r.describeSizes(), strings.TrimSuffix(w.obstacle, "."), w.remedy)
	phase := core.PhaseInfoFailureWithCleanup(oomCode, reason+".", info)
	r.publish(phase, outcome{action: sizing.Stop, reason: reason})
	r.countStop(w.name)
	return core.DoTransition(phase)
}

// retryAsDeclared gives up a learnt size. That is not the task's fault, so it spends a system retry.
func (r *round) retryAsDeclared(ctx context.Context, obstacle string, info *core.TaskInfo) (core.Transition, bool) {
	record := r.copyOfRecord()
	// An entry with no size keeps the history out of the next launch.
	setSize(record, plugin.ContainerID{}, plugin.Size{})
	if record.GetOomCount() == 0 || isElement(r.node) {
		record.LastAttempt = r.attempt()
	}
	if r.saveRecord(ctx, record) != nil {
		return core.Transition{}, false
	}
	reason := fmt.Sprintf("The learnt size is %s, but %s Retrying as declared", r.primarySize(), obstacle)
	phase := core.PhaseInfoSystemRetryableFailureWithCleanup("LearntSizeUnschedulable", reason+".", info)
	r.publish(phase, outcome{action: sizing.Keep, reason: reason})
	return core.DoTransition(phase), true
}
