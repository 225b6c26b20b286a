// Package usage asks Prometheus, or Kubernetes' metrics API, what containers have used.
package usage

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	promconfig "github.com/prometheus/common/config"
)

// selectorMark stands for the label matchers in a query.
const selectorMark = "$selector"

// fallbackLabel is on the series that DefaultQuery takes from resident memory.
const fallbackLabel = "fallback"

// DefaultQuery is the memory that the kernel cannot reclaim. The working set alone counts files that were read
// twice, and resident memory alone misses memory-backed volumes. The latter serves where the kubelet is too old
// for the first term, since it errs low.
const DefaultQuery = `(container_memory_working_set_bytes{$selector}` +
	` - container_memory_total_active_file_bytes{$selector})` +
	` or ignoring (` + fallbackLabel + `) label_replace(container_memory_rss{$selector}, "` + fallbackLabel +
	`", "rss", "", "")`

// Config says how to ask.
type Config struct {
	Address string
	HTTP    promconfig.HTTPClientConfig
	// Query gives bytes by namespace, pod and container.
	Query string
	// ShortestRun is how long a container must have been sampled for its peak to count.
	ShortestRun time.Duration
	// Interval is how often propeller asks.
	Interval time.Duration
}

// NewConfig has the defaults, and no address.
func NewConfig() Config {
	return Config{
		HTTP: promconfig.DefaultHTTPClientConfig, Query: DefaultQuery, ShortestRun: time.Minute, Interval: 15 * time.Second,
	}
}

// CheckAddress returns an error that gives the fix.
func CheckAddress(address string) error {
	if parsed, err := url.Parse(address); err != nil || (parsed.Scheme != "http" && parsed.Scheme != "https") ||
		parsed.Host == "" {
		return errors.New("must be a URL such as http://prometheus.monitoring:9090")
	}
	return nil
}

// CheckQuery returns an error that gives the fix.
func CheckQuery(query string) error {
	if !strings.Contains(query, selectorMark) {
		return fmt.Errorf("must have %[1]s where the label matchers go, as in container_memory_rss{%[1]s}", selectorMark)
	}
	return nil
}
