package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/flyte-oom/flyte-oom/admin"
	"github.com/flyte-oom/flyte-oom/cmd/flyte-oom/internal/waste"
	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/testaid/fakeadmin"
)

// project is a flyteadmin with no plugin, and a Prometheus in which a pod's name says what it held.
type project struct {
	*fakeadmin.Server
	args           []string
	calls, queries atomic.Int64
	// failing is part of the name of the calls that fail.
	failing atomic.Value
	// failures is how many more of those fail, if it is above zero.
	failures atomic.Int64
}

var podsInQuery = regexp.MustCompile(`pod=~"([^"]*)"`)

func newProject(t testing.TB) *project {
	p := &project{}
	p.failing.Store("nothing")
	var err error
	p.Server, err = fakeadmin.Start(grpc.UnaryInterceptor(func(ctx context.Context, request any,
		call *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		p.calls.Add(1)
		if p.fails(call.FullMethod, request) {
			return nil, status.Error(codes.Internal, "the database is down")
		}
		return next(ctx, request)
	}))
	require.NoError(t, err)
	t.Cleanup(p.Stop)
	p.Projects, p.Domains = []string{"p"}, []string{"d"}
	prometheus := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.queries.Add(1)
		if p.fails("Prometheus", r.FormValue("query")) {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		var results []string
		for pod := range strings.SplitSeq(podsInQuery.FindStringSubmatch(r.FormValue("query"))[1], "|") {
			for _, held := range strings.Split(pod, "-")[1:] {
				results = append(results,
					fmt.Sprintf(`{"metric":{"namespace":"p-d","pod":%[1]q,"container":%[1]q,"unit":"bytes"},"value":[1,"%[2]d"]}`, pod,
						idl.MemoryBytes(held)))
			}
		}
		_, _ = fmt.Fprintf(w, `{"status":"success","data":{"resultType":"vector","result":[%s]}}`, strings.Join(results, ","))
	}))
	t.Cleanup(prometheus.Close)
	p.args = []string{"report", "-p", "p", "-d", "d", "--endpoint", p.Address(), "--insecure", "--prometheus",
		prometheus.URL}
	return p
}

// fails takes "CALL" or "CALL TEXT", where the text must be in the request.
func (p *project) fails(call string, request any) bool {
	name, text, _ := strings.Cut(p.failing.Load().(string), " ")
	if !strings.Contains(call, name) || !strings.Contains(fmt.Sprint(request), text) {
		return false
	}
	if p.failures.Add(-1) == 0 {
		p.failing.Store("nothing")
	}
	return true
}

// fleetArgs name no project and no domain.
func (p *project) fleetArgs(args ...string) []string {
	return slices.Concat([]string{"report"}, p.args[5:], args)
}

func (p *project) declare(task, memory string) {
	entries := []*core.Resources_ResourceEntry{
		{Name: core.Resources_MEMORY, Value: memory}, {Name: core.Resources_CPU, Value: "500m"},
	}
	p.Register(task, &core.CompiledWorkflowClosure{Tasks: []*core.CompiledTask{{Template: &core.TaskTemplate{
		Id: &core.Identifier{Name: task},
		Target: &core.TaskTemplate_Container{
			Container: &core.Container{Resources: &core.Resources{Requests: entries, Limits: entries}},
		},
	}}}})
}

// ran is a run of one hour. An error code makes it fail.
func ran(task, pod, code string, hour int) fakeadmin.Node {
	return fakeadmin.Node{
		ID: pod, Task: task, Stock: []fakeadmin.StockAttempt{
			{Pod: pod, Code: code, Started: time.Unix(int64(hour)*3600, 0), Ran: time.Hour},
		},
	}
}

func (p *project) report(t *testing.T, args ...string) result {
	return cli(t, "", append(p.args, args...)...)
}

func (p *project) attempts(t *testing.T, execution string) string {
	return cli(t, "", append([]string{"attempts", execution}, p.args[1:]...)...).stdout
}

