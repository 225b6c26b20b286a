package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/flyte-oom/flyte-oom/idl"
	flyteoomv1 "github.com/flyte-oom/flyte-oom/idl/gen/flyteoom/v1"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine"
	"github.com/flyte-oom/flyte-oom/internal/engine/learn"
	"github.com/flyte-oom/flyte-oom/internal/settings"
	"github.com/flyte-oom/flyte-oom/internal/takeover"
)

// whyNothingGrows is empty if the plugin gets any task.
func (r *Result) whyNothingGrows(propeller *PropellerConfig, operator *settings.Config) string {
	switch {
	case propeller.stockImage() != "":
		return "propeller runs Flyte's own image, " + propeller.stockImage()
	case fmt.Sprint(propeller.Get("flyte", "propeller", "disabled")) == "true":
		return "flyte.propeller.disabled is true"
	case operator.DisabledEverywhere():
		return "plugins.oom.mode is disabled"
	case propeller.Get("tasks", "task-plugins") != nil && len(r.TaskTypes) == 0:
		return "the plugin is no task type's default, unless a plugin override names it"
	default:
		return ""
	}
}

// outlook says what will happen to tasks under a valid configuration. tightest is zero if no quota is below the
// ceiling.
func (r *Result) outlook(subject Subject, operator *settings.Config, policy *idl.Policy, ceiling sizing.Ceiling,
	tightest quota) []string {
	if why := r.whyNothingGrows(subject.Propeller, operator); why != "" {
		r.TaskTypes = nil
		return []string{"No task will grow, since " + why + "."}
	}
	var lines []string
	if covered := strings.Join(r.TaskTypes, ", "); covered != "" {
		if slices.ContainsFunc(Plugins[takeover.Pod], func(t string) bool { return slices.Contains(r.TaskTypes, t) }) {
			covered += ", and any other that Flyte runs as a pod"
		}
		lines = append(lines, "Covered task types: "+covered+".")
	}
	most, bound := ceiling.Bytes, ceiling.String()
	if tightest.bytes > 0 {
		most, bound = tightest.bytes, idl.FormatMemory(tightest.bytes)+", which is "+tightest.name
	}
	bound = "No task grows past " + bound + "."
	switch mode := operator.At(subject.Scope).Mode; {
	case mode != settings.Enforce:
		lines = append(lines, "Only tasks that an override gives the mode enforce will grow.", bound)
		if mode == settings.Observe && idl.Enabled(policy) && learn.Enabled(policy) {
			lines = append(lines, "The others keep a history, and start as declared.")
		}
		return lines
	case !idl.Enabled(policy):
		return append(lines, "Only tasks with a policy of their own will grow.", bound)
	}
	declared := cmp.Or(subject.Memory, min(1<<30, most))
	retries := max(subject.Retries, 0) + int(policy.GetRetries())
	reached := max(min(reachedAfter(retries, declared, policy, ceiling), most), declared)
	r.GrowsTo = idl.FormatMemory(reached)
	end := "where its retries end"
	if reached >= most {
		end = "where it has no more room"
	}
	return append(lines, fmt.Sprintf("A task that declares %s and retries=%d can reach %s, %s.",
		idl.FormatMemory(declared), max(subject.Retries, 0), r.GrowsTo, end), bound, learning(policy, operator))
}

func learning(policy *idl.Policy, operator *settings.Config) string {
	const raises = "A task that has grown starts its next run at the size that worked"
	source := "the metrics API"
	if operator.Prometheus != nil {
		source = "Prometheus"
	}
	switch {
	case !learn.Enabled(policy):
		return "Nothing is learnt, so every run starts as declared."
	case engine.LearnsRequest(policy) && policy.GetLearnCpu():
		return raises + ". Memory and CPU requests follow what runs use, as " + source + " measures it."
	case engine.LearnsRequest(policy):
		return raises + ". Memory requests follow what runs use, as " + source + " measures it."
	case policy.GetLearn() != flyteoomv1.Learn_LEARN_FIT:
		return raises + "."
	case operator.Prometheus == nil:
		return raises + ". Limits fall only for tasks that report their own peak, since no Prometheus is set."
	default:
		return raises + ". Limits and requests fall to what runs use, as Prometheus measures it."
	}
}

func reachedAfter(retries int, bytes int64, policy *idl.Policy, ceiling sizing.Ceiling) int64 {
	return sizing.Stepper{Factor: idl.Factor(policy), Ceiling: ceiling}.Steps(bytes, retries)
}
