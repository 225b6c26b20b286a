package main

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flyte-oom/flyte-oom/cmd/flyte-oom/internal/waste"
	"github.com/flyte-oom/flyte-oom/internal/executions"
	"github.com/flyte-oom/flyte-oom/internal/testaid/fakeadmin"
)

const header = "task,submit_ms,complete_ms,peak_bytes,runtime_ms,requested_bytes\n"

// Three runs ask for 2048Mi and peak at 300Mi, 300Mi and 600Mi. The second starts before the first ends.
const trace = header + `a,0,2000,314572800,1000,2147483648
a,1000,3000,314572800,1000,2147483648
a,3000,5000,629145600,1000,2147483648
`

type score struct {
	Efficiency  float64
	KillsPer100 float64 `json:"kills_per_100"`
	NodeHours   float64 `json:"node_hours"`
}

type replayed struct {
	MakespanHours float64 `json:"makespan_hours"`
	Slowdown      float64 `json:"slowdown_p95"`
	score
	AsRequested score `json:"as_requested"`
	Doubling    score `json:"double_from_1gi"`
	Files       []score
}

func replayOf(t *testing.T, args ...string) (got replayed) {
	cli(t, "", append([]string{"replay", "-o", "json"}, args...)...).decode(t, &got)
	return got
}

func TestReplayFollowsTheModel(t *testing.T) {
	const needed = 100 * (300 + 300 + 600.0)
	for flag, want := range map[string]score{
		"--timing=sequential": {needed / (2048 + 862 + 434/2.0 + 2048), 100.0 / 3, 0},
		"--timing=recorded":   {needed / (2048 + 2048 + 434/2.0 + 2048), 100.0 / 3, 0},
		"--without-peaks":     {needed / (2048 + 1434 + 1004), 0, 0},
	} {
		got := replayOf(t, flag, file(t, trace))
		assert.InDelta(t, want.Efficiency, got.Efficiency, 1e-9, flag)
		assert.InDelta(t, want.KillsPer100, got.KillsPer100, 1e-9, flag)
		assert.InDelta(t, needed/(3*2048), got.AsRequested.Efficiency, 1e-9)
		assert.InDelta(t, needed/(3*1024), got.Doubling.Efficiency, 1e-9)
	}
}

func TestReplayTakesUnweightedMeans(t *testing.T) {
	got := replayOf(t, file(t, trace), file(t, header+"b,0,1,1073741824,1,1073741824"))
	require.Len(t, got.Files, 2)
	assert.Equal(t, score{100, 0, 0}, got.Files[1])
	assert.InDelta(t, (got.Files[0].Efficiency+100)/2, got.Efficiency, 1e-9)
	assert.InDelta(t, 100.0/6, got.KillsPer100, 1e-9)
}

func TestReplayReadsCSVAsSpreadsheetsSaveIt(t *testing.T) {
	change := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(trace) }
	for _, form := range append(asPeopleSaveIt(t, trace),
		"sep=;\n"+change(",", ";", "2147483648", "2,147483648E+09", "314572800", "314.572.800"),
		change(",", "\t", "task", " Task ", "peak_bytes", "Peak Bytes"),
		change("2147483648", `"2,147,483,648"`, "314572800", "314572800.0", "\na,", "\n\"a, b\","),
		"Peak memory, by run\n\n"+trace,
		change("\n", ",,\n")+",,,,,,,\n",
		change("task,submit_ms", "note,submit_ms", "requested_bytes\n", "requested_bytes,task\n", "648\n", "648,a\n"),
	) {
		assert.Equal(t, replayOf(t, file(t, trace)), replayOf(t, file(t, form)), form)
	}
}

func TestReplayNamesTheLineOfABadRow(t *testing.T) {
	for cause, text := range map[string]string{
		`line 6: peak_bytes is "lots"`:             trace + "\na,0,1,lots,1,1",
		`line 5: runtime_ms is "-1"`:               trace + "a,0,1,1,-1,1",
		"line 5: requested_bytes is missing":       trace + "a,0,1,1,1",
		"line 5: 7 values under 6 columns":         trace + "a,0,1,1,000,1,1",
		"line 5: peak_bytes and requested_bytes":   trace + "a,0,1,1,1,0",
		"line 5: complete_ms is before":            trace + "a,2,1,1,1,1",
		"parse error on line 5":                    trace + `a"b,0,1,1,1,1`,
		"no header":                                "a,0,1,1,1,1",
		"line 1: the header has no column task":    "name" + header[4:],
		"line 5: this is a row of totals":          trace + "Total,4000,10000,1258291200,3000,6442450944",
		"line 1: the header has the column task t": "task," + header,
		"no runs": header,
	} {
		cli(t, text, "replay", "-").isRefusal(t, cause)
	}
	cli(t, trace, "replay", "--timing", "real", "-").isRefusal(t, "sequential or recorded")
}

