package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"unicode"
)

// format is the value of --output.
type format string

const (
	formatText format = "text"
	formatJSON format = "json"
	formatCSV  format = "csv"
	formatHTML format = "html"
)

// moreFormats is the annotation of a command that also writes CSV and HTML.
const moreFormats = "more-formats"

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "format" }

func (f *format) Set(value string) error {
	switch strings.ToLower(value) {
	case "text", "json", "csv", "html":
		*f = format(strings.ToLower(value))
	default:
		return errors.New("must be text or json; report also takes csv and html")
	}
	return nil
}

// printer keeps the first write error, and keeps control characters from a task off the terminal.
type printer struct {
	to     io.Writer
	format format
	err    error
}

// result prints value as JSON, or else calls text.
func (p *printer) result(value any, text func()) {
	if p.format != formatJSON {
		text()
		return
	}
	encoder := json.NewEncoder(p.to)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	p.err = cmp.Or(p.err, encoder.Encode(value))
}

func (p *printer) line(layout string, args ...any) {
	_, err := fmt.Fprintln(p.to, printable(fmt.Sprintf(layout, args...)))
	p.err = cmp.Or(p.err, err)
}

func (p *printer) warnings(warnings []string) {
	for _, warning := range warnings {
		p.line("warning: %s", warning)
	}
}

func (p *printer) table(rows [][]string) {
	table := tabwriter.NewWriter(p.to, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = printable(cmp.Or(cell, "-"))
		}
		_, _ = fmt.Fprintln(table, strings.Join(cells, "\t")) // Flush reports the error.
	}
	p.err = cmp.Or(p.err, table.Flush())
}

func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
}

func printableLines(text string) string {
	const most = 4096
	lines := strings.Split(text[:min(len(text), most)], "\n")
	for i, line := range lines {
		lines[i] = printable(line)
	}
	return strings.Join(lines, "\n")
}
