package usage

import (
	"context"
	"errors"
	"math"
	"time"
)

// FellBack is for a caller that has met a Peak from the fallback.
const FellBack = "Prometheus lacks container_memory_total_active_file_bytes, so peaks come from " +
	"container_memory_rss, which misses /dev/shm; have it scrape that metric too"

// ErrNoSeries is for a caller that has asked about containers which Prometheus must have seen.
var ErrNoSeries = errors.New("no series in Prometheus matches our pods; check that it scrapes the kubelets' " +
	"/metrics/cadvisor, with the labels namespace, pod and container")

// Client is safe for concurrent use.
type Client struct {
	server server
	config Config
}

// NewClient makes no call.
func NewClient(config Config) (*Client, error) {
	server, err := connect(config)
	return &Client{server, config}, err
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
	// FellBack means that the default query had only resident memory to go by.
	FellBack bool
	// CPUSeconds is what it had used by its last sample, or zero.
	CPUSeconds float64
}

// MeanCPU is in millicores, or zero. It errs high, since the container started before its first sample.
func (p Peak) MeanCPU() int64 {
	if p.CPUSeconds <= 0 || p.Span <= 0 {
		return 0
	}
	return int64(math.Ceil(min(1000*p.CPUSeconds/p.Span.Seconds(), math.MaxInt32)))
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

// Peaks makes one query, unless a pod has run for days. Batch says how many pods it can be for.
func (c *Client) Peaks(ctx context.Context, pods []PodPeriod) (map[Container]Peak, error) {
	peaks := map[Container]Peak{}
	for end, window := range c.windows(pods) {
		found, err := c.ask(ctx, c.peaksQuery(pods, window), end)
		if err != nil {
			return nil, err
		}
		for container, answer := range found {
			if answer.bytes == 0 {
				continue
			}
			peak := peaks[container]
			peak.Bytes = max(peak.Bytes, answer.bytes)
			peak.Span += time.Duration(answer.seconds * float64(time.Second))
			peak.FellBack = peak.FellBack || !answer.exact
			peak.CPUSeconds = max(peak.CPUSeconds, answer.cpuSeconds)
			peaks[container] = peak
		}
	}
	return peaks, nil
}

// Source has the present use of running containers.
type Source interface {
	Latest(ctx context.Context, namespaces []string, now time.Time) (map[Container]Sample, error)
}

// Sample is a container's use at one time. CPU is in millicores, and only the metrics API gives it.
type Sample struct {
	Bytes, CPU int64
	At         time.Time
}

// Latest asks for all containers in the namespaces. A sample with no date is taken to be of now.
func (c *Client) Latest(ctx context.Context, namespaces []string, now time.Time) (map[Container]Sample, error) {
	samples := map[Container]Sample{}
	for _, query := range c.latestQueries(namespaces) {
		found, err := c.ask(ctx, query, now)
		if err != nil {
			return nil, err
		}
		for container, answer := range found {
			sample := Sample{Bytes: answer.bytes, At: now}
			if answer.seconds >= 0 {
				sample.At = time.UnixMilli(int64(answer.seconds * 1000))
			}
			samples[container] = sample
		}
	}
	return samples, nil
}

// answer has negative seconds if Prometheus gave none.
type answer struct {
	bytes               int64
	seconds, cpuSeconds float64
	// exact means that some series was not the fallback's.
	exact bool
}

// ask lets the highest of duplicate series count, as from two scrapers or a restarted container. What is no
// sane number is dropped.
func (c *Client) ask(ctx context.Context, query string, at time.Time) (map[Container]answer, error) {
	vector, err := c.server.query(ctx, query, at)
	found := map[Container]answer{}
	for _, sample := range vector {
		if sample == nil || math.IsNaN(float64(sample.Value)) || sample.Value < 0 || sample.Value > 1<<60 {
			continue
		}
		container := Container{string(sample.Metric["namespace"]), string(sample.Metric["pod"]),
			string(sample.Metric["container"])}
		known, seen := found[container]
		if !seen {
			known.seconds = -1
		}
		switch sample.Metric["unit"] {
		case "seconds":
			known.seconds = max(known.seconds, min(float64(sample.Value), math.MaxInt64/1e9/2))
		case "cpu":
			known.cpuSeconds = max(known.cpuSeconds, float64(sample.Value))
		default:
			known.bytes = max(known.bytes, int64(sample.Value))
			known.exact = known.exact || sample.Metric[fallbackLabel] == ""
		}
		found[container] = known
	}
	return found, err
}
