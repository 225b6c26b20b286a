package usage

import (
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	promconfig "github.com/prometheus/common/config"
	"github.com/prometheus/common/model"
)

const (
	// BatchSize is the most pods in one query.
	BatchSize = 200
	timeout   = time.Minute
	// mostSteps keeps the query for a run of many days affordable.
	mostSteps = 50_000
	// presence shows when a container was sampled, whatever the query is.
	presence = `timestamp(container_memory_working_set_bytes{$selector})`
)

// ErrNoSeries is for a caller that has asked about containers which Prometheus must have seen.
var ErrNoSeries = errors.New("no series in Prometheus matches our pods; check that it scrapes the kubelets' /metrics/cadvisor, with the labels namespace, pod and container")

// Client is safe for concurrent use.
type Client struct {
	api    promv1.API
	config Config
}

// NewClient makes no call.
func NewClient(config Config) (*Client, error) {
	transport, err := promconfig.NewRoundTripperFromConfig(config.HTTP, "flyte-oom")
	if err != nil {
		return nil, fmt.Errorf("bad HTTP settings for Prometheus: %w", err)
	}
	client, err := api.NewClient(api.Config{Address: config.Address, RoundTripper: transport})
	return &Client{promv1.NewAPI(client), config}, err
}

// Container names one in Prometheus.
type Container struct {
	Namespace, Pod, Name string
}

// Peak is the highest sample of a container. Its real peak may have fallen between two samples.
type Peak struct {
	Bytes int64
	// Span is the time from its first sample to its last. It is negative if that is not known.
	Span time.Duration
}

// Believable reports whether enough samples stand behind a peak. The first is taken during start-up.
// ran is the container's run time if that is known.
func (c *Client) Believable(peak Peak, ran time.Duration) bool {
	if peak.Span >= 0 {
		ran = peak.Span
	}
	return peak.Bytes > 0 && ran >= c.config.ShortestRun
}

// LongEnough reports whether a container that ran for so long must have been sampled.
func (c *Client) LongEnough(ran time.Duration) bool { return ran >= c.config.ShortestRun }

// Peaks makes one query for at most BatchSize pods. With no namespaces, it looks in all.
func (c *Client) Peaks(ctx context.Context, namespaces, pods []string, from, to time.Time) (map[Container]Peak, error) {
	window := max(to.Sub(from), time.Minute)
	step := max(c.config.ShortestRun/6, window/mostSteps, 100*time.Millisecond)
	over := func(function, expression string) string {
		return fmt.Sprintf("%s_over_time((%s)[%dms:%dms])", function, expression, window.Milliseconds(), step.Milliseconds())
	}
	selector := `container!="",container!="POD",` + matcher("pod", pods)
	if len(namespaces) > 0 {
		selector += "," + matcher("namespace", namespaces)
	}
	found, err := c.ask(ctx, selector, over("max", c.config.Query), over("max", presence)+" - "+over("min", presence), to)
	peaks := make(map[Container]Peak, len(found))
	for container, answer := range found {
		peaks[container] = Peak{Bytes: answer.bytes, Span: time.Duration(answer.seconds * float64(time.Second))}
	}
	return peaks, err
}

// Sample is a container's memory at one time.
type Sample struct {
	Bytes int64
	At    time.Time
}

// Latest makes one query for all containers in the namespaces. A sample with no date is taken to be of now.
func (c *Client) Latest(ctx context.Context, namespaces []string, now time.Time) (map[Container]Sample, error) {
	found, err := c.ask(ctx, `container!="",container!="POD",`+matcher("namespace", namespaces), c.config.Query, presence, now)
	samples := make(map[Container]Sample, len(found))
	for container, answer := range found {
		sample := Sample{answer.bytes, now}
		if answer.seconds >= 0 {
			sample.At = time.UnixMilli(int64(answer.seconds * 1000))
		}
		samples[container] = sample
	}
	return samples, err
}

// matcher quotes the names twice: for the regular expression, and for PromQL.
func matcher(label string, names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = regexp.QuoteMeta(name)
	}
	slices.Sort(quoted)
	return label + "=~" + strconv.Quote(strings.Join(slices.Compact(quoted), "|"))
}

// answer has negative seconds if Prometheus gave none.
type answer struct {
	bytes   int64
	seconds float64
}

// ask evaluates two expressions in one query. Of duplicate series, as from two scrapers or a restarted
// container, the highest counts. What is no sane number is dropped.
func (c *Client) ask(ctx context.Context, selector, bytes, seconds string, at time.Time) (map[Container]answer, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	const part = `label_replace(max by (namespace, pod, container) (%s), "unit", %q, "", "")`
	query := strings.ReplaceAll(fmt.Sprintf(part+" or "+part, bytes, "bytes", seconds, "seconds"), selectorMark, selector)
	value, _, err := c.api.Query(ctx, query, at)
	if err != nil {
		return nil, fmt.Errorf("asking Prometheus: %w", err)
	}
	vector, _ := value.(model.Vector)
	found := map[Container]answer{}
	for _, sample := range vector {
		if sample == nil || math.IsNaN(float64(sample.Value)) || sample.Value < 0 || sample.Value > 1<<60 {
			continue
		}
		container := Container{string(sample.Metric["namespace"]), string(sample.Metric["pod"]), string(sample.Metric["container"])}
		known, seen := found[container]
		if !seen {
			known.seconds = -1
		}
		if sample.Metric["unit"] == "seconds" {
			known.seconds = max(known.seconds, min(float64(sample.Value), math.MaxInt64/1e9/2))
		} else {
			known.bytes = max(known.bytes, int64(sample.Value))
		}
		found[container] = known
	}
	return found, nil
}
