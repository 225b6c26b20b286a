package main

import (
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const workflowHeader = "task,submit_ms,complete_ms,peak_bytes,runtime_ms,requested_bytes,cpus,after\n"

// hourly is a row that runs for so many hours.
func hourly(peakMi, declaredMi int, hours float64, rest string) string {
	return fmt.Sprintf("a,0,0,%d,%.0f,%d,%s\n", peakMi<<20, hours*3_600_000, declaredMi<<20, rest)
}

func TestReplayPacksACluster(t *testing.T) {
	small := []string{"--nodes=1", "--node-cpus=8", "--node-memory=4Gi"}
	for name, c := range map[string]struct {
		rows string
		want float64
	}{
		"two at a time by memory": {rows: strings.Repeat(hourly(100, 2048, 1, "1,"), 4), want: 2},
		"one at a time by cores":  {rows: strings.Repeat(hourly(100, 200, 1, "4.5,"), 4), want: 4},
		"in a chain": {
			rows: hourly(100, 200, 1, ",3") + hourly(100, 200, 1, ",1 3") + hourly(100, 200, 1, ","), want: 3,
		},
		"a kill halfway": {rows: hourly(300, 200, 1, ","), want: 1.5},
	} {
		got := replayOf(t, append(small, file(t, workflowHeader+c.rows))...)
		assert.InDelta(t, c.want, got.AsRequested.NodeHours, 1e-9, name)
	}

	wide := file(t, workflowHeader+hourly(100, 2048, 0.1, "1,")+strings.Repeat(hourly(100, 2048, 1, "1,"), 4))
	first, second := replayOf(t, append(small, "--learn=request", wide)...),
		replayOf(t, append(small, "--learn=request", "--warm", wide)...)
	assert.InDelta(t, 1.1, first.Files[0].NodeHours, 1e-9, "the first success makes room for all")
	assert.InDelta(t, 1.0, second.NodeHours, 1e-9)
	assert.Zero(t, replayOf(t, "--learn=fit", wide).NodeHours)
}

func TestReplayCountsAnEvictionAsAKill(t *testing.T) {
	rows := strings.Repeat(hourly(100, 4096, 1, "8,"), 8) + strings.Repeat(hourly(3000, 4096, 1, "1,8"), 2)
	got := replayOf(t, "--learn=request", "--nodes=1", "--node-cpus=8", "--node-memory=4Gi", file(t, workflowHeader+rows))
	assert.InDelta(t, 10, got.KillsPer100, 1e-9)
}

func TestReplayReadsAWorkflowAsSpreadsheetsSaveIt(t *testing.T) {
	text := workflowHeader + hourly(100, 200, 1, "0.5,") + hourly(100, 200, 1, "32,1") + hourly(100, 200, 1, "1,1 2")
	forms := append(asPeopleSaveIt(t, text), strings.NewReplacer(",", ";", ".", ",").Replace(text),
		strings.Replace(text, ",1\n", ",1.0\n", 1))
	for _, form := range forms {
		assert.Equal(t, replayOf(t, "--warm", file(t, text)), replayOf(t, "--warm", file(t, form)), form)
	}
}

func TestReplayRefusesAWorkflowThatCannotRun(t *testing.T) {
	for cause, rests := range map[string][]string{
		"line 3: row 2 waits for itself": {"1,2", "1,3", "1,2"},
		"line 2: row 1 waits for itself": {"1,1"},
		`line 2: after has "7"`:          {"1,7"},
		`line 2: after has "0"`:          {"1,0"},
		`line 2: after has "first"`:      {"1,first"},
		`line 2: cpus is "many"`:         {"many,"},
	} {
		text := workflowHeader
		for _, rest := range rests {
			text += hourly(100, 200, 1, rest)
		}
		cli(t, text, "replay", "--learn=request", "-").isRefusal(t, cause)
		assert.Zero(t, cli(t, text, "replay", "-").code, "only a cluster reads those columns")
	}
	for flag, cause := range map[string]string{
		"--node-memory=100Mi": "no node holds", "--nodes=0": "--nodes must", "--node-cpus=0": "--node-cpus must",
		"--learn=raise": "request or fit", "--timing=recorded": "leave out --timing",
	} {
		cli(t, trace, "replay", "--warm", flag, "-").isRefusal(t, cause)
	}
}

// BenchmarkCluster shows that ten times the runs take about ten times as long. All of them are pending at once.
func BenchmarkCluster(b *testing.B) {
	for _, runs := range []int{10_000, 100_000} {
		random, rows := rand.New(rand.NewPCG(1, 1)), []string{workflowHeader}
		for i := range runs {
			rows = append(rows, fmt.Sprint(i%20,
				hourly(500+random.IntN(3000), 8192, 0.1+random.Float64(), fmt.Sprint(1+i%4, ","))))
		}
		b.Run(fmt.Sprint(runs), func(b *testing.B) {
			for b.Loop() {
				require.Zero(b, run(b.Context(), []string{"replay", "--learn=request", "--nodes=100", "-"},
					strings.NewReader(strings.Join(rows, "")), io.Discard, io.Discard))
			}
		})
	}
}

func TestReplayKeepsTheClockOfATraceWithNoGraph(t *testing.T) {
	const hour = 3_600_000
	rows := workflowHeader
	for night := 13; night >= 0; night-- {
		start := 1_700_000_000_000 + night*24*hour
		rows += fmt.Sprintf("nightly,%d,%d,%d,%d,%d,1,\n", start, start+hour, 1<<30, hour, 8<<30)
	}
	got := replayOf(t, "--learn=request", file(t, rows))
	assert.InDelta(t, 14, got.AsRequested.NodeHours, 1e-9, "no two nights share a node")
	assert.InDelta(t, 12.5, got.AsRequested.Efficiency, 1e-9)
	assert.Greater(t, got.Efficiency, 35.0)
}
