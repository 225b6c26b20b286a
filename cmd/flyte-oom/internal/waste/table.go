package waste

import (
	"slices"
	"strings"

	"k8s.io/utils/ptr"
)

// cell has a nil Value if it is text, or is not known.
type cell struct {
	Text  string
	Value *float64
}

type column struct {
	Title  string
	IsText bool
	// width is its share of a page.
	width int
	shown bool
	// totals means that the column has a cell in the row of totals.
	totals bool
	of     func(Row) cell
}

// unit is that of the table. It suits the row that held the most, but moves up to TiB-hours late, since most rows hold
// far less.
func (r Report) unit() unit {
	most := 0.0
	for _, row := range r.rows() {
		most = max(most, orZero(row.Held))
	}
	if u := unitFor(most); u.gibHours <= 1 {
		return u
	}
	return unitFor(most / 1024)
}

// columns leaves out those that would say nothing.
func (r Report) columns() []column {
	u := r.unit()
	text := func(title string, shown bool, of func(Row) string) column {
		return column{title, true, 12, shown, false, func(row Row) cell { return cell{Text: of(row)} }}
	}
	counted := func(title string, shown bool, of func(Row) int) column {
		return column{title, false, 4, shown, true, func(row Row) cell {
			return cell{english.Sprint(of(row)), ptr.To(float64(of(row)))}
		}}
	}
	sized := func(title string, of func(Row) (string, *int64)) column {
		return column{title, false, 8, r.By.hasTasks(), false, func(row Row) cell {
			text, bytes := of(row)
			if bytes == nil {
				return cell{Text: text}
			}
			return cell{text, ptr.To(float64(*bytes))}
		}}
	}
	// A row with no runs of the kind has nothing that could be unknown.
	hours := func(title string, of func(Figures) (amount *float64, runs int)) column {
		_, runs := of(r.Total)
		return column{title, false, 5, runs > 0, true, func(row Row) cell {
			if amount, runs := of(row.Figures); runs > 0 {
				return cell{u.Of(amount), amount}
			}
			return cell{}
		}}
	}
	several := slices.ContainsFunc(r.runs, func(run *Run) bool { return run.scope() != r.runs[0].scope() })
	all := []column{
		text("TASK", r.By.hasTasks(), func(row Row) string { return row.Name }),
		text("VERSION", r.By == ByVersion, func(row Row) string { return row.Version }),
		text("WORKFLOW", r.By == ByWorkflow, func(row Row) string { return row.Workflow }),
		text("PROJECT", several || r.By == ByProject, Row.scope),
		counted("RUNS", true, func(row Row) int { return row.Runs }),
		counted("WITH PEAK", true, func(row Row) int { return row.RunsWithPeak }),
		sized("DECLARED", func(row Row) (string, *int64) { return row.Declared(), row.Limit }),
		sized("MEDIAN PEAK", func(row Row) (string, *int64) { return Size(row.MedianPeak), row.MedianPeak }),
		sized("TOP PEAK", func(row Row) (string, *int64) { return Size(row.HighestPeak), row.HighestPeak }),
		sized("DECLARE", Row.adviceInBrief),
		hours("HELD", func(f Figures) (*float64, int) { return f.Held, f.Runs }),
		hours("WASTED", func(f Figures) (*float64, int) { return f.Wasted, f.Runs }),
		{"COST", false, 4, r.Price != nil, true, func(row Row) cell { return cell{number(row.Cost.Held), row.Cost.Held} }},
		counted("OOM FAILS", true, func(row Row) int { return row.FailedForMemory }),
		counted("RESCUED", r.Total.Enforced.Runs > 0, func(row Row) int { return row.Enforced.Rescued }),
		hours("SAVED", func(f Figures) (*float64, int) { return f.Enforced.Saved, f.Enforced.Runs }),
		hours("ENFORCING SAVES", func(f Figures) (*float64, int) { return f.Observed.WouldSave, f.Observed.WouldStart }),
		hours("REQUEST SAVES", func(f Figures) (*float64, int) { return f.CouldLearn.RequestSaves, f.CouldLearn.Runs }),
		hours("FIT SAVES", func(f Figures) (*float64, int) { return f.CouldLearn.FitSaves, f.CouldLearn.Runs }),
	}
	return slices.DeleteFunc(all, func(c column) bool { return !c.shown })
}

func cellsOf(columns []column, row Row) []cell {
	cells := make([]cell, len(columns))
	for i, c := range columns {
		cells[i] = c.of(row)
	}
	return cells
}

func (r Report) totals(columns []column) []cell {
	cells := make([]cell, len(columns))
	for i, c := range columns {
		if c.totals {
			cells[i] = c.of(Row{Figures: r.Total, Cost: r.Cost})
		}
	}
	cells[0].Text = "total"
	return cells
}

// Table has a header, the rows, and one of totals.
func (r Report) Table() [][]string {
	columns := r.columns()
	hasNotes := slices.ContainsFunc(r.rows(), func(row Row) bool { return len(row.Notes) > 0 })
	var lines [][]string
	addLine := func(cells []cell, notes ...string) {
		var line []string
		for _, c := range cells {
			line = append(line, c.Text)
		}
		if hasNotes {
			line = append(line, strings.Join(notes, "; "))
		}
		lines = append(lines, line)
	}
	var titles []cell
	for _, c := range columns {
		titles = append(titles, cell{Text: c.Title})
	}
	addLine(titles, "NOTES")
	for _, row := range r.rows() {
		addLine(cellsOf(columns, row), row.Notes...)
	}
	addLine(r.totals(columns))
	return lines
}
