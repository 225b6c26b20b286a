package follower

import (
	"time"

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
	s.hasGap = s.hasGap || now.Sub(s.changedAt) > longestGap
	s.sampledAt, s.changedAt = sample.At, now
	s.highest = max(s.highest, sample.Bytes)
	s.cpuSum += sample.CPU
	s.count++
}

// Use is a pod's highest bytes and its mean millicores.
type Use struct{ Highest, MeanCPU int64 }

// use is zero unless the samples cover the whole run up to now.
func (s *series) use(now time.Time) Use {
	if s.hasGap || s.count < leastSamples || now.Sub(s.changedAt) > longestGap {
		return Use{}
	}
	return Use{Highest: s.highest, MeanCPU: max(s.cpuSum/s.count, 1)}
}
