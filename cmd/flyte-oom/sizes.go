package main

import (
	"cmp"
	"slices"
	"strings"

	"github.com/flyte-oom/flyte-oom/admin"
)

// printAdvice ends the output of attempts with a line to paste into each task.
func printAdvice(out *printer, history admin.History) {
	for i, given := range history.Advice {
		if i == 0 {
			out.line("")
			out.line("Sizes to declare:")
		}
		remarks := []string{given.Leak, given.Grounds}
		if given.Override != "" {
			remarks = append(remarks, "in the override on "+given.Override)
		}
		place := strings.Join(strings.Fields(given.Task+" "+given.Group+" "+given.Container), " ")
		line := place + ": " + cmp.Or(given.Line, "?")
		if remarks = slices.DeleteFunc(remarks, func(remark string) bool { return remark == "" }); len(remarks) > 0 {
			line += "  # " + strings.Join(remarks, "; ")
		}
		out.line("  %s", line)
	}
}
