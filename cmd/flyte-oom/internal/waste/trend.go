package waste

import (
	"fmt"
	"slices"
	"time"
)

const (
	day      = 24 * time.Hour
	week     = 7 * day
	mostBars = 100
)

// trend is the memory held over the period. A run is spread evenly over its time.
type trend struct {
	Step, Top, From, To string
	Bars                []bar
}

// bar has its parts as percentages of the highest bar.
type bar struct {
	Title        string
	Wasted, Rest string
}

func trendOf(runs []*Run) trend {
	if len(runs) == 0 {
		return trend{}
	}
	first := runs[0].Attempts[0].From
	last := slices.MaxFunc(runs, func(a, b *Run) int { return a.Last().To.Compare(b.Last().To) }).Last().To
	name, step, layout := stepFor(last.Sub(first))
	first = first.Truncate(step)
	figures := make([]struct{ held, wasted float64 }, max(last.Sub(first), 0)/step+1)
	highest := 0.0
	for _, run := range runs {
		own := figuresOf([]*Run{run})
		from := run.Attempts[0].From.Sub(first)
		to := max(run.Last().To.Sub(first), from+1)
		for i := from / step; i*step < to && int(i) < len(figures); i++ {
			part := float64(min(to, (i+1)*step)-max(from, i*step)) / float64(to-from)
			figures[i].held += part * orZero(own.Held)
			figures[i].wasted += part * orZero(own.Wasted)
			highest = max(highest, figures[i].held)
		}
	}
	if highest == 0 {
		return trend{}
	}
	u := unitFor(highest)
	date := func(i int) string { return first.Add(time.Duration(i) * step).UTC().Format(layout) }
	percent := func(amount float64) string { return fmt.Sprintf("%.1f", 100*amount/highest) }
	drawn := trend{Step: name, Top: u.named(highest), From: date(0), To: date(len(figures) - 1)}
	for i, f := range figures {
		title := fmt.Sprintf("%s: held %s, wasted %s", date(i), u.named(f.held), u.named(f.wasted))
		drawn.Bars = append(drawn.Bars, bar{title, percent(f.wasted), percent(max(f.held-f.wasted, 0))})
	}
	return drawn
}

func stepFor(span time.Duration) (name string, step time.Duration, layout string) {
	switch {
	case span < mostBars*time.Hour:
		return "hour", time.Hour, time.DateOnly + " 15:04"
	case span < mostBars*day:
		return "day", day, time.DateOnly
	case span < mostBars*week:
		return "week", week, time.DateOnly
	default:
		return "year", 365 * day, time.DateOnly
	}
}
