package replay

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/flyte-oom/flyte-oom/internal/input"
)

// Run is one row of a trace.
type Run struct {
	Task                       string
	SubmitMs, CompleteMs       int64
	Peak, RuntimeMs, Requested int64
}

var columns = []string{"task", "submit_ms", "complete_ms", "peak_bytes", "runtime_ms", "requested_bytes"}

// ParseTrace reads CSV as spreadsheets save it: with commas, semicolons or tabs, the columns in any
// order, and numbers grouped or in scientific notation.
func ParseTrace(content []byte) ([]Run, error) {
	text := input.Text(content)
	reader := csv.NewReader(bytes.NewReader(text))
	reader.Comma, reader.FieldsPerRecord = separator(text), -1

	var runs []Run
	var positions []int
	width, peaks := 0, int64(0)
	for {
		row, err := reader.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err // It names the line.
		}
		line, _ := reader.FieldPos(0)
		switch {
		case strings.TrimSpace(strings.Join(row, "")) == "":
		case positions == nil && knownColumns(row) < 2: // A title or a comment.
		case positions == nil:
			positions, err = parseHeader(row)
			width = len(row)
		case len(row) > width && strings.TrimSpace(strings.Join(row[width:], "")) != "":
			err = fmt.Errorf("%d values under %d columns; quote a value that holds the separator", len(row), width)
		default:
			var run Run
			run, err = parseRow(row, positions, reader.Comma != ',')
			if err == nil && totalPattern.MatchString(run.Task) && len(runs) > 1 && math.Abs(float64(run.Peak)/float64(peaks)-1) < 0.001 {
				err = errors.New("this is a row of totals; delete it")
			}
			runs, peaks = append(runs, run), peaks+run.Peak
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
	}
	if positions == nil {
		return nil, fmt.Errorf("no header; a trace needs the columns %s", strings.Join(columns, ", "))
	}
	if !slices.ContainsFunc(runs, func(run Run) bool { return run.RuntimeMs > 0 }) {
		return nil, errors.New("no runs with a run time; add a row for each run")
	}
	return runs, nil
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
		if positions[i] = slices.Index(names, column); positions[i] < 0 {
			return nil, fmt.Errorf("the header has no column %s; it needs %s", column, strings.Join(columns, ", "))
		}
		if slices.Contains(names[positions[i]+1:], column) {
			return nil, fmt.Errorf("the header has the column %s twice; keep one", column)
		}
	}
	return positions, nil
}

func parseRow(row []string, positions []int, decimalComma bool) (Run, error) {
	var run Run
	numbers := []*int64{nil, &run.SubmitMs, &run.CompleteMs, &run.Peak, &run.RuntimeMs, &run.Requested}
	for i, position := range positions {
		if position >= len(row) || strings.TrimSpace(row[position]) == "" {
			return run, fmt.Errorf("%s is missing", columns[i])
		}
		value := strings.TrimSpace(row[position])
		if i == 0 {
			run.Task = value
			continue
		}
		var ok bool
		if *numbers[i], ok = parseNumber(value, decimalComma); !ok {
			return run, fmt.Errorf("%s is %.40q, and must be a number from 0 to 1e18", columns[i], value)
		}
	}
	switch {
	case run.Peak == 0 || run.Requested == 0:
		return run, errors.New("peak_bytes and requested_bytes must be above 0; drop the row if one is unknown")
	case run.CompleteMs < run.SubmitMs:
		return run, errors.New("complete_ms is before submit_ms")
	default:
		return run, nil
	}
}

var (
	totalPattern      = regexp.MustCompile(`(?i)total|sum`)
	groupedPattern    = regexp.MustCompile(`^\d{1,3}([, '\x{a0}\x{202f}]\d{3})+(\.\d+)?$`)
	dotGroupedPattern = regexp.MustCompile(`^\d{1,3}(\.\d{3})+(,\d+)?$`)
	numberPattern     = regexp.MustCompile(`^\d+(\.\d*)?([eE][+-]?\d+)?$`)
	groupMarks        = strings.NewReplacer(",", "", " ", "", "'", "", "\u00a0", "", "\u202f", "")
)

// parseNumber reads a comma as the decimal mark only where it does not separate the columns.
func parseNumber(text string, decimalComma bool) (int64, bool) {
	switch {
	case groupedPattern.MatchString(text):
		text = groupMarks.Replace(text)
	case decimalComma && dotGroupedPattern.MatchString(text):
		text = strings.Replace(strings.ReplaceAll(text, ".", ""), ",", ".", 1)
	case decimalComma:
		text = strings.Replace(text, ",", ".", 1)
	}
	number, err := strconv.ParseFloat(text, 64)
	return int64(math.Round(min(number, 1e18))), err == nil && numberPattern.MatchString(text) && number <= 1e18
}