func TestReport(t *testing.T) {
	p := newProject(t)
	p.declare("align", "8Gi")
	p.declare("merge", "1Gi")
	// There are more executions, and more nodes, than fit on a page.
	p.Seed("a", core.WorkflowExecution_SUCCEEDED, ran("align", "a-1Gi", "", 1), ran("align", "duplicate-1Gi-2Gi", "", 3),
		ran("align", "missing", "", 5))
	p.Seed("b", core.WorkflowExecution_FAILED, ran("merge", "b", "OOMKilled", 1))
	p.Seed("c", core.WorkflowExecution_SUCCEEDED, ran("unregistered", "c", "", 1), fakeadmin.Node{ID: "hit", Cached: true})

	var report waste.Report
	trace := file(t, "")
	p.report(t, "-o", "json", "--price", "0.5", "--trace", trace).decode(t, &report)
	require.Len(t, report.Tasks, 3)
	align, merge, unregistered := report.Tasks[0], report.Tasks[1], report.Tasks[2]
	assert.Equal(t, []any{"align", 3, 2, int64(8 << 30), int64(1536 << 20), int64(2 << 30)},
		[]any{align.Name, align.Runs, align.RunsWithPeak, *align.Limit, *align.MedianPeak, *align.HighestPeak})
	assert.InDeltaSlice(t, []float64{24, 16, 3, 13, 0},
		[]float64{*align.Held, *align.HeldWithPeak, *align.Used, *align.Wasted, *align.Lost}, 1e-9)
	assert.Equal(t, []any{"?", []string{"advice: only 2 of its latest 3 runs have a peak"}},
		[]any{waste.Size(align.Declare), align.Notes})
	assert.Equal(t, []any{1, 1.0, "2Gi"}, []any{merge.FailedForMemory, *merge.Lost, waste.Size(merge.Declare)})
	assert.Nil(t, merge.Used)
	assert.Nil(t, unregistered.Held)
	assert.InDelta(t, 7, *report.Cost.Wasted, 1e-9)

	// The trace gives replay what the report has replayed.
	assert.InDelta(t, 100*3 / *align.Fit, replayOf(t, "--timing=recorded", trace).Efficiency, 1e-9)
	assert.Regexp(
		t,
		`unregistered +1 +0 +\? +\? .*no size: flyteadmin does not have the task.*; no peak: Prometheus has no series.*\n`+
			`total +5 +2 (?s:.*)2 of 5 runs had a peak(?s:.*)too low: for 1 of`,
		p.report(t).stdout,
	)
	const released = "task,runs,runs_with_peak,failed_for_memory,declared_request_bytes,declared_limit_bytes,median_peak_bytes,highest_peak_bytes," +
		"declare_bytes,held_gib_hours,lost_gib_hours,held_with_peak_gib_hours,used_gib_hours,wasted_gib_hours,fit_gib_hours,fit_kills,"
	assert.Regexp(t, "^"+released+".*\nalign,3,2,0,8589934592,8589934592,1610612736,2147483648,,24,0,16,3,13,",
		p.report(t, "-o", "csv").stdout)
}

func TestReportCountsLearntRunsOfATaskThatDeclaresNothing(t *testing.T) {
	p := newProject(t)
	first, second := fakeadmin.Worked("4Gi"), fakeadmin.Worked("2Gi")
	first.Peak, second.Peak, second.Origin = "1Gi", "1Gi", "learnt"
	p.Seed("a", core.WorkflowExecution_SUCCEEDED, fakeadmin.Node{ID: "n0", Task: "bare", Attempts: []idl.Report{first}},
		fakeadmin.Node{ID: "n1", Task: "bare", Attempts: []idl.Report{second}})
	var report waste.Report
	p.report(t, "-o", "json").decode(t, &report)
	assert.Equal(t, "4Gi", report.Tasks[0].Declared())
	assert.InDelta(t, 2, *report.Total.Used, 1e-9)
}

