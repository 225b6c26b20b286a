package waste

import (
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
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
	Headlines  []Headline
	Trend      trend
	Savings    []saving
	Columns    []column
	Widths     template.CSS
	Lines      []line
	Totals     []cell
}

type saving struct {
	Place
	Name, Scope, URL, Amount string
	// Percent is of the largest.
	Percent int
}

type line struct {
	Cells []cell
	// Details has the figures that have no column on the page.
	Details, URL string
	Scope        string
	Notes        []string
	Lines        []string
	Chart        chart
}

// WriteHTML writes one page that needs no other file. Its script only sorts and filters.
func (r Report) WriteHTML(to io.Writer) error {
	hash := sha256.Sum256([]byte(pageScript))
	p := page{
		Report: r, Style: template.CSS(pageStyle), Script: template.JS(pageScript),
		ScriptHash: base64.StdEncoding.EncodeToString(hash[:]),
		Headlines:  r.Headlines(), Trend: trendOf(r.runs), Savings: r.largestSavings(),
	}
	if extra := len(r.Warnings) - mostWarnings; extra > 0 {
		p.Warnings = append(slices.Clone(r.Warnings[:mostWarnings]), "and "+count(extra, "more warning"))
	}
	var others []column
	for _, c := range r.columns() {
		if c.onPage {
			p.Columns = append(p.Columns, c)
		} else if !c.IsText {
			others = append(others, c)
		}
	}
	p.Totals = r.totals(p.Columns)
	for _, c := range p.Columns {
		p.Widths += template.CSS(" minmax(0," + strconv.Itoa(c.width) + "fr)")
	}
	for _, row := range r.rows() {
		drawn := line{Cells: cellsOf(p.Columns, row), Notes: row.Notes, URL: row.URL, Details: detailsOf(others, row)}
		if r.By != ByProject && r.severalProjects {
			drawn.Scope = row.scope()
		}
		for _, place := range row.Places {
			if place.Line != "" {
				drawn.Lines = append(drawn.Lines, strings.TrimSpace(place.Group+" "+place.Container+" "+place.Line))
			}
		}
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

func detailsOf(columns []column, row Row) string {
	var details []string
	for i, c := range cellsOf(columns, row) {
		if c.Text != "" {
			details = append(details, strings.TrimSpace(strings.ToLower(columns[i].Title)+" "+c.Text+" "+columns[i].unit))
		}
	}
	return strings.Join(details, ", ")
}

// LinesToPaste is the advice that saves the most, as Python.
func (r Report) LinesToPaste() (lines []string) {
	for _, one := range r.largestSavings() {
		lines = append(lines, fmt.Sprintf("%s: %s  # saves %s, %s", one.Name, one.Line, one.Amount, one.Where))
	}
	return lines
}

// largestSavings are those from following the advice.
func (r Report) largestSavings() (savings []saving) {
	for _, task := range r.Tasks {
		for _, place := range task.Places {
			if orZero(place.Saves) > 0 {
				savings = append(savings, saving{Place: place, Name: task.Name, Scope: task.scope(), URL: task.URL})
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
