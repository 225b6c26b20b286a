package advice

import (
	"fmt"
	"strings"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/spark"
)

// Where puts the Override into words.
func (p Place) Where() string {
	if p.Override == "" {
		return "on the task"
	}
	return "in the override on " + p.Override
}

// Container is empty for a task's own.
func (p Place) Container() string { return strings.TrimSpace(p.Group + " " + p.Name) }

// Line is the Python that declares the size, or empty if that would change nothing. It always has the limit, since
// Flyte sets an undeclared one to the request.
func (a Advice) Line() string {
	switch {
	case a.Size.Limit == 0 || a.Size == a.Declared:
		return ""
	case a.HasParts():
		return spark.Conf(a.parts, a.Size.Limit)
	default:
		return fmt.Sprintf("requests=Resources(mem=%q), limits=Resources(mem=%q)", idl.FormatMemory(a.Size.Request),
			idl.FormatMemory(a.Size.Limit))
	}
}

// HasParts reports whether the size is declared in a job's own settings, so that only its Line can be followed.
func (a Advice) HasParts() bool { return len(a.parts) > 0 }

// Lowers reports whether the advice only takes away, which needs no explanation.
func (a Advice) Lowers() bool {
	return a.Size.Limit > 0 && a.Size.Limit <= a.Declared.Limit && a.Size.Request <= a.Declared.Request
}
