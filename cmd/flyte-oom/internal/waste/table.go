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
	// unit is that of its cells, if they do not say.
	unit string
	// width is its share of a page.
	width int
	shown bool
	// totals means that the column has a cell in the row of totals.
	totals bool
	of     func(Row) cell
	// onPage is false for a column that the page shows only in a row's details.
	onPage bool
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
		return column{Title: title, IsText: true, width: 12, shown: shown, of: func(row Row) cell {
			return cell{Text: of(row)}
		}}
	}
	counted := func(title string, shown bool, of func(Row) int) column {
		return column{Title: title, width: 4, shown: shown, totals: true, of: func(row Row) cell {
			return cell{english.Sprint(of(row)), ptr.To(float64(of(row)))}
		}}
	}
	sized := func(title string, of func(Row) (string, *int64)) column {
		return column{Title: title, width: 6, shown: r.By.hasTasks(), of: func(row Row) cell {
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
		return column{Title: title, unit: u.Name, width: 5, shown: runs > 0, totals: true, of: func(row Row) cell {
			if amount, runs := of(row.Figures); runs > 0 {
				return cell{u.Of(amount), amount}
			}
			return cell{}
		}}
	}
	cpu := func(title string, of func(CPU) *float64) column {
		return column{
			Title:  title,
			unit:   "core-hours",
			width:  5,
			shown:  of(r.Total.CPU) != nil,
			totals: true,
			of: func(row Row) cell {
				return cell{number(of(row.CPU)), of(row.CPU)}
			},
		}
	}
	all := []column{
		text("TASK", r.By.hasTasks(), func(row Row) string { return row.Name }),
		text("VERSION", r.By == ByVersion, func(row Row) string { return row.Version }),
		text("WORKFLOW", r.By == ByWorkflow, func(row Row) string { return row.Workflow }),
		text("PROJECT", r.severalProjects || r.By == ByProject, Row.scope),
		counted("RUNS", true, func(row Row) int { return row.Runs }),
		counted("WITH PEAK", true, func(row Row) int { return row.RunsWithPeak }),
		sized("DECLARED", func(row Row) (string, *int64) { return row.Declared(), row.Limit }),
		sized("MEDIAN PEAK", func(row Row) (string, *int64) { return Size(row.MedianPeak), row.MedianPeak }),
		sized("TOP PEAK", func(row Row) (string, *int64) { return Size(row.HighestPeak), row.HighestPeak }),
		sized("DECLARE", Row.adviceInBrief),
		hours("HELD", func(f Figures) (*float64, int) { return f.Held, f.Runs }),
		hours("WASTED", func(f Figures) (*float64, int) { return f.Wasted, f.Runs }),
		{Title: "COST", unit: r.Currency, width: 4, shown: r.Price != nil, totals: true, of: func(row Row) cell {
			return cell{money(row.Cost.Held), row.Cost.Held}
		}},
		counted("OOM FAILS", true, func(row Row) int { return row.FailedForMemory }),
		counted("UNHANDLED FAILS", r.Total.Enforced.Runs > 0 && r.Total.FailedForMemory > r.Total.Enforced.FailedForMemory,
			func(row Row) int { return row.FailedForMemory - row.Enforced.FailedForMemory }),
		counted("RESCUED", r.Total.Enforced.Runs > 0, func(row Row) int { return row.Enforced.Rescued }),
		hours("SAVED", func(f Figures) (*float64, int) { return f.Enforced.Saved, f.Enforced.Runs }),
		hours("SAVED BY LEARNING", func(f Figures) (*float64, int) {
			if f.Enforced.SavedByLearning == nil {
				return nil, 0
			}
			return f.Enforced.SavedByLearning, f.Enforced.Runs
		}),
		hours("ADDED FOR RESCUES", func(f Figures) (*float64, int) { return f.Enforced.AddedForRescues, f.Enforced.Rescued }),
		hours("ENFORCING SAVES", func(f Figures) (*float64, int) { return f.Observed.WouldSave, f.Observed.WouldStart }),
		hours("REQUEST SAVES", func(f Figures) (*float64, int) { return f.CouldLearn.RequestSaves, f.CouldLearn.Runs }),
		hours("FIT SAVES", func(f Figures) (*float64, int) { return f.CouldLearn.FitSaves, f.CouldLearn.Runs }),
		cpu("CPU REQUESTED", func(c CPU) *float64 { return c.Requested }),
		cpu("CPU USED", func(c CPU) *float64 { return c.Used }),
		cpu("CPU SAVED", func(c CPU) *float64 { return c.Saved }),
	}
	onPage := []string{"TASK", "VERSION", "WORKFLOW", "RUNS", "DECLARED", "TOP PEAK", "DECLARE", "WASTED", "OOM FAILS",
		"RESCUED", "SAVED BY LEARNING"}
	if !r.By.hasTasks() {
		onPage = append(onPage, "HELD", "COST", strings.ToUpper(string(r.By)))
	}
	for i, c := range all {
		all[i].onPage = slices.Contains(onPage, c.Title)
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
