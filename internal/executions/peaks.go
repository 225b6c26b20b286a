package executions

import (
	"context"
	"slices"
	"time"

	"github.com/flyte-oom/flyte-oom/internal/usage"
)

// slack allows for the clocks of nodes, which date the samples.
const slack = 5 * time.Minute

// Pod asks for what Prometheus knows of an attempt's primary container, and takes the answer.
type Pod struct {
	Name string
	// Primary is the container's name, if the task's template gives one.
	Primary  string
	From, To time.Time
	// Seconds is how long it ran. If that is zero, Sample fills in how long it was sampled for.
	Seconds float64
	// Peak stays zero unless there is one to believe.
	Peak int64
}

// Sample makes one query for each usage.BatchSize pods. flyteadmin does not tell a pod's namespace, so the
// usual one is only preferred where two have a pod of the same name.
func Sample(ctx context.Context, client *usage.Client, usualNamespace string, pods []*Pod, progress func(done int)) error {
	// Pods from the same time keep a query's window short.
	slices.SortFunc(pods, func(a, b *Pod) int { return a.From.Compare(b.From) })
	done := 0
	for batch := range slices.Chunk(pods, usage.BatchSize) {
		names, to := make([]string, len(batch)), batch[0].To
		for i, pod := range batch {
			if names[i] = pod.Name; pod.To.After(to) {
				to = pod.To
			}
		}
		peaks, err := client.Peaks(ctx, nil, names, batch[0].From.Add(-slack), to.Add(slack))
		if err != nil {
			return err
		}
		byPod := map[string][]usage.Container{}
		for container := range peaks {
			byPod[container.Pod] = append(byPod[container.Pod], container)
		}
		for _, pod := range batch {
			if container, found := pod.primaryAmong(byPod[pod.Name], usualNamespace); found {
				peak := peaks[container]
				if client.Believable(peak, time.Duration(pod.Seconds*float64(time.Second))) {
					pod.Peak = peak.Bytes
				}
				if pod.Seconds == 0 {
					pod.Seconds = max(peak.Span.Seconds(), 0)
				}
			}
		}
		done += len(batch)
		progress(done)
	}
	return nil
}

func (p *Pod) primaryAmong(containers []usage.Container, usualNamespace string) (usage.Container, bool) {
	// Flyte names the container after the pod, and flytekit's pod templates call it primary.
	for _, prefer := range []func(usage.Container) bool{
		func(c usage.Container) bool { return c.Namespace == usualNamespace },
		func(c usage.Container) bool { return c.Name == p.Primary || c.Name == p.Name },
		func(c usage.Container) bool { return c.Name == "primary" },
	} {
		if slices.ContainsFunc(containers, prefer) {
			containers = slices.DeleteFunc(slices.Clone(containers), func(c usage.Container) bool { return !prefer(c) })
		}
	}
	if len(containers) != 1 {
		return usage.Container{}, false
	}
	return containers[0], true
}
