// Package sampler fetches the peaks of ended containers from Prometheus, in the background.
package sampler

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"github.com/flyte-oom/flyte-oom/internal/safely"
	"github.com/flyte-oom/flyte-oom/internal/usage"
)

const (
	// mostWaiting bounds the memory that an absent Prometheus costs. Further runs teach without a peak.
	mostWaiting = 20_000
	mostTries   = 3
	// pause is the least time between two queries.
	pause = time.Second
	// clockSkew is how far a node's clock, which dates its samples, may be from ours.
	clockSkew = 5 * time.Minute
)

// Request asks for the peak of a container that has ended.
type Request struct {
	usage.Container
	Started, Ended time.Time
	// Found is called from the background, if there is a peak to believe.
	Found func(peak int64)

	askedAt time.Time
	tries   int
}

// Sampler is safe for concurrent use.
type Sampler struct {
	client *usage.Client
	clock  clock.Clock
	failed func(error)

	mu      sync.Mutex
	waiting []Request
}

// Start runs until ctx ends. It calls failed for each query that fails.
func Start(ctx context.Context, client *usage.Client, interval time.Duration, clock clock.Clock, failed func(error)) *Sampler {
	s := &Sampler{client: client, clock: clock, failed: failed}
	go func() {
		for wait := interval; ; {
			select {
			case <-ctx.Done():
				return
			case <-clock.After(wait):
			}
			// A request waits for one interval, so that Prometheus has scraped the container's last samples.
			batch := s.take(clock.Now().Add(-interval))
			if wait = interval; len(batch) == 0 {
				continue
			}
			safely.Run(ctx, "sampling peaks", func() {
				if s.sample(ctx, batch) && len(batch) == usage.BatchSize {
					wait = min(pause, interval)
				}
			})
		}
	}()
	return s
}

// Ask never waits.
func (s *Sampler) Ask(request Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if request.askedAt = s.clock.Now(); len(s.waiting) < mostWaiting {
		s.waiting = append(s.waiting, request)
	}
}

func (s *Sampler) take(askedBefore time.Time) []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	ready := 0
	for ready < min(len(s.waiting), usage.BatchSize) && !s.waiting[ready].askedAt.After(askedBefore) {
		ready++
	}
	batch := slices.Clone(s.waiting[:ready])
	s.waiting = slices.Delete(s.waiting, 0, ready)
	return batch
}

func (s *Sampler) sample(ctx context.Context, batch []Request) (answered bool) {
	var namespaces, pods []string
	from := s.clock.Now()
	for _, request := range batch {
		if namespaces, pods = append(namespaces, request.Namespace), append(pods, request.Pod); request.Started.Before(from) {
			from = request.Started
		}
	}
	peaks, err := s.client.Peaks(ctx, namespaces, pods, from.Add(-clockSkew), s.clock.Now())
	if err != nil {
		s.failed(fmt.Errorf("%d runs have no sampled peak yet: %w", len(batch), err))
	} else if len(peaks) == 0 && slices.ContainsFunc(batch, func(r Request) bool { return s.client.LongEnough(r.Ended.Sub(r.Started)) }) {
		s.failed(usage.ErrNoSeries)
	}
	for _, request := range batch {
		if request.tries++; err != nil && request.tries < mostTries {
			s.Ask(request)
		} else if peak := peaks[request.Container]; s.client.Believable(peak, request.Ended.Sub(request.Started)) {
			request.Found(peak.Bytes)
		}
	}
	return err == nil
}
