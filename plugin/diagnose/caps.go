package diagnose

import (
	"regexp"
	"slices"
	"strings"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
)

// DuckDB gives what it has used and its cap, each in bytes or with a unit.
var duckDBCapPattern = regexp.MustCompile(`Out of Memory Error: .*\([\d.]+ ?[a-zA-Z]*/` + sizeWithUnit + ` used\)`)

// By default DuckDB takes 80% of the container's limit. It rounds the figure down to one decimal, and users who
// derive their own from the limit leave more room.
const leastDuckDBShare = 0.6

// duckDBCap returns the cap that DuckDB has run into, or zero, and whether that follows the container's limit. A cap
// above the limit does not: the kernel would have come first, unless one block was larger than the cap.
func (t trace) duckDBCap() (bytes int64, follows bool) {
	report := t.localReport
	for _, cause := range t.causes[:min(len(t.causes), mostWrappers)] {
		// dbt runs DuckDB in its own process, although it quotes a warehouse in the same classes.
		if strings.Contains(strings.ToLower(cause.name), "dbt") || slices.Contains(generalClasses, cause.name) {
			report += cause.text() + "\n"
		}
	}
	for line := range strings.Lines(report) {
		if match := duckDBCapPattern.FindStringSubmatch(clip(line)); match != nil {
			bytes = bytesIn(match[1:])
		}
	}
	limit := sizing.Actual(t.pod, t.container).Limit
	// DuckDB has read the limit before any resize.
	if launched := sizing.LaunchLimit(t.container); launched > 0 {
		limit = min(limit, launched)
	}
	return bytes, bytes > 0 && float64(bytes) >= leastDuckDBShare*float64(limit) && bytes <= limit
}

func duckDBHint(bytes int64) string {
	return "DuckDB ran into its own cap of " + idl.FormatMemory(sizing.WholeMi(bytes)) +
		", which does not follow the container's limit; raise or remove DuckDB's memory_limit"
}
