package waste

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// mostColumns bounds a chart's size. Beyond it, a column shows the worst of several runs.
const mostColumns = 40

// chart is that of one task. Its paths have one unit across for each column, and a hundred down.
type chart struct {
	Columns                        int
	Requests, Limits, Peaks, Kills string
	// Top is empty if there is nothing to draw.
	Top, From, To string
}

type worst struct{ request, limit, peak, kill int64 }

func chartOf(runs []*Run) chart {
	var columns []worst
	var top int64
	for some := range slices.Chunk(runs, (len(runs)+mostColumns-1)/mostColumns) {
		var w worst
		for _, run := range some {
			w.request = max(w.request, run.Last().Held)
			w.limit = max(w.limit, run.Last().Size.Limit)
			w.peak = max(w.peak, run.Peak())
			for _, pod := range run.Attempts {
				if pod.OutOfMemory {
					w.kill = max(w.kill, pod.Size.Limit)
				}
			}
		}
		columns = append(columns, w)
		top = max(top, w.limit, w.peak, w.kill)
	}
	if top == 0 {
		return chart{}
	}
	down := func(bytes int64) int { return 100 - int(100*float64(bytes)/float64(top)+0.5) }
	// steps joins columns of one height, which keeps the usual path short.
	steps := func(of func(worst) int64) string {
		var path strings.Builder
		for i, w := range columns {
			if i == 0 || down(of(w)) != down(of(columns[i-1])) {
				fmt.Fprintf(&path, "H%dV%d", i, down(of(w)))
			}
		}
		return fmt.Sprintf("%sH%d", &path, len(columns))
	}
	dots := func(of func(worst) int64) string {
		var path strings.Builder
		for i, w := range columns {
			if of(w) > 0 {
				fmt.Fprintf(&path, "M%d.5 %dh0", i, down(of(w)))
			}
		}
		return path.String()
	}
	const minutes = time.DateOnly + " 15:04"
	return chart{
		Columns:  len(columns),
		Requests: "M0 100" + steps(func(w worst) int64 { return w.request }) + "V100",
		Limits:   fmt.Sprint("M0 ", down(columns[0].limit)) + steps(func(w worst) int64 { return w.limit }),
		Peaks:    dots(func(w worst) int64 { return w.peak }),
		Kills:    dots(func(w worst) int64 { return w.kill }),
		Top:      Size(&top),
		From:     runs[0].Attempts[0].From.UTC().Format(minutes),
		To:       runs[len(runs)-1].Last().To.UTC().Format(minutes),
	}
}
