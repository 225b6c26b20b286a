package waste

import (
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
)

var (
	//go:embed page.html
	pageSource string
	//go:embed page.css
	pageStyle string
	//go:embed page.js
	pageScript string
)

const (
	mostSavings  = 7
	mostWarnings = 5
)

// page is what page.html shows.
type page struct {
	Report
	Style      template.CSS
	Script     template.JS
	ScriptHash string
	Headlines  []headline
	Trend      trend
	Savings    []saving
	Columns    []column
	Widths     template.CSS
	Lines      []line
	Totals     []cell
}

type headline struct{ Label, Figure, Unit, Remark string }

type saving struct {
	Place
	Name, Scope, Amount string
	// Percent is of the largest.
	Percent int
}

type line struct {
	Cells []cell
	Notes []string
	Chart chart
}

// WriteHTML writes one page that needs no other file. Its script only sorts and filters.
func (r Report) WriteHTML(to io.Writer) error {
	hash := sha256.Sum256([]byte(pageScript))
	p := page{
		Report: r, Style: template.CSS(pageStyle), Script: template.JS(pageScript),
		ScriptHash: base64.StdEncoding.EncodeToString(hash[:]),
		Headlines:  r.headlines(), Trend: trendOf(r.runs), Savings: r.largestSavings(), Columns: r.columns(),
	}
	if extra := len(r.Warnings) - mostWarnings; extra > 0 {
		p.Warnings = append(slices.Clone(r.Warnings[:mostWarnings]), "and "+count(extra, "more warning"))
	}
	p.Totals = r.totals(p.Columns)
	for _, c := range p.Columns {
		p.Widths += template.CSS(" minmax(0," + strconv.Itoa(c.width) + "fr)")
	}
	for _, row := range r.rows() {
		drawn := line{Cells: cellsOf(p.Columns, row), Notes: row.Notes}
		if r.By.hasTasks() {
			drawn.Chart = chartOf(row.runs)
		}
		p.Lines = append(p.Lines, drawn)
	}
	functions := template.FuncMap{"lower": strings.ToLower, "sortKey": func(value *float64) string {
		return strconv.FormatFloat(*value, 'g', 6, 64)
	}}
	return template.Must(template.New("page").Funcs(functions).Parse(pageSource)).Execute(to, p)
}

func (r Report) headlines() []headline {
	total := r.Total
	u := unitFor(orZero(total.Held))
	hours := func(label string, amount *float64, remark string) headline {
		if cost := r.priced(amount); cost != nil {
			remark += "; a cost of " + number(cost)
		}
		return headline{label, u.Of(amount), u.Name, remark}
	}
	all := []headline{
		hours("Memory held", total.Held, "by "+count(total.Runs, "run")),
		hours("Wasted", total.Wasted, share(total.Wasted, total.Held)+" of what was held"),
	}
	if saved := total.Enforced.Saved; saved != nil {
		label := "Saved by learning"
		if *saved < 0 {
			label = "Added to rescue runs"
		}
		size := math.Abs(*saved)
		all = append(all, hours(label, &size, "against the declared sizes"))
	}
	if orZero(total.Observed.WouldSave) > 0 {
		all = append(all, hours("Enforcing would save", total.Observed.WouldSave, "on the observed runs"))
	}
	if orZero(total.CouldLearn.RequestSaves) > 0 {
		all = append(all, hours("Learning could save", total.CouldLearn.RequestSaves, "with learn=request"))
	}
	failures := headline{Label: "Failed for memory", Figure: english.Sprint(total.FailedForMemory), Unit: "runs"}
	if total.Enforced.Rescued > 0 {
		failures.Remark = "the plugin rescued " + count(total.Enforced.Rescued, "other")
	}
	return append(all, failures)
}

// largestSavings are those from following the advice.
func (r Report) largestSavings() (savings []saving) {
	for _, task := range r.Tasks {
		for _, place := range task.Places {
			if orZero(place.Saves) > 0 {
				savings = append(savings, saving{Place: place, Name: task.Name, Scope: task.scope()})
			}
		}
	}
	slices.SortStableFunc(savings, func(a, b saving) int { return cmp.Compare(*b.Saves, *a.Saves) })
	savings = savings[:min(len(savings), mostSavings)]
	for i, one := range savings {
		largest := *savings[0].Saves
		savings[i].Amount = unitFor(largest).named(*one.Saves)
		savings[i].Percent = int(100 * *one.Saves / largest)
	}
	return savings
}