func TestReplayReadsDecimalsWithEverySeparator(t *testing.T) {
	const decimals = header + "a,0,900,300000000,450.125,1000000000\nb,1000,9000,900000000,6000.5,1000000000\n"
	want := replayOf(t, file(t, decimals))
	assert.InDelta(t, 100*(0.3*450+0.9*6000)/6450, want.Efficiency, 0.01)
	for _, form := range []*strings.Replacer{strings.NewReplacer(",", "\t"), strings.NewReplacer(",", ";"),
		strings.NewReplacer(",", ";", ".", ",")} {
		assert.Equal(t, want.score, replayOf(t, file(t, form.Replace(decimals))).score)
	}
}

func TestReplayUsesInputSizesAndHeadroom(t *testing.T) {
	with, without := strings.TrimSpace(header)+",input_bytes\n", header
	for i := range 100 {
		input := 1 + i*37%50
		row := fmt.Sprintf("a,%d,%d,%d,1000,%d", i, i, input<<27, 8<<30)
		with, without = with+fmt.Sprintln(row+",", input), without+row+"\n"
	}
	scaled := replayOf(t, file(t, with)).Efficiency
	assert.Greater(t, scaled, replayOf(t, file(t, without)).Efficiency+30)
	assert.Less(t, replayOf(t, "--headroom", "50%", file(t, with)).Efficiency, scaled-20)
	cli(t, "", "replay", "--headroom", "900", file(t, with)).isRefusal(t, "0 to 200")
}

const traceHeader = "task,submit_ms,complete_ms,peak_bytes,runtime_ms,requested_bytes\n"

func TestReplayRefusesTimesThatASpreadsheetHasRounded(t *testing.T) {
	for _, times := range []string{"1.79863E+12,1.79863E+12", "0,1.8E+12", "0,1.23E+06"} {
		cli(t, traceHeader+"a,"+times+",1000,1000,2000\n", "replay", "-").isRefusal(t, "line 2: a spreadsheet has rounded")
	}
	assert.Zero(t, cli(t, traceHeader+"a,1E+05,1.798630001234E+12,1.07374E+09,1000,2E+09\n", "replay", "-").code)
}

func TestReplayCanMeasureAsTheMetricsAPIDoes(t *testing.T) {
	efficiency := func(seconds int, flags ...string) float64 {
		trace := traceHeader + strings.Repeat(fmt.Sprintf("a,0,0,%d,%d,%d\n", 1<<30, seconds*1000, 8<<30), 100)
		var output replayOutput
		cli(
			t,
			trace,
			append([]string{"replay", "--learn", "request", "--warm", "-o", "json", "-"}, flags...)...).decode(t, &output)
		return output.Efficiency
	}
	assert.InDelta(t, 98, efficiency(60), 1)
	assert.InDelta(t, 98/1.15, efficiency(60, "--metrics-api"), 1)
	assert.InDelta(t, 98/1.15/2, efficiency(60, "--metrics-api", "--cached", "0.5"), 1)
	assert.InDelta(t, 100.0/8, efficiency(30, "--metrics-api"), 0.1, "a short run has no peak")
}

func TestATraceIsCutToWhatReplayReads(t *testing.T) {
	var runs []*waste.Run
	for i := range 200 {
		run := &executions.Run{
			Task:     &core.Identifier{Name: fmt.Sprint(i, strings.Repeat("x", 100<<10))},
			Attempts: []executions.Attempt{executions.Reported(core.TaskExecution_SUCCEEDED, fakeadmin.Worked("1Gi"))},
		}
		run.Declare(executions.Declaration{}, 1<<30)
		run.Last().Peak.Bytes, run.Last().From = 1<<20, time.Now()
		runs = append(runs, &waste.Run{Run: run})
	}
	var warnings strings.Builder
	cmd, path := &cobra.Command{}, file(t, "")
	cmd.SetErr(&warnings)
	require.NoError(t, writeTrace(cmd, path, runs))
	assert.Regexp(t, `has only the latest 1\d\d of 200 runs`, warnings.String())
	assert.Zero(t, cli(t, "", "replay", path).code)
}
