package executions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/flyte-oom/flyte-oom/internal/usage"
)

// Why Sample has found no peak.
const (
	queryFailed = "the query to Prometheus failed"
	noSeries    = "Prometheus has no series for its pods"
	tooShort    = "its runs are too short to sample"
)

// PeakQuery asks for what Prometheus knows of an attempt's primary container, and takes the answer.
type PeakQuery struct {
	Name string
	// Primary is the container's name, if the task's template gives one.
	Primary string
	// UsualNamespace is preferred where two have a pod of this name. flyteadmin does not tell the real one.
	UsualNamespace string
	From, To       time.Time
	// Seconds is how long it ran. If that is zero, Sample fills in how long it was sampled for.
	Seconds float64
	// Peak stays zero unless there is one to believe. NoPeak then says why.
	Peak   int64
	NoPeak string
	// MeanCPU is in millicores. Sample fills it in with a peak, unless it is set.
	MeanCPU int64
}

// Sample asks in batches. A query that fails twice costs only its own pods, and is in the error.
func Sample(ctx context.Context, client *usage.Client, pods []*PeakQuery,
	progress func(done int)) (warnings []string, err error) {
	// Pods from the same time keep a query's window short.
	slices.SortStableFunc(pods, func(a, b *PeakQuery) int { return a.From.Compare(b.From) })
	asked := make([]usage.PodPeriod, len(pods))
	for i, pod := range pods {
		asked[i] = usage.PodPeriod{Name: pod.Name, From: pod.From, To: pod.To}
	}
	var faults []error
	fellBack := false
	for done := 0; done < len(pods) && ctx.Err() == nil; progress(done) {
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
			container, found := pod.primaryAmong(byPod[pod.Name])
			pod.take(client, peaks[container], found, err)
		}
		done = end
	}
	if fellBack {
		warnings = append(warnings, usage.FellBack)
	}
	return append(warnings, gapsAmong(pods)...), errors.Join(append(faults, ctx.Err())...)
}

func (p *PeakQuery) take(client *usage.Client, peak usage.Peak, found bool, err error) {
	ran := time.Duration(p.Seconds * float64(time.Second))
	switch {
	case err != nil:
		p.NoPeak = queryFailed
	case client.Believable(peak, ran):
		p.Peak, p.MeanCPU = peak.Bytes, cmp.Or(p.MeanCPU, peak.MeanCPU())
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
func gapsAmong(pods []*PeakQuery) []string {
	lacksSeries := func(pod *PeakQuery) bool { return pod.NoPeak == noSeries }
	first := slices.IndexFunc(pods, func(pod *PeakQuery) bool { return pod.Peak > 0 })
	switch {
	case first < 0 && slices.ContainsFunc(pods, lacksSeries):
		return []string{usage.ErrNoSeries.Error() + ", and that its retention reaches back to them"}
	case first > 0 && slices.ContainsFunc(pods[:first], func(pod *PeakQuery) bool {
		return lacksSeries(pod) && pod.To.Before(pods[first].From)
	}):
		return []string{fmt.Sprintf("Prometheus has no peak from before %s UTC; the period may be longer than its retention",
			pods[first].From.UTC().Format(time.DateTime))}
	default:
		return nil
	}
}

func (p *PeakQuery) primaryAmong(containers []usage.Container) (usage.Container, bool) {
	// Flyte names the container after the pod, and flytekit's pod templates call it primary.
	for _, prefer := range []func(usage.Container) bool{
		func(c usage.Container) bool { return c.Namespace == p.UsualNamespace },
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
