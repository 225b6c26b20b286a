package replay

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/flyte-oom/flyte-oom/cmd/flyte-oom/internal/input"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
)

// Run is one row of a trace.
type Run struct {
	Task                       string
	SubmitMs, CompleteMs       int64
	Peak, RuntimeMs, Requested int64
	// Reserved is the memory request, if that is below the limit in Requested.
	Reserved int64
	// Sampled is the position in Sources of where Peak is from.
	Sampled int64
	// Input is the size of the run's input, or zero.
	Input int64
	// CPUs is the request, and CPUUsed the mean use. Each is zero if it is not known.
	CPUs, CPUUsed float64
	// After has the positions of the runs that must end first.
	After []int
}

// Sources are the values of the column peak_sampled.
var Sources = []sizing.Source{sizing.Reported, sizing.Prometheus, sizing.MetricsAPI}

// A trace must have the first of these columns.
var columns = []string{"task", "submit_ms", "complete_ms", "peak_bytes", "runtime_ms", "requested_bytes",
	"reserved_bytes", "peak_sampled", "input_bytes", "cpus", "cpu_used", "after"}

const (
	requiredColumns = 6
	// The columns before inputColumn are those that TraceRows writes, with cpus and cpu_used.
	inputColumn   = 8
	cpusColumn    = 9
	cpuUsedColumn = 10
	afterColumn   = 11
)

// numbers is in the order of the columns after the first.
func (r *Run) numbers() []*int64 {
	return []*int64{&r.SubmitMs, &r.CompleteMs, &r.Peak, &r.RuntimeMs, &r.Requested, &r.Reserved, &r.Sampled, &r.Input}
}

// TraceRows is what ParseTrace reads, as the cells of a header and of each run. It leaves out the inputs.
func TraceRows(runs []Run) [][]string {
	rows := [][]string{append(slices.Clone(columns[:inputColumn]), columns[cpusColumn], columns[cpuUsedColumn])}
	for _, run := range runs {
		row := []string{run.Task}
		for _, number := range run.numbers() {
			row = append(row, strconv.FormatInt(*number, 10))
		}
		rows = append(rows, append(row[:inputColumn], cores(run.CPUs), cores(run.CPUUsed)))
	}
	return rows
}

func cores(count float64) string {
	if count <= 0 {
		return ""
	}
	return strconv.FormatFloat(count, 'f', -1, 64)
}

// row has the cells of the known columns, in their order.
type row struct {
	line  int
	cells []string
}

// ParseTrace reads CSV as spreadsheets save it: with commas, semicolons or tabs, the columns in any
// order, and numbers grouped or in scientific notation.
func ParseTrace(content []byte) ([]Run, error) {
	runs, _, err := parseTrace(content)
	return runs, err
}

func parseTrace(content []byte) ([]Run, []row, error) {
	text := input.Text(content)
	comma := separator(text)
	rows, err := readRows(text, comma)
	if err != nil {
		return nil, nil, err
	}
	marks := notation{}
	for _, row := range rows {
		for _, cell := range row.cells[1:cpusColumn] {
			marks.see(cell)
		}
	}
	// Where commas separate the columns, they seldom mark decimals.
	marks['.'] = marks['.'] || (comma == ',' && !marks[','])

	var runs []Run
	var peaks int64
	for _, row := range rows {
		run, err := parseRow(row.cells, marks)
		if err == nil && totalPattern.MatchString(run.Task) && len(runs) > 1 &&
			math.Abs(float64(run.Peak)/float64(peaks)-1) < 0.001 {
			err = errors.New("this is a row of totals; delete it")
		}
		if err != nil {
			return nil, nil, fmt.Errorf("line %d: %w", row.line, err)
		}
		runs = append(runs, run)
		peaks += run.Peak
	}
	if !slices.ContainsFunc(runs, func(run Run) bool { return run.RuntimeMs > 0 }) {
		return nil, nil, errors.New("no runs with a run time; add a row for each run")
	}
	return runs, rows, nil
}

