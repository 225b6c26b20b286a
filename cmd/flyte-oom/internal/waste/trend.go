package waste

import (
	"fmt"
	"time"
)

const (
	day      = 24 * time.Hour
	week     = 7 * day
	mostBars = 100
)

// trend is the memory held over the period. A run counts where it started.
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
	last := runs[len(runs)-1].Attempts[0].From
	name, step, layout := stepFor(last.Sub(first))
	first = first.Truncate(step)
	figures := make([]Figures, last.Sub(first)/step+1)
	highest := 0.0
	for _, run := range runs {
		f := &figures[run.Attempts[0].From.Sub(first)/step]
		f.include(run)
		highest = max(highest, orZero(f.Held))
	}
	if highest == 0 {
		return trend{}
	}
	u := unitFor(highest)
	date := func(i int) string { return first.Add(time.Duration(i) * step).UTC().Format(layout) }
	percent := func(amount float64) string { return fmt.Sprintf("%.1f", 100*amount/highest) }
	drawn := trend{Step: name, Top: u.named(highest), From: date(0), To: date(len(figures) - 1)}
	for i, f := range figures {
		held, wasted := orZero(f.Held), orZero(f.Wasted)
		title := fmt.Sprintf("%s: held %s, wasted %s", date(i), u.named(held), u.named(wasted))
		drawn.Bars = append(drawn.Bars, bar{title, percent(wasted), percent(max(held-wasted, 0))})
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
