package advice

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
)

// Where puts the Override into words.
func (p Place) Where() string {
	if p.Override == "" {
		return "on the task"
	}
	return "in the override on " + p.Override
}

// Line is the Python that declares a size at the place.
func (a Advice) Line(size sizing.Size) string {
	if a.HasParts() && size.Limit > 0 {
		return a.sparkConf(size.Limit)
	}
	var arguments []string
	if size.Request > 0 {
		arguments = append(arguments, fmt.Sprintf("requests=Resources(mem=%q)", idl.FormatMemory(size.Request)))
	}
	if size.Limit > 0 {
		arguments = append(arguments, fmt.Sprintf("limits=Resources(mem=%q)", idl.FormatMemory(size.Limit)))
	}
	return strings.Join(arguments, ", ")
}

// sparkConf gives each part its share of a total. Only Spark has parts.
func (a Advice) sparkConf(total int64) string {
	var sum int64
	for _, part := range a.parts {
		sum += idl.MemoryBytes(part)
	}
	var entries []string
	for _, key := range slices.Sorted(maps.Keys(a.parts)) {
		share := float64(idl.MemoryBytes(a.parts[key])) * float64(total) / float64(max(sum, 1))
		entries = append(entries, fmt.Sprintf(`%q: "%.0fm"`, key, share/float64(idl.Mi)))
	}
	return "spark_conf={" + strings.Join(entries, ", ") + "}"
}

// HasParts reports whether the size is declared in a job's own settings, so that only its Line can be followed.
func (a Advice) HasParts() bool { return len(a.parts) > 0 }
