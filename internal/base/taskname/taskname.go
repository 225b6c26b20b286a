// Package taskname undoes the name that flytekit gives to a mapped task.
package taskname

import (
	"path"
	"regexp"
)

var mapped = regexp.MustCompile(`^(.*\.)?map_([^.]+)_[0-9a-f]{32}(-arraynode)?$`)

// Plain turns mail.map_send_<hash>-arraynode into mail.send. It leaves any other name alone.
func Plain(registered string) string { return mapped.ReplaceAllString(registered, "$1$2") }

// Matches takes a pattern for path.Match. A map matches by its task's name, and by its own.
func Matches(pattern, registered string) bool {
	plain, _ := path.Match(pattern, Plain(registered))
	own, _ := path.Match(pattern, registered)
	return plain || own || pattern == registered
}
