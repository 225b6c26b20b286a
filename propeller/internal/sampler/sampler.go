// Package sampler fetches the peaks of ended containers from Prometheus, in the background.
package sampler

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/flyteorg/flyte/flytestdlib/logger"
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
)

// Request asks for the peak of a container that has ended.
type Request struct {
	usage.Container
	Started, Ended time.Time
	// Found is called from the background, if there is a peak to believe.
	Found func(usage.Peak)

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

	warnOfFallback sync.Once
}

// Start runs until ctx ends. It calls failed for each query that fails.
func Start(ctx context.Context, client *usage.Client, interval time.Duration, clock clock.Clock,
	failed func(error)) *Sampler {
	s := &Sampler{client: client, clock: clock, failed: failed}
	go func() {
		for wait := interval; ; {
			select {
			case <-ctx.Done():
				return
			case <-clock.After(wait):
			}
			// A request waits for one interval, so that Prometheus has scraped the container's last samples.
			batch, pods, more := s.take(clock.Now().Add(-interval))
			wait = interval
			if len(batch) == 0 {
				continue
			}
			safely.Run(ctx, "sampling peaks", func() {
				if s.sample(ctx, batch, pods) && more {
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
	request.askedAt = s.clock.Now()
	if len(s.waiting) < mostWaiting {
		s.waiting = append(s.waiting, request)
	}
}

// take returns the requests for one query, and whether more are ready.
func (s *Sampler) take(askedBefore time.Time) (batch []Request, pods []usage.PodPeriod, more bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, request := range s.waiting {
		if request.askedAt.After(askedBefore) {
			break
		}
		pods = append(pods, usage.PodPeriod{
			Namespace: request.Namespace, Name: request.Pod, From: request.Started, To: request.askedAt,
		})
	}
	count := s.client.Batch(pods)
	batch = slices.Clone(s.waiting[:count])
	s.waiting = slices.Delete(s.waiting, 0, count)
	return batch, pods[:count], count < len(pods)
}

func (s *Sampler) sample(ctx context.Context, batch []Request, pods []usage.PodPeriod) (answered bool) {
	peaks, err := s.client.Peaks(ctx, pods)
	if err != nil {
		s.failed(fmt.Errorf("%d runs have no sampled peak yet: %w", len(batch), err))
	} else if len(peaks) == 0 &&
		slices.ContainsFunc(batch, func(r Request) bool { return s.client.LongEnough(r.Ended.Sub(r.Started)) }) {
		s.failed(usage.ErrNoSeries)
	}
	for _, request := range batch {
		request.tries++
		peak := peaks[request.Container]
		if peak.FellBack {
			s.warnOfFallback.Do(func() { logger.Warnf(ctx, "flyte-oom: %s", usage.FellBack) })
		}
		if err != nil && request.tries < mostTries {
			s.Ask(request)
		} else if s.client.Believable(peak, request.Ended.Sub(request.Started)) {
			request.Found(peak)
		}
	}
	return err == nil
}
