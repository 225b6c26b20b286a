// Package follower follows the use of running pods, and wakes the workflow of one that nears its limit.
package follower

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"github.com/flyte-oom/flyte-oom/internal/engine/resize"
	"github.com/flyte-oom/flyte-oom/internal/history"
	"github.com/flyte-oom/flyte-oom/internal/safely"
	"github.com/flyte-oom/flyte-oom/internal/usage"
)

const (
	// staleAfter allows for the usual scrape interval of up to a minute.
	staleAfter = 90 * time.Second
	// forgetAfter drops a pod that no round asks about, as when its workflow was deleted.
	forgetAfter = 30 * time.Minute
)

// Subject is a running pod to follow.
type Subject struct {
	Name, Workflow types.NamespacedName
	// Triggers has the bytes above which each container needs a round, by name.
	Triggers map[string]int64
	Primary  string
	// Task is the same for the pods that learn together.
	Task history.Key
	// Created is the API server's date of the pod.
	Created time.Time
}

type followed struct {
	Subject
	firstAskedAt, askedAt time.Time
	samples               map[string]usage.Sample
	primary               series
}

// Config says what to follow the pods with.
type Config struct {
	Source   usage.Source
	Interval time.Duration
	// SampledAfter is how long a pod may run with no sample before that is a fault. Zero is for ever.
	SampledAfter time.Duration
	Wake         func(workflow types.NamespacedName)
	// Failed is called for each call that fails. isNew is false if the one before failed in the same way.
	Failed func(err error, isNew bool)
}

// Follower is safe for concurrent use.
type Follower struct {
	Config
	clock   clock.PassiveClock
	started time.Time

	mu   sync.Mutex
	pods map[types.NamespacedName]*followed
	// running has the highest use among each task's pods.
	running map[history.Key]int64
	// failure is the last call's, or empty.
	failure string
}

// Start runs until ctx ends.
func Start(ctx context.Context, config Config, clock clock.WithTicker) *Follower {
	f := &Follower{
		Config: config, clock: clock, started: clock.Now().Truncate(time.Second), pods: map[types.NamespacedName]*followed{},
	}
	ticker := clock.NewTicker(config.Interval)
	go func() {
		defer ticker.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C():
			}
			safely.Run(ctx, "sampling running pods", func() { f.Sample(ctx) })
		}
	}()
	return f
}

// Follow hands out each fresh sample above a trigger once.
func (f *Follower) Follow(pod Subject) resize.Samples {
	f.mu.Lock()
	defer f.mu.Unlock()
	known := f.pods[pod.Name]
	if known == nil {
		known = &followed{firstAskedAt: f.clock.Now()}
		// A pod that is older than this process may have had its peak already.
		known.primary = series{changedAt: f.clock.Now(), hasGap: pod.Created.Before(f.started)}
		f.pods[pod.Name] = known
	}
	known.Subject, known.askedAt = pod, f.clock.Now()
	samples := resize.Samples{Bytes: map[string]int64{}, IsDown: f.failure != "", Highest: known.primary.highest}
	for name, sample := range known.samples {
		if f.clock.Since(sample.At) < staleAfter {
			samples.Bytes[name] = sample.Bytes
		}
	}
	known.samples = nil
	return samples
}

// UseOf is for a pod that has just ended.
func (f *Follower) UseOf(pod types.NamespacedName) Use {
	f.mu.Lock()
	defer f.mu.Unlock()
	if known := f.pods[pod]; known != nil {
		return known.primary.use(f.clock.Now())
	}
	return Use{}
}

// Running returns the most bytes that a running pod of the task has used, or zero.
func (f *Follower) Running(task history.Key) int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.running[task]
}

// Failure says why the last call failed, or is empty.
func (f *Follower) Failure() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.failure
}

// Forget does nothing on a nil Follower.
func (f *Follower) Forget(pod types.NamespacedName) {
	if f != nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.pods, pod)
	}
}

func (f *Follower) namespaces() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	maps.DeleteFunc(f.pods, func(_ types.NamespacedName, known *followed) bool {
		return f.clock.Since(known.askedAt) > forgetAfter
	})
	namespaces := map[string]bool{}
	for name := range f.pods {
		namespaces[name.Namespace] = true
	}
	return slices.Collect(maps.Keys(namespaces))
}

// expectsSeries reports whether a pod has been followed for long enough to have been scraped.
func (f *Follower) expectsSeries() bool {
	for _, known := range f.pods {
		if f.SampledAfter > 0 && known.askedAt.Sub(known.firstAskedAt) >= f.SampledAfter {
			return true
		}
	}
	return false
}

// Sample asks the source now, unless no pod is followed.
func (f *Follower) Sample(ctx context.Context) {
	var latest map[usage.Container]usage.Sample
	var err error
	namespaces := f.namespaces()
	if len(namespaces) > 0 {
		latest, err = f.Source.Latest(ctx, namespaces, f.clock.Now())
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	f.running = map[history.Key]int64{}
	switch before := f.failure; {
	case err != nil:
		f.failure = err.Error()
		f.Failed(err, f.failure != before)
	case len(namespaces) > 0:
		f.failure = ""
		if len(latest) == 0 && f.expectsSeries() {
			f.Failed(usage.ErrNoSeries, true)
		}
	}
	for container, sample := range latest {
		if known := f.pods[types.NamespacedName{Namespace: container.Namespace, Name: container.Pod}]; known != nil {
			f.take(known, container.Name, sample)
		}
	}
}

func (f *Follower) take(known *followed, container string, sample usage.Sample) {
	if container == known.Primary {
		known.primary.add(sample, f.clock.Now())
		f.running[known.Task] = max(f.running[known.Task], known.primary.highest)
	}
	trigger, mayGrow := known.Triggers[container]
	if mayGrow && sample.Bytes > trigger && f.clock.Since(sample.At) < staleAfter {
		if known.samples == nil {
			known.samples = map[string]usage.Sample{}
		}
		known.samples[container] = sample
		f.Wake(known.Workflow)
	}
}
