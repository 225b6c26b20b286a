package check

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/memory"
	"github.com/flyte-oom/flyte-oom/internal/settings"
)

// outlook says what will happen to tasks under a valid configuration. tightest is zero if no quota is below the
// ceiling.
func (r *Result) outlook(subject Subject, mode settings.Mode, policy *idl.Policy, ceiling memory.Ceiling,
	tightest quota) []string {
	if image := subject.Propeller.stockImage(); image != "" {
		r.TaskTypes = nil
		return []string{"No task will grow, since propeller runs Flyte's own image, " + image + "."}
	}
	var lines []string
	if subject.Propeller.Get("tasks", "task-plugins") != nil {
		lines = append(lines, "Covered task types: "+cmp.Or(strings.Join(r.TaskTypes, ", "), "none")+".")
	}
	most, bound := ceiling.Bytes, ceiling.String()
	if tightest.bytes > 0 {
		most, bound = tightest.bytes, idl.FormatMemory(tightest.bytes)+", which is "+tightest.name
	}
	switch {
	case mode != settings.Enforce:
		lines = append(lines, "Only tasks that an override gives the mode enforce will grow.")
	case !idl.Enabled(policy):
		lines = append(lines, "Only tasks with a policy of their own will grow.")
	default:
		declared := cmp.Or(subject.Memory, min(1<<30, most))
		retries := max(subject.Retries, 0) + int(policy.GetRetries())
		reached := max(min(reachedAfter(retries, declared, policy, ceiling), most), declared)
		r.GrowsTo = idl.FormatMemory(reached)
		end := "where its retries end"
		if reached >= most {
			end = "where it has no more room"
		}
		lines = append(lines, fmt.Sprintf("A task that declares %s and retries=%d can reach %s, %s.",
			idl.FormatMemory(declared), max(subject.Retries, 0), r.GrowsTo, end))
	}
	return append(lines, "No task grows past "+bound+".")
}

func reachedAfter(retries int, bytes int64, policy *idl.Policy, ceiling memory.Ceiling) int64 {
	return memory.Stepper{Factor: idl.Factor(policy), Ceiling: ceiling}.Steps(bytes, retries)
}
