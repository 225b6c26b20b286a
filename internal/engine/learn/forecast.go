package learn

import (
	"cmp"
	"math"
	"slices"
)

const (
	leastPairs       = 3
	leastCorrelation = 0.5
	neighbours       = 20
	// Past the largest input seen, a forecast gets beyondMargin more, up to mostBeyond times the highest peak.
	beyondMargin = 1.1
	mostBeyond   = 16
)

// pair is an input's size, and the peak in Mi that it led to.
type pair struct{ input, need float64 }

// forecast is the peak in Mi that an input will lead to.
type forecast struct {
	need float64
	// beyond is above one for an input larger than any seen: so many times the highest peak may be needed.
	beyond float64
}

// forecastFor reports false unless the inputs explain the peaks.
func forecastFor(input float64, history []Observation) (forecast, bool) {
	if !(input > 0) || math.IsInf(input, 0) {
		return forecast{}, false
	}
	pairs := make([]pair, 0, len(history))
	var highest, largest float64
	for _, o := range slices.Backward(history) {
		if o.need() > 0 && o.Input > 0 {
			pairs = append(pairs, pair{o.Input, float64(o.need())})
			highest, largest = max(highest, float64(o.need())), max(largest, o.Input)
		}
	}
	base, explains := baseOfLine(pairs)
	if !explains {
		return forecast{}, false
	}
	distance := func(p pair) float64 { return max(p.input/input, input/p.input) }
	slices.SortStableFunc(pairs, func(a, b pair) int { return cmp.Compare(distance(a), distance(b)) })
	nearest := pairs[:min(len(pairs), neighbours)]

	var scaled, flat, from, to float64
	for _, p := range nearest {
		scaled, flat = max(scaled, p.need*(base+input)/(base+p.input)), max(flat, p.need)
		from, to = min(cmp.Or(from, p.input), p.input), max(to, p.input)
	}
	if _, rises := baseOfLine(nearest); !rises && to > 2*from {
		return forecast{flat, 1}, true // Memory has stopped following the input here.
	}
	beyond := 1.0
	if input > largest {
		beyond = min(beyondMargin*(base+input)/(base+largest), mostBeyond)
	}
	return forecast{min(scaled, highest*beyond), beyond}, true
}

// baseOfLine fits need = slope × (base + input). base is what a run needs with no input, in the input's unit.
func baseOfLine(pairs []pair) (base float64, explains bool) {
	var meanInput, meanNeed, inputs, needs, both float64
	for _, p := range pairs {
		meanInput, meanNeed = meanInput+p.input/float64(len(pairs)), meanNeed+p.need/float64(len(pairs))
	}
	for _, p := range pairs {
		// As shares of their means, so that no square overflows.
		x, y := p.input/meanInput-1, p.need/meanNeed-1
		inputs, needs, both = inputs+x*x, needs+y*y, both+x*y
	}
	const rounding = 1e-12
	if len(pairs) < leastPairs ||
		!(inputs > rounding && needs > rounding && both >= leastCorrelation*math.Sqrt(inputs*needs)) {
		return 0, false
	}
	base = max(meanInput*(inputs/both-1), 0)
	return base, !math.IsInf(base, 0)
}
