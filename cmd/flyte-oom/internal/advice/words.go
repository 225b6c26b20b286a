package advice

import (
	"fmt"
	"strings"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/memory"
)

// Where puts the Override into words.
func (p Place) Where() string {
	if p.Override == "" {
		return "on the task"
	}
	return "in the override on " + p.Override
}

// Line is the Python that declares a size at the place.
func (p Place) Line(size memory.Size) string {
	var arguments []string
	if size.Request > 0 {
		arguments = append(arguments, fmt.Sprintf("requests=Resources(mem=%q)", idl.FormatMemory(size.Request)))
	}
	if size.Limit > 0 {
		arguments = append(arguments, fmt.Sprintf("limits=Resources(mem=%q)", idl.FormatMemory(size.Limit)))
	}
	return strings.Join(arguments, ", ")
}
