package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/testaid/fakeadmin"
)

func TestAttemptsAndReportShowCPU(t *testing.T) {
	p := newProject(t)
	lowered := ofALearner(fakeadmin.Worked("8Gi"), "2Gi")
	lowered.Peak, lowered.CPUUsed, lowered.CPURequest, lowered.DeclaredCPU = "1Gi", "500m", "1", "4"
	total, text := p.totalOf(t, []idl.Report{lowered}, []idl.Report{fakeadmin.Worked("1Gi")})
	assert.Equal(t, []float64{1, 0.5, 3}, []float64{*total.CPU.Requested, *total.CPU.Used, *total.CPU.Saved})
	assert.Contains(t, text, "CPU saved by learning: 3.00 core-hours")
	assert.Contains(t, text, "The 1 run whose CPU use is known requested 1.00 core-hours and used 50% of that.")
	assert.Regexp(t, `(?s)500m used of 1 \(declared 4\).*CPU saved by learning: 3.000 core-hours`, p.attempts(t, "e0"))
	assert.NotContains(t, p.attempts(t, "e1"), "CPU")

	trace := file(t, "")
	p.report(t, "--trace", trace)
	content, err := os.ReadFile(trace)
	require.NoError(t, err)
	assert.Equal(t, []string{"4 0.5"}, columnsOf(t, result{stdout: string(content)}, "cpus", "cpu_used"))
}

func TestReplayLearnsCPU(t *testing.T) {
	header := strings.Replace(workflowHeader, "cpus,", "cpus,cpu_used,", 1)
	oneNode := func(rows string, args ...string) replayed {
		return replayOf(t, append(args, "--learn=request", "--nodes=1", "--node-cpus=8", file(t, header+rows))...)
	}
	idle := strings.Repeat(hourly(100, 200, 1, "8,1,"), 100)
	assert.InDelta(t, 100, oneNode(idle).MakespanHours, 1e-6)
	learnt := oneNode(idle, "--learn-cpu")
	assert.Less(t, learnt.MakespanHours, 25.0)
	assert.InDelta(t, 1, learnt.Slowdown, 1e-6, "the node is never full")
	assert.Greater(t, oneNode(idle, "--learn-cpu", "--crowding=0.5").Slowdown, 1.3)

	// Four runs want all eight cores each, and have learnt from runs that wanted one.
	busy := strings.Repeat(hourly(100, 200, 1, fmt.Sprint("8,8,", strings.Trim(fmt.Sprint(numbersTo(20)), "[]"))), 4)
	assert.InDelta(t, 4, oneNode(strings.Repeat(hourly(100, 200, 1, "8,1,"), 20)+busy, "--learn-cpu").Slowdown, 1e-6)

	cli(t, trace, "replay", "--learn=request", "--learn-cpu", "-").isRefusal(t, "needs the column cpu_used")
	cli(t, trace, "replay", "--learn-cpu", "-").isRefusal(t, "needs --learn request")
}

func numbersTo(last int) (numbers []int) {
	for i := range last {
		numbers = append(numbers, i+1)
	}
	return numbers
}
