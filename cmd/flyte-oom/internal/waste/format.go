package waste

import (
	"encoding/csv"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/flyte-oom/flyte-oom/idl"
)

const unknown = "?"

// Size rounds bytes up to what people read easily.
func Size(bytes *int64) string {
	switch {
	case bytes == nil:
		return unknown
	case *bytes >= 10<<30 && *bytes%(1<<30) != 0:
		return strconv.FormatFloat(float64(*bytes)/(1<<30), 'f', 1, 64) + "Gi"
	default:
		return idl.FormatMemory((*bytes + idl.Mi - 1) / idl.Mi * idl.Mi)
	}
}

// amount keeps three digits of a small number.
func amount(value *float64) string {
	if value == nil {
		return unknown
	}
	decimals := 0
	for scaled := max(*value, -*value); scaled > 0 && scaled < 100 && decimals < 6; scaled *= 10 {
		decimals++
	}
	return strconv.FormatFloat(*value, 'f', decimals, 64)
}

// Declared gives one size, or the request and the limit.
func (t Task) Declared() string {
	if request, limit := Size(t.Request), Size(t.Limit); request != limit {
		return request + "/" + limit
	}
	return Size(t.Limit)
}

// Table has a header, a row for each task and one of totals.
func (r Report) Table() [][]string {
	rows := [][]string{{"TASK", "RUNS", "WITH PEAK", "DECLARED", "MEDIAN PEAK", "TOP PEAK", "HELD", "USED", "LOST", "WASTED", "OOM FAILS", "DECLARE", "FIT HOLDS"}}
	row := func(name, declared, median, highest, declare string, f Figures) []string {
		return []string{
			name, strconv.Itoa(f.Runs), strconv.Itoa(f.RunsWithPeak), declared, median, highest,
			amount(f.Held), amount(f.Used), amount(f.Lost), amount(f.Wasted), strconv.Itoa(f.FailedForMemory), declare, amount(f.Fit),
		}
	}
	for _, task := range r.Tasks {
		rows = append(rows, row(task.Name, task.Declared(), Size(task.MedianPeak), Size(task.HighestPeak), Size(task.Declare), task.Figures))
	}
	return append(rows, row("total", "", "", "", "", r.Total))
}

// Conclusions puts the totals into sentences.
func (r Report) Conclusions() []string {
	total := r.Total
	lines := []string{fmt.Sprintf("%d of %d runs had a peak. Memory over time is in GiB-hours, and %s is unknown.", total.RunsWithPeak, total.Runs, unknown)}
	if total.Uncounted > 0 {
		lines = append(lines, fmt.Sprintf("The totals are too low: for %d of the runs, an attempt's size or run time is unknown.", total.Uncounted))
	}
	if total.Fit != nil {
		lines = append(lines, fmt.Sprintf("The runs with a peak held %s and used %s (%.0f%%). With learn=fit they would have held %s, with %d kills.",
			amount(total.HeldWithPeak), amount(total.Used), 100**total.Used / *total.HeldWithPeak, amount(total.Fit), total.FitKills))
	}
	if r.Cost != nil {
		lines = append(lines, fmt.Sprintf("At %g for a GiB-hour, the memory cost %s, of which %s was wasted; learn=fit would have saved %s.",
			*r.Price, amount(r.Cost.Held), amount(r.Cost.Wasted), amount(r.Cost.SavedByFit)))
	}
	return lines
}

// Rows is the table for a spreadsheet: sizes in bytes, nothing rounded, and an empty cell for what is unknown.
func (r Report) Rows() [][]string {
	rows := [][]string{{
		"task", "runs", "runs_with_peak", "failed_for_memory", "declared_request_bytes", "declared_limit_bytes", "median_peak_bytes", "highest_peak_bytes",
		"declare_bytes", "held_gib_hours", "lost_gib_hours", "held_with_peak_gib_hours", "used_gib_hours", "wasted_gib_hours", "fit_gib_hours", "fit_kills",
	}}
	for _, t := range r.Tasks {
		row := []string{t.Name, strconv.Itoa(t.Runs), strconv.Itoa(t.RunsWithPeak), strconv.Itoa(t.FailedForMemory)}
		for _, size := range []*int64{t.Request, t.Limit, t.MedianPeak, t.HighestPeak, t.Declare} {
			if row = append(row, ""); size != nil {
				row[len(row)-1] = strconv.FormatInt(*size, 10)
			}
		}
		for _, hours := range []*float64{t.Held, t.Lost, t.HeldWithPeak, t.Used, t.Wasted, t.Fit} {
			if row = append(row, ""); hours != nil {
				row[len(row)-1] = strconv.FormatFloat(*hours, 'f', -1, 64)
			}
		}
		rows = append(rows, append(row, strconv.Itoa(t.FitKills)))
	}
	return rows
}

// WriteCSV takes rows that start with a task's name. It keeps a spreadsheet from running that as a formula.
func WriteCSV(to io.Writer, rows [][]string) error {
	for _, row := range rows {
		if name := strings.TrimSpace(row[0]); name != "" && strings.ContainsRune("=+-@", rune(name[0])) {
			row[0] = "'" + row[0]
		}
	}
	return csv.NewWriter(to).WriteAll(rows)
}
