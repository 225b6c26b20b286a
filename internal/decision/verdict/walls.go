package verdict

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/decision/facts"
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

// Refused decides a launch that the API server has refused with the given message.
func Refused(attempt facts.Attempt, launched facts.Launched, message string) Outcome {
	switch {
	case !launched.Grown():
		return Outcome{}
	case limitRangePattern.MatchString(message):
		return wall{"limit-range", "a LimitRange refuses that size: " + message, "raise the LimitRange"}.stop(attempt, launched)
	case quotaPattern.MatchString(message):
		return wall{"resource-quota", "a ResourceQuota can never hold that size: " + message, "raise the ResourceQuota"}.stop(attempt, launched)
	default:
		return Outcome{}
	}
}

// Pending ends an attempt that we made too large for every node. Until then, it says when to look again.
func Pending(attempt facts.Attempt, launched facts.Launched, pods []diagnose.Attempt) (outcome Outcome, again time.Duration) {
	timeout := attempt.UnschedulableTimeout
	learntLarger := launched.Origin == facts.Learnt && !launched.BelowDeclared()
	since, message := lackingMemory(pods)
	if timeout == 0 || message == "" || (!learntLarger && !launched.Grown()) {
		return Outcome{}, 0
	}
	if left := timeout - attempt.Now.Sub(since); left > 0 {
		return Outcome{}, left
	}
	obstacle := fmt.Sprintf("no node could hold that size for %s (plugins.oom.unschedulable-timeout): %s", idl.FormatDuration(timeout), message)
	if !learntLarger {
		return wall{"unschedulable", obstacle, "add larger nodes"}.stop(attempt, launched), 0
	}
	// An entry with no size keeps the history out of the next launch.
	record := attempt.Record
	record.Sizes = record.Sizes.With(facts.Primary, plugin.Size{})
	reason := fmt.Sprintf("The learnt size is %s, but %s Retrying as declared", launched.Sizes[facts.Primary], obstacle)
	// It is not the task's fault, so it spends a system retry.
	err := &core.ExecutionError{Code: "LearntSizeUnschedulable", Message: reason + ".", Kind: core.ExecutionError_SYSTEM}
	return Outcome{Verdict: &Verdict{Err: err, Retry: true}, Action: sizing.Keep, Reason: reason, Record: &record}, 0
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

func (w wall) stop(attempt facts.Attempt, launched facts.Launched) Outcome {
	cause := "OOMKilled in the recovered execution"
	if tried := attempt.Record.TriedBefore(attempt.Number); len(tried) > 0 {
		cause = "OOMKilled at " + strings.Join(tried, ", ")
	}
	reason := fmt.Sprintf("%s; the retry needs %s, but %s. Ask an operator to %s, or lower the policy's limit or factor",
		cause, launched.Sizes, strings.TrimSuffix(w.obstacle, "."), w.remedy)
	return Outcome{Verdict: Verdict{}.replaced(OOMCode, reason, false), Action: sizing.Stop, Reason: reason, StoppedBy: w.name}
}
