// Package resizer follows the memory of running pods in Prometheus, and wakes the workflow of one that nears
// its limit. It also remembers what each pod's user has been told.
package resizer

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"github.com/flyte-oom/flyte-oom/internal/engine/resize"
	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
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
	// Launched and Started stand in for a pod that is deleted.
	Launched workload.Launched
	Started  time.Time
}

// Notes is what earlier rounds have noted about a pod. A restart loses it, which costs a repeated message or call.
type Notes struct {
	Subject
	Obstacle string
}

type followed struct {
	Notes
	gaveUp bool
	told   []string
	// answer is how the last resize has turned out, until a round takes it.
	answer                *resize.Step
	firstAskedAt, askedAt time.Time
	samples               map[string]usage.Sample
	highest               int64
}

// Resizer is safe for concurrent use.
type Resizer struct {
	client *usage.Client
	clock  clock.PassiveClock
	wake   func(workflow types.NamespacedName)

	mu     sync.Mutex
	pods   map[types.NamespacedName]*followed
	isDown bool
}

// Start runs until ctx ends. It calls failed for each query that fails.
func Start(ctx context.Context, client *usage.Client, interval time.Duration, clock clock.WithTicker,
	wake func(types.NamespacedName), failed func(error)) *Resizer {
	r := &Resizer{client: client, clock: clock, wake: wake, pods: map[types.NamespacedName]*followed{}}
	ticker := clock.NewTicker(interval)
	go func() {
		defer ticker.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C():
			}
			safely.Run(ctx, "sampling running pods", func() {
				if err := r.sample(ctx); err != nil {
					failed(fmt.Errorf("no pod can be resized for now: %w", err))
				}
			})
		}
	}()
	return r
}

// Follow hands out each fresh sample above a trigger once. It reports false if the pod is to get no more resizes.
func (r *Resizer) Follow(pod Subject) (resize.Samples, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	known := r.pods[pod.Name]
	if known == nil {
		known = &followed{firstAskedAt: r.clock.Now()}
		r.pods[pod.Name] = known
	}
	known.Subject, known.askedAt = pod, r.clock.Now()
	samples := resize.Samples{Bytes: map[string]int64{}, IsDown: r.isDown, Highest: known.highest}
	for name, sample := range known.samples {
		if r.clock.Since(sample.At) < staleAfter {
			samples.Bytes[name] = sample.Bytes
		}
	}
	known.samples = nil
	return samples, !known.gaveUp
}

// Answer notes how a resize has turned out. It does nothing on a nil Resizer.
func (r *Resizer) Answer(pod types.NamespacedName, step resize.Step) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if known := r.pods[pod]; known != nil {
		known.answer = &step
		known.Obstacle, known.gaveUp = cmp.Or(step.Obstacle, known.Obstacle), known.gaveUp || step.GivesUp
	}
}

// TakeAnswer hands out each answer once. A nil Resizer has none.
func (r *Resizer) TakeAnswer(pod types.NamespacedName) (step resize.Step, found bool) {
	if r == nil {
		return step, false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if known := r.pods[pod]; known != nil && known.answer != nil {
		step, known.answer = *known.answer, nil
		return step, true
	}
	return step, false
}

// Obstruct notes what keeps a pod from growing.
func (r *Resizer) Obstruct(pod types.NamespacedName, obstacle string, givesUp bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if known := r.pods[pod]; known != nil {
		known.Obstacle, known.gaveUp = obstacle, known.gaveUp || givesUp
	}
}

// Tell reports whether the text is news to the pod's user. From then on it is not.
func (r *Resizer) Tell(pod types.NamespacedName, text string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	known := r.pods[pod]
	if known == nil || text == "" || slices.Contains(known.told, text) {
		return false
	}
	known.told = append(known.told, text)
	return true
}

// Recall is empty for a pod that is not followed, and on a nil Resizer.
func (r *Resizer) Recall(pod types.NamespacedName) Notes {
	if r == nil {
		return Notes{}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if known := r.pods[pod]; known != nil {
		return known.Notes
	}
	return Notes{}
}

// Forget does nothing on a nil Resizer.
func (r *Resizer) Forget(pod types.NamespacedName) {
	if r != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.pods, pod)
	}
}

func (r *Resizer) namespaces() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.pods, func(_ types.NamespacedName, known *followed) bool {
		return r.clock.Since(known.askedAt) > forgetAfter
	})
	namespaces := map[string]bool{}
	for name := range r.pods {
		namespaces[name.Namespace] = true
	}
	return slices.Collect(maps.Keys(namespaces))
}

// expectsSeries reports whether a pod has been followed for long enough to have been scraped.
func (r *Resizer) expectsSeries() bool {
	for _, known := range r.pods {
		if r.client.LongEnough(known.askedAt.Sub(known.firstAskedAt)) {
			return true
		}
	}
	return false
}

func (r *Resizer) sample(ctx context.Context) error {
	namespaces := r.namespaces()
	if len(namespaces) == 0 {
		return nil
	}
	latest, err := r.client.Latest(ctx, namespaces, r.clock.Now())

	r.mu.Lock()
	defer r.mu.Unlock()
	r.isDown = err != nil
	if err == nil && len(latest) == 0 && r.expectsSeries() {
		return usage.ErrNoSeries
	}
	for container, sample := range latest {
		known := r.pods[types.NamespacedName{Namespace: container.Namespace, Name: container.Pod}]
		if known != nil && container.Name == known.Primary {
			known.highest = max(known.highest, sample.Bytes)
		}
		if known == nil || known.gaveUp || r.clock.Since(sample.At) >= staleAfter {
			continue
		}
		if trigger, isOurs := known.Triggers[container.Name]; isOurs && sample.Bytes > trigger {
			if known.samples == nil {
				known.samples = map[string]usage.Sample{}
			}
			known.samples[container.Name] = sample
			r.wake(known.Workflow)
		}
	}
	return err
}
