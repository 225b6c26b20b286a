// Package follower samples the use of running pods, and wakes the workflow of one that nears its limit.
package follower

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine/resize"
	"github.com/flyte-oom/flyte-oom/internal/history"
	"github.com/flyte-oom/flyte-oom/internal/safely"
	"github.com/flyte-oom/flyte-oom/internal/usage"
)

const (
	// staleAfter allows for the usual scrape interval of up to a minute.
	staleAfter = 90 * time.Second
	// forgetAfter drops an attempt that no round asks about, as when its workflow was deleted.
	forgetAfter = 30 * time.Minute
)

// Subject is an attempt to follow.
type Subject struct {
	Name, Workflow types.NamespacedName
	// Pods are those that run now.
	Pods []Pod
	// Triggers has the bytes above which each container of a lone pod needs a round, by name.
	Triggers map[string]int64
	// Task is the same for the attempts that learn together.
	Task history.Key
}

// Pod is one of an attempt's.
type Pod struct {
	Name, Group, Primary string
	// Created is the API server's date of the pod.
	Created time.Time
}

type followed struct {
	Subject
	firstAskedAt, askedAt time.Time
	samples               map[string]usage.Sample
	// series is keyed by pod, and keeps those that have ended.
	series map[string]*series
}

// Config says what to follow the pods with.
type Config struct {
	Source   usage.Source
	Kind     sizing.Source
	Interval time.Duration
	// SampledAfter is how long a pod must run to have a peak. It is a fault if it then has no sample. Zero asks for neither.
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

	mu       sync.Mutex
	attempts map[types.NamespacedName]*followed
	// running has the highest use among each task's pods.
	running map[history.Key]int64
	// failure is the last call's, or empty.
	failure string
}

// Start runs until ctx ends.
func Start(ctx context.Context, config Config, clock clock.WithTicker) *Follower {
	f := &Follower{
		Config: config, clock: clock, started: clock.Now().Truncate(time.Second),
		attempts: map[types.NamespacedName]*followed{},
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
func (f *Follower) Follow(attempt Subject) resize.Samples {
	f.mu.Lock()
	defer f.mu.Unlock()
	now, known := f.clock.Now(), f.attempts[attempt.Name]
	if known == nil {
		known = &followed{firstAskedAt: now, series: map[string]*series{}}
		f.attempts[attempt.Name] = known
	}
	known.Subject, known.askedAt = attempt, now
	samples := resize.Samples{Bytes: map[string]int64{}, IsDown: f.failure != ""}
	for _, pod := range attempt.Pods {
		if known.series[pod.Name] == nil {
			// A pod that is older than this process may have had its peak already.
			known.series[pod.Name] = &series{group: pod.Group, changedAt: now, hasGap: pod.Created.Before(f.started)}
		}
		samples.Highest = max(samples.Highest, known.series[pod.Name].highest)
	}
	for name, sample := range known.samples {
		if now.Sub(sample.At) < staleAfter {
			samples.Bytes[name] = sample.Bytes
		}
	}
	known.samples = nil
	return samples
}

// UsesOf is for an attempt that has just ended. Each group has the use of its pod with the highest peak.
func (f *Follower) UsesOf(attempt types.NamespacedName) map[string]sizing.Use {
	f.mu.Lock()
	defer f.mu.Unlock()
	uses, known := map[string]sizing.Use{}, f.attempts[attempt]
	if known == nil || f.clock.Since(known.firstAskedAt) < f.SampledAfter {
		return uses
	}
	for _, pod := range known.Pods {
		known.series[pod.Name].expect(f.clock.Now())
	}
	for _, pod := range known.series {
		if use := pod.use(f.Kind); use.Peak.Bytes > uses[pod.group].Peak.Bytes {
			uses[pod.group] = use
		}
	}
	return uses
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

// Forget is for an attempt that has ended.
func (f *Follower) Forget(attempt types.NamespacedName) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.attempts, attempt)
}

func (f *Follower) namespaces() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	maps.DeleteFunc(f.attempts, func(_ types.NamespacedName, known *followed) bool {
		return f.clock.Since(known.askedAt) > forgetAfter
	})
	namespaces := map[string]bool{}
	for name := range f.attempts {
		namespaces[name.Namespace] = true
	}
	return slices.Collect(maps.Keys(namespaces))
}

// expectsSeries reports whether a pod has been followed for long enough to have been scraped.
func (f *Follower) expectsSeries() bool {
	for _, known := range f.attempts {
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
	for _, known := range f.attempts {
		for _, pod := range known.Pods {
			f.take(known, pod, latest)
		}
	}
}

func (f *Follower) take(known *followed, pod Pod, latest map[usage.Container]usage.Sample) {
	sampleOf := func(container string) usage.Sample {
		return latest[usage.Container{Namespace: known.Name.Namespace, Pod: pod.Name, Name: container}]
	}
	// A running container holds some memory, so zero is no measurement.
	if sample := sampleOf(pod.Primary); sample.Bytes > 0 {
		known.series[pod.Name].add(sample, f.clock.Now())
		f.running[known.Task] = max(f.running[known.Task], known.series[pod.Name].highest)
	}
	for container, trigger := range known.Triggers {
		if sample := sampleOf(container); sample.Bytes > trigger && f.clock.Since(sample.At) < staleAfter {
			if known.samples == nil {
				known.samples = map[string]usage.Sample{}
			}
			known.samples[container] = sample
			f.Wake(known.Workflow)
		}
	}
}
