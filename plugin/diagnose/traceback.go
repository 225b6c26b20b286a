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
	// unframed means that it is only a last line that looks like an exception.
	unframed bool
	// quotes means that its message ends with another crash, which follows it in the list of causes.
	quotes bool
	// site is its traceback's last frame, after the line in which Python up to 3.8 says that its parser has failed.
	site string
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

const tracebackHeader = "Traceback (most recent call last)"

var (
	exceptionLinePattern = regexp.MustCompile(`^([\pL_][\pL\pN_$.<>]*(?:\(\w+\))?)(?::\s*(.*))?$`)
)

// causesInErrorFile returns the exceptions that count in flytekit's error message: the final one
// first, then its causes.
func causesInErrorFile(text string) []raised {
	text = strings.ReplaceAll(text, "\r\n", "\n")
	trace, summary, _ := strings.Cut(text, "\nMessage:\n")
	found := summarised(text, trace, summary)
	if len(found) > 0 && leadsOn(found) {
		found = append(found, behindPrefixes(trace)...)
	}
	return found
}

func summarised(text, trace, summary string) []raised {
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
	return lastLineOf(text)
}

func lastLineOf(text string) []raised {
	text = strings.TrimSpace(text)
	if exception, ok := parseException(text[strings.LastIndexByte(text, '\n')+1:]); ok {
		exception.unframed = true
		return []raised{exception}
	}
	return nil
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
		lead, frame  string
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
		case strings.HasPrefix(content, tracebackHeader):
			if lead = ""; strings.HasPrefix(previous, "s_push: ") {
				lead = previous
			}
		case strings.HasPrefix(content, `File "`) && (isLog || next != unlinked || len(chain) == 0):
			frameIndent, frame = indent, content
		case frameIndent >= 0 && indent >= frameIndent:
		case frameIndent >= 0 || next != unlinked:
			if exception, ok := parseException(content); ok {
				exception.link, exception.site = next, lead+"\n"+frame
				if next == unlinked {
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
