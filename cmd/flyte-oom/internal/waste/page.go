package waste

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/ptr"
)

//go:embed page.html
var pageSource string

var page = template.Must(template.New("page").Funcs(template.FuncMap{"size": Size, "amount": amount, "chart": chartOf}).Parse(pageSource))

// WriteHTML writes one page that needs no other file and runs no script.
func (r Report) WriteHTML(to io.Writer) error { return page.Execute(to, r) }

// The plot's area within the picture in page.html.
const (
	plotLeft, plotWidth = 56, 496
	plotTop, plotHeight = 10, 130
	// mostColumns bounds a chart's size. Beyond it, a column shows the worst of several runs.
	mostColumns = 200
)

type point struct{ X, Y float64 }

type chart struct {
	// Limits and Requests are SVG paths.
	Limits, Requests string
	Peaks, Kills     []point
	Top, Middle      string
	From, To         string
}

// column is one run, or the worst of several.
type column struct{ request, limit, peak, kill int64 }

func chartOf(task Task) chart {
	var columns []column
	top := int64(0)
	for runs := range slices.Chunk(task.runs, (len(task.runs)+mostColumns-1)/mostColumns) {
		var c column
		for _, run := range runs {
			c.request, c.limit, c.peak = max(c.request, run.last().Size.Request), max(c.limit, run.last().Size.Limit), max(c.peak, run.peak())
			for _, attempt := range run.Attempts {
				if attempt.OutOfMemory {
					c.kill = max(c.kill, attempt.Size.Limit)
				}
			}
		}
		columns, top = append(columns, c), max(top, c.limit, c.peak, c.kill)
	}
	if top == 0 {
		return chart{}
	}

	const day = time.DateOnly + " 15:04"
	drawn := chart{
		Top: Size(&top), Middle: Size(ptr.To(top / 2)),
		From: task.runs[0].Attempts[0].From.UTC().Format(day), To: task.runs[len(task.runs)-1].last().To.UTC().Format(day),
	}
	var limits, requests strings.Builder
	width := float64(plotWidth) / float64(len(columns))
	height := func(bytes int64) float64 { return plotTop + plotHeight*(1-float64(bytes)/float64(top)) }
	for i, c := range columns {
		left := plotLeft + width*float64(i)
		if c.limit > 0 {
			fmt.Fprintf(&limits, "M%.1f %.1fh%.1f", left, height(c.limit), width)
			fmt.Fprintf(&requests, "M%.1f %.1fh%.1fV%dH%.1fz", left, height(c.request), width, plotTop+plotHeight, left)
		}
		if c.peak > 0 {
			drawn.Peaks = append(drawn.Peaks, point{left + width/2, height(c.peak)})
		}
		if c.kill > 0 {
			drawn.Kills = append(drawn.Kills, point{left + width/2, height(c.kill)})
		}
	}
	drawn.Limits, drawn.Requests = limits.String(), requests.String()
	return drawn
}
