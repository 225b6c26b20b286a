package diagnose

import (
	"regexp"
	"slices"
	"strings"
)

// raised is one exception in a chain.
type raised struct {
	name    string
	message string
	link    link
}

// link is how an exception came from the one before it.
type link int

const (
	unlinked link = iota
	causedBy
	whileHandling
)

// named matches a whole name, with or without its module.
func (r raised) named(name string) bool {
	return r.name == name || strings.HasSuffix(r.name, "."+name)
}

// The patterns see no more of a line, or of the start of a message, than this.
const longestMessage = 4096

var (
	exceptionLinePattern = regexp.MustCompile(`^([\pL_][\pL\pN_$.<>]*(?:\(\w+\))?)(?::\s*(.*))?$`)
	jvmPattern           = regexp.MustCompile(`^(?:Exception in thread ".*?" |(?:Terminating|Aborting) due to |Exception: |(Caused by: ))?` +
		`([\pL_][\w$]*(?:\.[\w$]+)+)(?::\s*(.*)| thrown from the UncaughtExceptionHandler.*)?$`)
	cppNamePattern = regexp.MustCompile(`^[\w:]*`)
)

// causesInErrorFile returns the exceptions that count in flytekit's error message: the final one
// first, then its causes.
func causesInErrorFile(text string) []raised {
	trace, summary, _ := strings.Cut(strings.ReplaceAll(text, "\r\n", "\n"), "\nMessage:\n")
	chain := pythonChain(trace, summary == "")
	final, found := parseException(strings.TrimSpace(summary))
	if !found {
		if len(chain) == 0 {
			return causesInLog(text)
		}
		return causes(chain)
	}
	// The summary names the final exception. Whatever looks like a later one is part of its message.
	for i, exception := range slices.Backward(chain) {
		if exception.named(final.name) {
			chain[i].message = final.message
			return causes(chain[:i+1])
		}
	}
	if len(chain) == 0 {
		return []raised{final}
	}
	return append(causes(chain), final)
}

// causesInLog does the same for the last lines of a container's log.
func causesInLog(text string) []raised {
	if found := crashIn(text); len(found) > 0 {
		return found
	}
	text = strings.TrimSpace(text)
	if exception, ok := parseException(text[strings.LastIndexByte(text, '\n')+1:]); ok {
		return []raised{exception}
	}
	return nil
}

// crashIn finds the last report of a crash that Python, a JVM or C++ has printed.
func crashIn(text string) []raised {
	chain := causes(pythonChain(text, true))
	// A child process has printed its own report first.
	if len(chain) > 0 && !chain[0].named("CalledProcessError") {
		return chain
	}
	var found []raised
	last := ""
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(clip(line)); line == "" {
			continue
		}
		previous := last
		last = line
		if _, report, ok := strings.Cut(line, "terminate called after throwing an instance of '"); ok {
			found = []raised{{name: cppNamePattern.FindString(report)}}
		}
		// A JVM exception has a known prefix or is followed by its frames.
		if strings.HasPrefix(line, "at ") && !strings.HasPrefix(previous, "Caused by: ") {
			line = strings.TrimPrefix(previous, ": ") // Py4J writes that.
		} else if line = fromJVMPrefix(line); line == "" {
			continue
		}
		if match := jvmPattern.FindStringSubmatch(line); match != nil {
			if match[1] == "" {
				found = nil
			}
			found = append(found, raised{name: match[2], message: match[3]})
		}
	}
	return append(chain, found...)
}

// fromJVMPrefix drops what a wrapper has put before a JVM's report. It returns "" if the line has none.
func fromJVMPrefix(line string) string {
	for _, prefix := range []string{`Exception in thread "`, "Caused by: ", "Terminating due to ", "Aborting due to ", "Exception: java."} {
		if at := strings.Index(line, prefix); at >= 0 {
			return line[at:]
		}
	}
	return ""
}

// causes walks back from the final exception for as long as the earlier one is to blame.
func causes(chain []raised) []raised {
	var blamed []raised
	for _, exception := range slices.Backward(chain) {
		blamed = append(blamed, exception)
		// flytekit raises its wrapper inside an except block without naming a cause.
		wraps := exception.link == whileHandling && exception.named("TypeTransformerFailedError")
		if exception.link != causedBy && !wraps {
			break
		}
	}
	return blamed
}

// pythonChain reads a traceback, oldest exception first. In a log, a traceback that is not linked to
// the one before replaces it; in an error file, it is text in the message of the one before.
func pythonChain(text string, isLog bool) []raised {
	var (
		chain        []raised
		next         link
		frameIndent  = -1
		previous     string
		messageStart int
		offset       int
	)
	for line := range strings.Lines(text) {
		start := offset
		offset += len(line)
		content := strings.TrimSpace(clip(line))
		indent := len(line) - len(strings.TrimLeft(line, " \t"))
		separator := linkIn(content)
		switch {
		case content == "":
			continue
		case separator != unlinked:
			// A cause that was never raised has no frames.
			if exception, ok := parseException(previous); ok && len(chain) == 0 {
				chain = append(chain, exception)
			}
			next, frameIndent = separator, -1
		case strings.HasPrefix(content, "Traceback (most recent call last)"):
		case strings.HasPrefix(content, `File "`) && (isLog || next != unlinked || len(chain) == 0):
			frameIndent = indent
		case frameIndent >= 0 && indent >= frameIndent:
		case frameIndent >= 0 || next != unlinked:
			if exception, ok := parseException(content); ok {
				if exception.link = next; next == unlinked {
					chain = nil
				}
				chain = append(chain, exception)
				messageStart = start + indent + len(exception.name)
			}
			next, frameIndent = unlinked, -1
		case len(chain) > 0 && messageStart > 0:
			chain[len(chain)-1].message = text[min(messageStart, offset):offset]
		}
		previous = content
	}
	return chain
}

func linkIn(line string) link {
	switch line {
	case "The above exception was the direct cause of the following exception:":
		return causedBy
	case "During handling of the above exception, another exception occurred:":
		return whileHandling
	default:
		return unlinked
	}
}

// parseException reads "Name: message" at the start of text.
func parseException(text string) (raised, bool) {
	line, _, _ := strings.Cut(clip(text), "\n")
	match := exceptionLinePattern.FindStringSubmatch(strings.TrimSpace(line))
	if match == nil {
		return raised{}, false
	}
	_, message, _ := strings.Cut(text, match[1])
	return raised{name: match[1], message: strings.TrimLeft(message, ": ")}, true
}

func clip(text string) string { return text[:min(len(text), longestMessage)] }
