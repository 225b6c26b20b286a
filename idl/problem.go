package idl

import (
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Problem is one mistake in a policy or a configuration.
type Problem struct {
	// Key is empty when the text as a whole is at fault.
	Key   string
	Value string
	// Detail says what is wrong and how to fix it.
	Detail string
}

func (p Problem) Error() string {
	if p.Key == "" {
		return p.Detail
	}
	key := shorten(p.Key)
	if quoted := strconv.Quote(key); quoted[1:len(quoted)-1] != key {
		key = quoted
	}
	return key + "=" + strconv.Quote(shorten(p.Value)) + ": " + p.Detail
}

// Problems is every mistake that was found.
type Problems []Problem

const maxProblemsShown = 20

func (ps Problems) Error() string {
	var lines []string
	for _, p := range ps[:min(len(ps), maxProblemsShown)] {
		lines = append(lines, p.Error())
	}
	if hidden := len(ps) - len(lines); hidden > 0 {
		lines = append(lines, "and "+strconv.Itoa(hidden)+" more")
	}
	return strings.Join(lines, "; ")
}

// OrNil returns ps as an error, or nil if it is empty.
//
// Deprecated: Only flyte-oom itself needs this. It keeps working, but do not build on it.
func (ps Problems) OrNil() error {
	if len(ps) == 0 {
		return nil
	}
	return ps
}

func shorten(text string) string {
	const most = 100
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "..."
}

// NormalKey spells a key the way that the documentation does: lower case, with "-" for "_".
//
// Deprecated: Only flyte-oom itself needs this. It keeps working, but do not build on it.
func NormalKey(key string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(key)), "_", "-")
}

// UnknownKey is the Detail for a key that is not among known. It suggests a near one.
//
// Deprecated: Only flyte-oom itself needs this. It keeps working, but do not build on it.
func UnknownKey(key string, known []string) string {
	for _, candidate := range known {
		if levenshtein.ComputeDistance(shorten(NormalKey(key)), candidate) <= 2 {
			return "unknown key; did you mean " + candidate + "?"
		}
	}
	return "unknown key; the keys are " + strings.Join(known, ", ")
}
