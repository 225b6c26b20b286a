package main

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// BenchmarkLargeInput shows that ten times the input takes about ten times as long.
func BenchmarkLargeInput(b *testing.B) {
	for _, c := range []struct {
		name, start string
		args        []string
		line        func(i, n int) string
	}{
		{
			name: "config keys", start: goodConfig + "other:\n", args: []string{"check", "--propeller-config", "-"},
			line: func(i, _ int) string { return fmt.Sprintf("  key%d: 1\n", i) },
		},
		{
			name: "runs that end in reverse order", start: header, args: []string{"replay", "--timing=recorded", "-"},
			line: func(i, n int) string { return fmt.Sprintf("a,%d,%d,1000,1000,2000\n", i, 2*n-i) },
		},
	} {
		for _, n := range []int{5_000, 50_000} {
			text := []string{c.start}
			for i := range n {
				text = append(text, c.line(i, n))
			}
			b.Run(fmt.Sprint(c.name, "/", n), func(b *testing.B) {
				for b.Loop() {
					require.Zero(b, run(b.Context(), c.args, strings.NewReader(strings.Join(text, "")), io.Discard, io.Discard))
				}
			})
		}
	}
}
