package main

import (
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/term"
	"golang.org/x/time/rate"
)

const clearLine = "\r\x1b[K"

// progress keeps one line up to date on a terminal, and writes nothing elsewhere.
type progress struct {
	to        io.Writer
	sometimes rate.Sometimes
}

func newProgress(stderr io.Writer) *progress {
	if file, ok := stderr.(*os.File); !ok || !term.IsTerminal(int(file.Fd())) {
		stderr = io.Discard
	}
	return &progress{to: stderr, sometimes: rate.Sometimes{Interval: 100 * time.Millisecond}}
}

func (p *progress) show(text string) {
	p.sometimes.Do(func() { _, _ = fmt.Fprint(p.to, clearLine, text) })
}

func (p *progress) clear() { _, _ = fmt.Fprint(p.to, clearLine) }
