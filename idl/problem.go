package idl

import (
	"strconv"
	"strings"

	"github.com/flyte-oom/flyte-oom/internal/base/scalar"
)

// Problem is one mistake in a policy or a configuration.
type Problem struct {
	// Key is empty when the text as a whole is at fault.
	Key string
	// Value is empty for a setting of propeller, where it may be a secret.
	Value string
	// Detail says what is wrong and how to fix it.
	Detail string
}

func (p Problem) Error() string {
	if p.Key == "" {
		return p.Detail
	}
	key := scalar.Shorten(p.Key)
	if quoted := strconv.Quote(key); quoted[1:len(quoted)-1] != key {
		key = quoted
	}
	if p.Value == "" {
		return key + ": " + p.Detail
	}
	return key + "=" + strconv.Quote(scalar.Shorten(p.Value)) + ": " + p.Detail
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

func (ps Problems) orNil() error {
	if len(ps) == 0 {
		return nil
	}
	return ps
}
