package diagnose

import (
	"regexp"
	"slices"
	"strings"
)

const (
	// A wrapper ends with what the inner program printed last.
	longestTail = 64 << 10
	// mostWrappers bounds the work for a long chain of causes, and for wrappers in wrappers.
	mostWrappers = 8
)

var (
	colourPattern   = regexp.MustCompile("\x1b\\[[0-9;]*m")
	notebookPattern = regexp.MustCompile(`(?m)^\s*([\w.]+) +Traceback \(most recent call last\)\s*$`)
)

func tail(text string) string { return text[max(len(text)-longestTail, 0):] }

// unwrapped adds the exceptions that local causes quote in their messages, such as ShellTask's captured output,
// papermill's failed cell, Ray's remote task and Py4J's JVM.
func unwrapped(causes []raised) []raised {
	all := slices.Clone(causes)
	for i := 0; i < min(len(all), mostWrappers); i++ {
		if !all[i].isLocal() {
			continue
		}
		message := colourPattern.ReplaceAllString(tail(all[i].message), "")
		inner := failedCell(message)
		if len(inner) == 0 {
			inner = crashIn(message)
		}
		all[i].quotes = len(inner) > 0 && !inner[0].is(closing)
		all = slices.Insert(all, i+1, inner...)
	}
	return all
}

// failedCell reads IPython's traceback, which names the exception in a header and again at the end.
func failedCell(text string) []raised {
	headers := notebookPattern.FindAllStringSubmatchIndex(text, -1)
	if len(headers) == 0 {
		return nil
	}
	header := headers[len(headers)-1]
	exception := raised{name: text[header[2]:header[3]]}
	if at := strings.LastIndex(text[header[1]:], exception.name+":"); at >= 0 {
		exception.message = text[header[1]+at+len(exception.name)+1:]
	}
	// IPython leaves out the module.
	if exception.name == "OutOfMemoryException" && strings.Contains(exception.message, "Out of Memory Error") {
		exception.name = "duckdb." + exception.name
	}
	return []raised{exception}
}