func TestReportCountsExceptionsOnStockFlyte(t *testing.T) {
	for exception, want := range map[string]int{
		"MemoryError": 1, "torch.OutOfMemoryError: CUDA out of memory.": 0, "ValueError: not a MemoryError": 0,
	} {
		p := newProject(t)
		node := ran("merge", "a", "USER:RuntimeError", 1)
		node.Stock[0].Message = fmt.Sprintf("Trace:\n\n    Traceback (most recent call last):\n      File \"t.py\", line "+
			"1, in t\n    %[1]s\n\nMessage:\n\n    %[1]s", exception)
		p.Seed("a", core.WorkflowExecution_FAILED, node)
		var report waste.Report
		p.report(t, "-o", "json").decode(t, &report)
		assert.Equal(t, want, report.Total.FailedForMemory, exception)
	}
}

func TestAttemptsTakesPeaksFromPrometheus(t *testing.T) {
	p := newProject(t)
	p.declare("align", "1Gi")
	p.Seed("a", core.WorkflowExecution_SUCCEEDED, ran("align", "a-100Mi", "", 1), ran("merge", "missing", "", 1))
	args := append([]string{"attempts", "a"}, p.args[1:]...)
	text := cli(t, "", args...).stdout
	assert.Regexp(t, `align .* at least 100Mi\n`, text)
	assert.Contains(t, text, "Sizes to declare:\n"+
		`  align: requests=Resources(mem="128Mi"), limits=Resources(mem="1Gi")  # its highest peak was at least 100Mi`+
		"\n\nPeaks: 1 from Prometheus")
	assert.EqualValues(t, 1, p.queries.Load())

	var history admin.History
	cli(t, "", append(args, "-o", "json")...).decode(t, &history)
	assert.Equal(t, []any{"100Mi", true, ""},
		[]any{history.Tasks[0].Attempts[0].Peak, history.Tasks[0].Attempts[0].PeakSampled, history.Tasks[1].Attempts[0].Peak})

	assert.Equal(t, []admin.Advice{{
		Task: "align", Request: "128Mi", Limit: "1Gi", Grounds: "its highest peak was at least 100Mi",
		Line: `requests=Resources(mem="128Mi"), limits=Resources(mem="1Gi")`,
	}}, history.Advice)

	p.failing.Store("Prometheus")
	assert.Equal(t, exitFailed, cli(t, "", args...).code)
}

func TestReportKeepsNamesAsText(t *testing.T) {
	p := newProject(t)
	const name = `=cmd|"x",<script>alert(1)</script>`
	p.declare(name, "2Gi")
	p.Seed("a", core.WorkflowExecution_SUCCEEDED, ran(name, "a-1Gi", "", 1))
	assert.Contains(t, p.report(t, "-o", "csv").stdout, "\n"+`"'=cmd|""x"",<script>alert(1)</script>",1,1,`)
	page := p.report(t, "-o", "html").stdout
	assert.Contains(t, page, "&lt;script&gt;")
	assert.Contains(t, page, "<svg")
	assert.NotRegexp(t, `<script>alert|src=`, page)

	p.Place("a", fakeadmin.Launched{Project: "p", Domain: "d", Workflow: name + "\x1b[2J", At: time.Now()})
	byWorkflow := p.report(t, "-o", "csv", "--by", "workflow").stdout
	assert.Contains(t, byWorkflow, `,p,d,"'=cmd|`)
	assert.NotContains(t, byWorkflow, "\x1b")
}

func TestReportOnAnEmptyProject(t *testing.T) {
	p := newProject(t)
	assert.Contains(t, p.report(t).stdout, "No task run has ended in p/d")
	assert.Contains(t, p.report(t, "-o", "json").stdout, `"tasks": []`)
	assert.Zero(t, p.report(t, "-o", "html", "--price", "1").code)
	assert.Zero(t, p.queries.Load())
	p.report(t, "--trace", file(t, "")).isRefusal(t, "no run has a peak")
	p.report(t, "--since", "soon").isRefusal(t, "such as 30d")
	p.report(t, "--price", "NaN").isRefusal(t, "above zero")
	p.report(t, "--prometheus", "prometheus:9090").isRefusal(t, "must be a URL")
	p.report(t, "--prometheus-query", "up").isRefusal(t, "$selector")
}
