package replay

import "github.com/flyte-oom/flyte-oom/internal/base/sizing"

// These are the milliseconds until the metrics API has given propeller a pod's first sample, and the second.
const (
	firstSampleAfter  = 30_000
	secondSampleAfter = 45_000
)

// workingSet is what a sample shows of a pod that uses so much. Cached files never take it past the limit.
func (o Options) workingSet(use, limit int64) int64 {
	return int64(min(float64(use)/(1-o.Cached), float64(limit)))
}

// peakOf is what the learner is told of a success that took so many milliseconds.
func (o Options) peakOf(run Run, limit int64, took float64) sizing.Peak {
	switch {
	case o.WithoutPeaks || (o.MetricsAPI && took < secondSampleAfter):
		return sizing.Peak{}
	case o.MetricsAPI:
		return sizing.Peak{Bytes: o.workingSet(run.Peak, limit), Source: sizing.MetricsAPI}
	default:
		return sizing.Peak{Bytes: run.Peak, Source: Sources[run.Sampled]}
	}
}
