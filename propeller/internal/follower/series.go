package follower

import (
	"time"

	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/usage"
)

const (
	// longestGap allows for a metrics-server that scrapes once a minute, and needs two scrapes for a new pod.
	longestGap = 150 * time.Second
	// leastSamples are needed for a peak, since the first may be taken during start-up.
	leastSamples = 2
)

// series sums up the samples of one container. Gaps go by propeller's clock, since a node's may be off.
type series struct {
	group           string
	highest, cpuSum int64
	count           int64
	// sampledAt is the source's date of the last sample. changedAt is when that came, or when the series began.
	sampledAt, changedAt time.Time
	hasGap               bool
}

// add passes over a sample that the source has given before.
func (s *series) add(sample usage.Sample, now time.Time) {
	if !sample.At.After(s.sampledAt) {
		return
	}
	s.expect(now)
	s.sampledAt, s.changedAt = sample.At, now
	s.highest = max(s.highest, sample.Bytes)
	s.cpuSum += sample.CPU
	s.count++
}

// expect notes a time at which the pod was running.
func (s *series) expect(now time.Time) { s.hasGap = s.hasGap || now.Sub(s.changedAt) > longestGap }

// use is zero unless the samples cover the whole run.
func (s *series) use(source sizing.Source) sizing.Use {
	if s.hasGap || s.count < leastSamples {
		return sizing.Use{}
	}
	return sizing.Use{Peak: sizing.Peak{Bytes: s.highest, Source: source}, MeanCPU: (s.cpuSum + s.count - 1) / s.count}
}
