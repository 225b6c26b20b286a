package diagnose

import (
	"regexp"
	"slices"
	"strings"
)

var (
	jvmPattern = regexp.MustCompile(
		`^(?:Exception in thread ".*?" |(?:Terminating|Aborting) due to |Exception: |(Caused by: ))?` +
			`([\pL_][\w$]*(?:\.[\w$]+)+)(?::\s*(.*)| thrown from the UncaughtExceptionHandler.*)?$`)
	// Each has the groups of jvmPattern: a mark of an inner exception, the name and the message.
	nativePatterns = []*regexp.Regexp{
		regexp.MustCompile(`()terminate called after throwing an instance of '([\w:]*)()`),         // C++
		regexp.MustCompile(`(?:Unhandled [Ee]xception[.:] |(---> ))(\w+(?:\.\w+)+)(?::\s*(.*))?$`), // .NET
		regexp.MustCompile(`()ERROR: (?:LoadError: )*(\w+Error)()\(\)$`),                           // Julia
	}
	// prefixPattern finds what stands before a Python frame, or the bar before a line of an ExceptionGroup.
	prefixPattern    = regexp.MustCompile(`^(.*?\S ?)  File "[^"]*", line \d|^(\s*\| )`)
	timestampPattern = regexp.MustCompile(`^\[?\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[\d.,:+Z]*\]? `)
)

// crashIn finds the last report of a crash. If that is a launcher's, its child's follows.
func crashIn(text string) (found []raised) {
	before := text
	for range mostWrappers {
		chain := causes(pythonChain(before, true))
		found = append(found, chain...)
		if len(chain) > 0 && !leadsOn(chain) {
			return found
		}
		header := strings.LastIndex(before, tracebackHeader)
		if len(chain) == 0 || header < 0 || chain[len(chain)-1].link != unlinked {
			break
		}
		before = before[:header]
	}
	return slices.Concat(found, behindPrefixes(text), nativeCrashIn(text))
}

// leadsOn reports whether the cause of a chain stands elsewhere in the text.
func leadsOn(chain []raised) bool {
	oldest := chain[len(chain)-1]
	return oldest.is(closing) || oldest.link == causedBy || strings.HasSuffix(oldest.name, "ExceptionGroup")
}

// behindPrefixes reads the tracebacks that have a prefix on each line: those of a job's ranks, which may be
// interleaved, and the members of an ExceptionGroup.
func behindPrefixes(text string) (found []raised) {
	var prefixes []string
	streams := map[string]*strings.Builder{}
	flush := func() {
		for _, prefix := range prefixes {
			stream := streams[prefix].String()
			chain := causes(pythonChain(stream, true))
			if len(chain) == 0 {
				chain = lastLineOf(stream) // An exception that was never raised has no frames.
			}
			found = append(found, chain...)
		}
		prefixes = nil
	}
	for line := range strings.Lines(tail(text)) {
		line = strings.TrimRight(clip(line), "\r\n")
		stamp := timestampPattern.FindString(line)
		if stamp != "" {
			line = "time " + line[len(stamp):]
		}
		if strings.Contains(line, "+-------") {
			flush() // The next member of a group has the same prefix.
			continue
		}
		if match := prefixPattern.FindStringSubmatch(line); match != nil && !slices.Contains(prefixes, match[1]+match[2]) &&
			len(prefixes) < mostRanks {
			prefix := match[1] + match[2]
			prefixes = append(prefixes, prefix)
			streams[prefix] = &strings.Builder{}
		}
		for _, prefix := range prefixes {
			if rest, has := strings.CutPrefix(line, prefix); has {
				streams[prefix].WriteString(rest + "\n")
			}
		}
	}
	flush()
	return found
}

const mostRanks = 16

// nativeCrashIn finds the last report that a JVM, C++, .NET or Julia has printed.
func nativeCrashIn(text string) (found []raised) {
	previous := ""
	for line := range strings.Lines(tail(text)) {
		line = strings.TrimSpace(clip(line))
		if line == "" {
			continue
		}
		if match := nativeException(line, previous); match != nil {
			if match[1] == "" {
				found = nil
			}
			found = append(found, raised{name: match[2], message: match[3]})
		}
		if what, has := strings.CutPrefix(line, "what():"); has && len(found) > 0 {
			found[len(found)-1].message = strings.TrimSpace(what)
		}
		previous = line
	}
	return found
}

func nativeException(line, previous string) []string {
	for _, pattern := range nativePatterns {
		if match := pattern.FindStringSubmatch(line); match != nil {
			return match
		}
	}
	// A JVM exception has a known prefix or is followed by its frames.
	if strings.HasPrefix(line, "at ") && !strings.HasPrefix(previous, "Caused by: ") {
		return jvmPattern.FindStringSubmatch(strings.TrimPrefix(previous, ": ")) // Py4J writes that.
	}
	for _, prefix := range []string{
		`Exception in thread "`, "Caused by: ", "Terminating due to ", "Aborting due to ", "Exception: java.",
	} {
		if at := strings.Index(line, prefix); at >= 0 {
			return jvmPattern.FindStringSubmatch(line[at:])
		}
	}
	return nil
}
