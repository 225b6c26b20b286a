package sizing

import "github.com/flyte-oom/flyte-oom/idl"

// Source is what has measured a peak. That decides what the peak can prove.
type Source string

// The sources. Their values are in events.
const (
	// Reported is the task's own figure, which is exact.
	Reported Source = "task"
	// Prometheus has samples, and a spike can fall between two. The need is at least the peak.
	Prometheus Source = "prometheus"
	// MetricsAPI has samples that also count cached files, so the need may be higher or lower.
	MetricsAPI Source = "metrics-api"
	// Eviction is such a sample that the node has acted on.
	Eviction Source = "eviction"
)

// Peak is the most memory that a source has seen in use. The zero value is unknown.
type Peak struct {
	Bytes  int64
	Source Source
}

// IsExact reports whether the peak is the need.
func (p Peak) IsExact() bool { return p.Bytes > 0 && p.Source == Reported }

// Proven is the bytes that were certainly needed, which may be zero.
func (p Peak) Proven() int64 {
	if p.Source == Reported || p.Source == Prometheus {
		return p.Bytes
	}
	return 0
}

// Figure is the peak in whole Mi, or empty.
func (p Peak) Figure() string { return idl.FormatMemory(WholeMi(p.Bytes)) }

// String says how sure the figure is, as in "about 347Mi".
func (p Peak) String() string {
	switch {
	case p.Bytes == 0 || p.Source == Reported:
		return p.Figure()
	case p.Source == Prometheus:
		return "at least " + p.Figure()
	default:
		return "about " + p.Figure()
	}
}

// PeakIn reads the three fields of a report that give a peak.
func PeakIn(exact, sampled, sampledBy string) Peak {
	if bytes := idl.MemoryBytes(exact); bytes > 0 {
		return Peak{bytes, Reported}
	}
	return Peak{idl.MemoryBytes(sampled), Source(sampledBy)}
}

// Fields undoes PeakIn.
func (p Peak) Fields() (exact, sampled, sampledBy string) {
	if p.Bytes == 0 || p.Source == Reported {
		return p.Figure(), "", ""
	}
	return "", p.Figure(), string(p.Source)
}

// Use is what a container has used.
type Use struct {
	Peak Peak
	// MeanCPU is in millicores, or zero if it is not known.
	MeanCPU int64
}