func readRows(text []byte, comma rune) (rows []row, err error) {
	reader := csv.NewReader(bytes.NewReader(text))
	reader.Comma, reader.FieldsPerRecord = comma, -1
	var positions []int
	for width := 0; ; {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err // It names the line.
		}
		line, _ := reader.FieldPos(0)
		switch {
		case strings.TrimSpace(strings.Join(cells, "")) == "":
		case positions == nil && knownColumns(cells) < 2: // A title or a comment.
		case positions == nil:
			positions, err = parseHeader(cells)
			width = len(cells)
		case len(cells) > width && strings.TrimSpace(strings.Join(cells[width:], "")) != "":
			err = fmt.Errorf("%d values under %d columns; quote a value that holds the separator", len(cells), width)
		default:
			known := make([]string, len(positions))
			for i, position := range positions {
				if position >= 0 && position < len(cells) {
					known[i] = strings.TrimSpace(cells[position])
				}
			}
			rows = append(rows, row{line, known})
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
	}
	if positions == nil {
		return nil, fmt.Errorf("no header; a trace needs the columns %s", strings.Join(columns[:requiredColumns], ", "))
	}
	return rows, nil
}

// separator is the one that the header has most of.
func separator(text []byte) rune {
	for line := range bytes.Lines(text) {
		if lower := bytes.ToLower(line); bytes.Contains(lower, []byte("peak")) && bytes.Contains(lower, []byte("submit")) {
			return slices.MaxFunc([]rune{',', ';', '\t'}, func(a, b rune) int {
				return bytes.Count(line, []byte(string(a))) - bytes.Count(line, []byte(string(b)))
			})
		}
	}
	return ','
}

var wordSeparators = strings.NewReplacer(" ", "_", "-", "_")

func columnNames(row []string) []string {
	names := make([]string, len(row))
	for i, name := range row {
		names[i] = wordSeparators.Replace(strings.ToLower(strings.TrimSpace(name)))
	}
	return names
}

func knownColumns(row []string) int {
	return len(slices.DeleteFunc(columnNames(row), func(name string) bool { return !slices.Contains(columns, name) }))
}

func parseHeader(row []string) ([]int, error) {
	names := columnNames(row)
	positions := make([]int, len(columns))
	for i, column := range columns {
		if positions[i] = slices.Index(names, column); positions[i] < 0 && i < requiredColumns {
			return nil, fmt.Errorf("the header has no column %s; it needs %s", column,
				strings.Join(columns[:requiredColumns], ", "))
		}
		if slices.Contains(names[positions[i]+1:], column) {
			return nil, fmt.Errorf("the header has the column %s twice; keep one", column)
		}
	}
	return positions, nil
}

func parseRow(cells []string, marks notation) (run Run, err error) {
	if i := slices.Index(cells[:requiredColumns], ""); i >= 0 {
		return run, fmt.Errorf("%s is missing", columns[i])
	}
	run.Task = cells[0]
	for i, number := range run.numbers() {
		if *number, err = marks.parse(cmp.Or(cells[i+1], "0")); err != nil {
			return run, fmt.Errorf("%s is %.40q, and %w", columns[i+1], cells[i+1], err)
		}
	}
	switch {
	case isRounded(cells[1], run.SubmitMs) || isRounded(cells[2], run.CompleteMs):
		return run, errors.New("a spreadsheet has rounded submit_ms or complete_ms, as in 1.79863E+12; use the original " +
			"file, or format those columns as whole numbers before you save")
	case run.Sampled >= int64(len(Sources)):
		return run, errors.New("peak_sampled must be 0, 1 for Prometheus or 2 for the metrics API")
	case run.Peak == 0 || run.Requested == 0:
		return run, errors.New("peak_bytes and requested_bytes must be above 0; drop the row if one is unknown")
	case run.CompleteMs < run.SubmitMs:
		return run, errors.New("complete_ms is before submit_ms")
	default:
		return run, nil
	}
}

var totalPattern = regexp.MustCompile(`(?i)total|sum`)
