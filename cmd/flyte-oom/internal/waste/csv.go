package waste

import (
	"encoding/csv"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"k8s.io/utils/ptr"
)

// field is a column's name and one row's value.
type field struct {
	name  string
	value any
}

// fields may only grow at the end, since a script may count columns.
func (r Request) fields(row Row) []field {
	cost := ptr.Deref(row.Cost, Cost{})
	var places, ceilings []string
	for _, place := range row.Places {
		if !slices.Contains(places, place.Where) {
			places = append(places, place.Where)
		}
	}
	stopped := 0
	for _, by := range slices.Sorted(maps.Keys(row.Enforced.Stopped)) {
		stopped += row.Enforced.Stopped[by]
		ceilings = append(ceilings, fmt.Sprint(by, "=", row.Enforced.Stopped[by]))
	}
	return []field{
		{"task", row.Name}, {"runs", row.Runs}, {"runs_with_peak", row.RunsWithPeak},
		{"failed_for_memory", row.FailedForMemory},
		{"declared_request_bytes", row.DeclaredRequest}, {"declared_limit_bytes", row.Limit},
		{"median_peak_bytes", row.MedianPeak}, {"highest_peak_bytes", row.HighestPeak}, {"declare_bytes", row.Declare},
		{"held_gib_hours", row.Held}, {"lost_gib_hours", row.Lost}, {"held_with_peak_gib_hours", row.HeldWithPeak},
		{"used_gib_hours", row.Used}, {"wasted_gib_hours", row.Wasted}, {"fit_gib_hours", row.Fit},
		{"fit_kills", row.FitKills},
		{"project", row.Project}, {"domain", row.Domain}, {"workflow", row.Workflow}, {"version", row.Version},
		{"since", r.Since.UTC().Format(time.RFC3339)}, {"until", r.Until.UTC().Format(time.RFC3339)},
		{"cost_held", cost.Held}, {"cost_wasted", cost.Wasted}, {"cost_saved", cost.Saved},
		{"declare_request_bytes", row.DeclareRequest}, {"declared_where", strings.Join(places, "; ")},
		{"above_request_gib_hours", row.AboveRequest}, {"request_gib_hours", row.Request},
		{"enforced_runs", row.Enforced.Runs}, {"rescued", row.Enforced.Rescued}, {"stopped", stopped},
		{"stopped_by", strings.Join(ceilings, " ")},
		{"learning_kills", row.Enforced.LearningKills}, {"learning_evictions", row.Enforced.LearningEvictions},
		{"saved_gib_hours", row.Enforced.Saved},
		{"observed_runs", row.Observed.Runs}, {"would_grow", row.Observed.WouldGrow}, {"would_kill", row.Observed.WouldKill},
		{"would_save_gib_hours", row.Observed.WouldSave}, {"notes", strings.Join(row.Notes, "; ")},
		{"wasted_with_peak_gib_hours", row.WastedWithPeak}, {"saved_by_learning_gib_hours", row.Enforced.SavedByLearning},
		{"added_for_rescues_gib_hours", row.Enforced.AddedForRescues}, {"added_in_vain_gib_hours", row.Enforced.AddedInVain},
		{"no_own_retries", row.NoRetries}, {"execution", row.Execution},
		{"cpu_requested_core_hours", row.CPU.Requested}, {"cpu_used_core_hours", row.CPU.Used},
		{"cpu_saved_core_hours", row.CPU.Saved}, {"needed_learnt_limit", row.Enforced.NeededLearntLimit},
		{"elements_without_report", row.ElementsWithoutReport},
	}
}

// text rounds nothing, and is empty for what is unknown.
func (f field) text() string {
	switch value := f.value.(type) {
	case *int64:
		if value != nil {
			return strconv.FormatInt(*value, 10)
		}
	case *float64:
		if value != nil {
			return strconv.FormatFloat(*value, 'f', -1, 64)
		}
	default:
		return fmt.Sprint(value)
	}
	return ""
}

// Rows is the table for a spreadsheet.
func (r Report) Rows() [][]string {
	rows := make([][]string, 1+len(r.rows()))
	for _, f := range r.fields(Row{}) {
		rows[0] = append(rows[0], f.name)
	}
	for i, row := range r.rows() {
		for _, f := range r.fields(row) {
			rows[i+1] = append(rows[i+1], f.text())
		}
	}
	return rows
}

// WriteCSV keeps a spreadsheet from running a name as a formula, and a terminal from running its escapes.
func WriteCSV(to io.Writer, rows [][]string) error {
	for _, row := range rows {
		for i, text := range row {
			row[i] = strings.Map(func(r rune) rune {
				if unicode.IsControl(r) {
					return ' '
				}
				return r
			}, text)
			text = strings.TrimSpace(row[i])
			if _, err := strconv.ParseFloat(text, 64); err != nil && text != "" && strings.ContainsRune("=+-@", rune(text[0])) {
				row[i] = "'" + row[i]
			}
		}
	}
	return csv.NewWriter(to).WriteAll(rows)
}
