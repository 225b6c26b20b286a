// Package spread summarises the samples of a benchmark.
package spread

import (
	"slices"
	"testing"
)

// Quantile interpolates between samples. q is from 0 to 1.
func Quantile(samples []float64, q float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	position := q * float64(len(sorted)-1)
	below := int(position)
	above := min(below+1, len(sorted)-1)
	return sorted[below] + (position-float64(below))*(sorted[above]-sorted[below])
}

// Median is the middle sample.
func Median(samples []float64) float64 { return Quantile(samples, 0.5) }

// Report gives the median and the quartiles as metrics.
func Report(b *testing.B, unit string, samples []float64) {
	b.ReportMetric(Median(samples), unit)
	b.ReportMetric(Quantile(samples, 0.25), unit+"-q1")
	b.ReportMetric(Quantile(samples, 0.75), unit+"-q3")
}
