// Package spark has what the commands know about Spark tasks. The plugin for them is in propeller/spark.
package spark

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/flyte-oom/flyte-oom/idl"
)

const (
	// TaskType is Flyte's. Such a task's plugin reads neither its resources nor a node's override of them.
	TaskType = "spark"
	// WhyUndeclared says why its template has no size.
	WhyUndeclared = "Spark takes its memory from spark_conf, which only the plugin's events show"
)

// Conf is the Python that gives each of a pod's parts its share of a new total.
func Conf(parts map[string]string, total int64) string {
	var sum int64
	for _, part := range parts {
		sum += idl.MemoryBytes(part)
	}
	var entries []string
	for _, key := range slices.Sorted(maps.Keys(parts)) {
		share := float64(idl.MemoryBytes(parts[key])) * float64(total) / float64(max(sum, 1))
		entries = append(entries, fmt.Sprintf(`%q: "%.0fm"`, key, share/float64(idl.Mi)))
	}
	return "spark_conf={" + strings.Join(entries, ", ") + "}"
}
