package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/flyte-oom/flyte-oom/admin"
	"github.com/flyte-oom/flyte-oom/cmd/flyte-oom/internal/advice"
	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
)

// printSizes ends the output of attempts with a line to paste into each task.
func printSizes(out *printer, history admin.History) {
	var tasks, lines []string
	runs := map[string][]advice.Run{}
	for _, run := range history.Tasks {
		if runs[run.Task] == nil {
			tasks = append(tasks, run.Task)
		}
		runs[run.Task] = append(runs[run.Task], runToAdviseOn(run))
	}
	heading := "Sizes that worked:"
	for _, task := range tasks {
		for _, given := range advice.For(runs[task]) {
			if cmp.Or(given.Size, given.Worked).Bytes() == 0 && given.Leak == "" {
				continue
			}
			if given.Size != given.Worked && (given.Size.Bytes() > 0 || given.Leak != "") {
				heading = "Sizes to declare:"
			}
			lines = append(lines, adviceLine(task, given))
		}
	}
	if len(lines) > 0 {
		lines = append([]string{"", heading}, lines...)
	}
	for _, line := range lines {
		out.line("%s", line)
	}
}

func runToAdviseOn(run admin.TaskRun) advice.Run {
	converted := advice.Run{
		Override: run.Override, Declared: sizing.Size{
			Request: idl.MemoryBytes(run.DeclaredRequest), Limit: idl.MemoryBytes(run.DeclaredLimit),
		},
	}
	for _, attempt := range run.Attempts {
		converted.Attempts = append(converted.Attempts, advice.Attempt{
			Succeeded: attempt.Outcome == succeeded, OutOfMemory: attempt.Outcome == admin.OutcomeOOM,
			Containers: attempt.Containers, Peak: idl.MemoryBytes(attempt.Peak), Sampled: attempt.PeakSampled,
			Seconds: attempt.Seconds, Ceiling: idl.MemoryBytes(attempt.Ceiling),
		})
	}
	return converted
}

func adviceLine(task string, given advice.Advice) string {
	size := cmp.Or(given.Size, given.Worked)
	if given.Size.Bytes() == 0 && given.Leak != "" {
		size = sizing.Size{}
	}
	remarks := []string{given.Leak, given.Grounds}
	if given.Grounds != "" && given.Worked.Limit > size.Limit && size.Limit > 0 {
		remarks = append(remarks, "it ran with "+given.Worked.String())
	}
	if given.Override != "" {
		remarks = append(remarks, given.Where())
	}
	line := fmt.Sprintf("  %s: %s", strings.Join(strings.Fields(task+" "+given.Group+" "+given.Name), " "),
		cmp.Or(given.Line(size), "?"))
	remarks = slices.DeleteFunc(remarks, func(remark string) bool { return remark == "" })
	if len(remarks) > 0 {
		line += "  # " + strings.Join(remarks, "; ")
	}
	return line
}
