package executions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/usage"
)

// Why Sample has found no peak.
const (
	queryFailed = "the query to Prometheus failed"
	noSeries    = "Prometheus has no series for its pods"
	tooShort    = "its runs are too short to sample"
)

// peakQuery is an attempt to ask Prometheus about.
type peakQuery struct {
	*Attempt
	run *Run
}

// Sample fills in the peak of each success that has reported none, and the run time where that is unknown. It asks in
// batches. A query that fails twice costs only its own pods, and is in the error.
func Sample(ctx context.Context, client *usage.Client, runs []*Run,
	progress func(done, all int)) (warnings []string, err error) {
	var pods []peakQuery
	for _, run := range runs {
		for i, a := range run.Attempts {
			if a.Pod != "" && !a.Peak.IsExact() && !run.IsJob() && (a.Succeeded() || a.Seconds == 0) {
				pods = append(pods, peakQuery{&run.Attempts[i], run})
			}
		}
	}
	// Pods from the same time keep a query's window short.
	slices.SortStableFunc(pods, func(a, b peakQuery) int { return a.From.Compare(b.From) })
	asked := make([]usage.PodPeriod, len(pods))
	for i, pod := range pods {
		asked[i] = usage.PodPeriod{Name: pod.Pod, From: pod.From, To: pod.To}
	}
	var faults []error
	fellBack := false
	for done := 0; done < len(pods) && ctx.Err() == nil; progress(done, len(pods)) {
		end := done + client.Batch(asked[done:])
		peaks, err := client.Peaks(ctx, asked[done:end])
		if err != nil {
			peaks, err = client.Peaks(ctx, asked[done:end])
		}
		faults = append(faults, err)
		byPod := map[string][]usage.Container{}
		for container, peak := range peaks {
			byPod[container.Pod] = append(byPod[container.Pod], container)
			fellBack = fellBack || peak.FellBack
		}
		for _, pod := range pods[done:end] {
			container, found := pod.primaryAmong(byPod[pod.Pod])
			pod.take(client, peaks[container], found, err)
		}
		done = end
	}
	if fellBack {
		warnings = append(warnings, usage.FellBack)
	}
	return append(warnings, gapsAmong(pods)...), errors.Join(append(faults, ctx.Err())...)
}

func (p peakQuery) take(client *usage.Client, peak usage.Peak, found bool, err error) {
	ran := time.Duration(p.Seconds * float64(time.Second))
	switch {
	case err != nil:
		p.NoPeak = queryFailed
	case client.Believable(peak, ran):
		p.Peak = sizing.Peak{Bytes: max(peak.Bytes, p.Peak.Proven()), Source: sizing.Prometheus}
		p.MeanCPU = cmp.Or(p.MeanCPU, peak.MeanCPU())
	case !found && (ran == 0 || client.LongEnough(ran)):
		p.NoPeak = noSeries
	default:
		p.NoPeak = tooShort
	}
	if p.Seconds == 0 {
		p.Seconds = max(peak.Span.Seconds(), 0)
	}
}

// gapsAmong takes the pods oldest first. Not every server tells its retention, but each one shows it.
func gapsAmong(pods []peakQuery) []string {
	lacksSeries := func(pod peakQuery) bool { return pod.NoPeak == noSeries }
	first := slices.IndexFunc(pods, func(pod peakQuery) bool { return pod.Peak.Source == sizing.Prometheus })
	switch {
	case first < 0 && slices.ContainsFunc(pods, lacksSeries):
		return []string{usage.ErrNoSeries.Error() + ", and that its retention reaches back to them"}
	case first > 0 && slices.ContainsFunc(pods[:first], func(pod peakQuery) bool {
		return lacksSeries(pod) && pod.To.Before(pods[first].From)
	}):
		return []string{fmt.Sprintf("Prometheus has no peak from before %s UTC; the period may be longer than its retention",
			pods[first].From.UTC().Format(time.DateTime))}
	default:
		return nil
	}
}

func (p peakQuery) primaryAmong(containers []usage.Container) (usage.Container, bool) {
	// Flyte names the container after the pod, and flytekit's pod templates call it primary.
	for _, prefer := range []func(usage.Container) bool{
		func(c usage.Container) bool { return c.Namespace == p.run.UsualNamespace() },
		func(c usage.Container) bool { return c.Name == p.run.Primary || c.Name == p.Pod },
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
