package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/prometheus/procfs"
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
}

var podsInQuery = regexp.MustCompile(`pod=~"([^"]*)"`)

func newProject(t testing.TB) *project {
	p := &project{}
	p.failing.Store("nothing")
	var err error
	p.Server, err = fakeadmin.Start(grpc.UnaryInterceptor(func(ctx context.Context, request any, call *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		if p.calls.Add(1); strings.Contains(call.FullMethod, p.failing.Load().(string)) {
			return nil, status.Error(codes.Internal, "the database is down")
		}
		return next(ctx, request)
	}))
	require.NoError(t, err)
	t.Cleanup(p.Stop)
	prometheus := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if p.queries.Add(1); p.failing.Load() == "Prometheus" {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		var results []string
		for pod := range strings.SplitSeq(podsInQuery.FindStringSubmatch(r.FormValue("query"))[1], "|") {
			for _, held := range strings.Split(pod, "-")[1:] {
				results = append(results, fmt.Sprintf(`{"metric":{"namespace":"p-d","pod":%[1]q,"container":%[1]q,"unit":"bytes"},"value":[1,"%[2]d"]}`, pod, idl.MemoryBytes(held)))
			}
		}
		_, _ = fmt.Fprintf(w, `{"status":"success","data":{"resultType":"vector","result":[%s]}}`, strings.Join(results, ","))
	}))
	t.Cleanup(prometheus.Close)
	p.args = []string{"report", "-p", "p", "-d", "d", "--endpoint", p.Address(), "--insecure", "--prometheus", prometheus.URL}
	return p
}

func (p *project) declare(task, memory string) {
	entries := []*core.Resources_ResourceEntry{{Name: core.Resources_MEMORY, Value: memory}}
	p.Register(task, &core.CompiledWorkflowClosure{Tasks: []*core.CompiledTask{{Template: &core.TaskTemplate{
		Id:     &core.Identifier{Name: task},
		Target: &core.TaskTemplate_Container{Container: &core.Container{Resources: &core.Resources{Requests: entries, Limits: entries}}},
	}}}})
}

// ran is a run of one hour. An error code makes it fail.
func ran(task, pod, code string, hour int) fakeadmin.Node {
	return fakeadmin.Node{ID: pod, Task: task, Stock: []fakeadmin.StockAttempt{{Pod: pod, Code: code, Started: time.Unix(int64(hour)*3600, 0), Ran: time.Hour}}}
}

func (p *project) report(t *testing.T, args ...string) result {
	return cli(t, "", append(p.args, args...)...)
}

func TestReport(t *testing.T) {
	p := newProject(t)
	p.declare("align", "8Gi")
	p.declare("merge", "1Gi")
	// There are more executions, and more nodes, than fit on a page.
	p.Seed("a", core.WorkflowExecution_SUCCEEDED, ran("align", "a-1Gi", "", 1), ran("align", "duplicate-1Gi-2Gi", "", 3), ran("align", "missing", "", 5))
	p.Seed("b", core.WorkflowExecution_FAILED, ran("merge", "b", "OOMKilled", 1))
	p.Seed("c", core.WorkflowExecution_SUCCEEDED, ran("unregistered", "c", "", 1), fakeadmin.Node{ID: "hit", Cached: true})

	var report waste.Report
	trace := file(t, "")
	p.report(t, "-o", "json", "--price", "0.5", "--trace", trace).decode(t, &report)
	require.Len(t, report.Tasks, 3)
	align, merge, unregistered := report.Tasks[0], report.Tasks[1], report.Tasks[2]
	assert.Equal(t, []any{"align", 3, 2, int64(8 << 30), int64(1536 << 20), int64(2 << 30)},
		[]any{align.Name, align.Runs, align.RunsWithPeak, *align.Limit, *align.MedianPeak, *align.HighestPeak})
	assert.InDeltaSlice(t, []float64{24, 16, 3, 13, 0}, []float64{*align.Held, *align.HeldWithPeak, *align.Used, *align.Wasted, *align.Lost}, 1e-9)
	assert.Equal(t, "2459Mi", waste.Size(align.Declare))
	assert.Equal(t, []any{1, 1.0, "2Gi"}, []any{merge.FailedForMemory, *merge.Lost, waste.Size(merge.Declare)})
	assert.Nil(t, merge.Used)
	assert.Nil(t, unregistered.Held)
	assert.InDelta(t, 7, *report.Cost.Wasted, 1e-9)

	// The trace gives replay what the report has replayed.
	assert.InDelta(t, 100*3 / *align.Fit, replayOf(t, "--timing=recorded", trace).Efficiency, 1e-9)
	assert.Regexp(t, `unregistered +1 +0 +\? +\? .*\ntotal +5 +2 (?s:.*)2 of 5 runs had a peak(?s:.*)too low: for 1 of(?s:.*)--default-memory`, p.report(t).stdout)
}

func TestReportCountsLearntRunsOfATaskThatDeclaresNothing(t *testing.T) {
	p := newProject(t)
	first, second := fakeadmin.Worked("4Gi"), fakeadmin.Worked("2Gi")
	first.Peak, second.Peak, second.Origin = "1Gi", "1Gi", "learnt"
	p.Seed("a", core.WorkflowExecution_SUCCEEDED, fakeadmin.Node{ID: "n0", Task: "bare", Attempts: []idl.Report{first}}, fakeadmin.Node{ID: "n1", Task: "bare", Attempts: []idl.Report{second}})
	var report waste.Report
	p.report(t, "-o", "json").decode(t, &report)
	assert.Equal(t, "4Gi", report.Tasks[0].Declared())
	assert.InDelta(t, 2, *report.Total.Used, 1e-9)
}

func TestReportCountsExceptionsOnStockFlyte(t *testing.T) {
	for exception, want := range map[string]int{"MemoryError": 1, "torch.OutOfMemoryError: CUDA out of memory.": 0, "ValueError: not a MemoryError": 0} {
		p := newProject(t)
		node := ran("merge", "a", "USER:RuntimeError", 1)
		node.Stock[0].Message = fmt.Sprintf("Trace:\n\n    Traceback (most recent call last):\n      File \"t.py\", line 1, in t\n    %[1]s\n\nMessage:\n\n    %[1]s", exception)
		p.Seed("a", core.WorkflowExecution_FAILED, node)
		var report waste.Report
		p.report(t, "-o", "json").decode(t, &report)
		assert.Equal(t, want, report.Total.FailedForMemory, exception)
	}
}

func TestAttemptsTakesPeaksFromPrometheus(t *testing.T) {
	p := newProject(t)
	p.Seed("a", core.WorkflowExecution_SUCCEEDED, ran("align", "a-100Mi", "", 1), ran("merge", "missing", "", 1))
	args := append([]string{"attempts", "a"}, p.args[1:]...)
	text := cli(t, "", args...).stdout
	assert.Regexp(t, `align +1 .* at least 100Mi\n`, text)
	assert.Contains(t, text, "Sizes to declare:\n"+`  align: requests=Resources(mem="151Mi"), limits=Resources(mem="151Mi")  # from its peak`+"\n\n")
	assert.EqualValues(t, 1, p.queries.Load())

	var history admin.History
	cli(t, "", append(args, "-o", "json")...).decode(t, &history)
	assert.Equal(t, []any{"100Mi", true, ""}, []any{history.Tasks[0].Attempts[0].Peak, history.Tasks[0].Attempts[0].PeakSampled, history.Tasks[1].Attempts[0].Peak})

	p.Seed("a", core.WorkflowExecution_FAILED, ran("align", "larger", "OOMKilled", 2))
	assert.Contains(t, cli(t, "", args...).stdout, "# may be too little, since a run of unknown size was killed")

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
	assert.NotRegexp(t, `<script|src=|https?://`, page)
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

func TestReportGivesNoPartialFigures(t *testing.T) {
	p := newProject(t)
	p.declare("align", "8Gi")
	p.Seed("a", core.WorkflowExecution_SUCCEEDED, ran("align", "a-1Gi", "", 1))
	for _, call := range []string{"ListExecutions", "ListNodeExecutions", "ListTaskExecutions", "GetTask", "Prometheus"} {
		p.failing.Store(call)
		answer := p.report(t)
		assert.Equal(t, exitFailed, answer.code, call)
		assert.Empty(t, answer.stdout, call)
		assert.Regexp(t, "the database is down|asking Prometheus", answer.stderr, call)
	}
}

// BenchmarkReport runs the command in a process of its own, so that the servers' memory does not count.
func BenchmarkReport(b *testing.B) {
	binary := filepath.Join(b.TempDir(), "flyte-oom")
	require.NoError(b, exec.Command("go", "build", "-o", binary).Run())
	for _, runs := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(runs), func(b *testing.B) {
			p := newProject(b)
			p.PageSize = 100
			for execution := range runs / 10 {
				var nodes []fakeadmin.Node
				for node := range 10 {
					task := fmt.Sprint("task", (execution*10+node)%200)
					p.declare(task, "8Gi")
					nodes = append(nodes, ran(task, fmt.Sprintf("e%dn%d-%dMi", execution, node, 500+execution%300), "", execution))
				}
				p.Seed(fmt.Sprint("e", execution), core.WorkflowExecution_SUCCEEDED, nodes...)
			}
			var peak uint64
			for b.Loop() {
				var stdout strings.Builder
				cmd := exec.Command(binary, p.args...)
				cmd.Env, cmd.Stdout = []string{"HOME=" + b.TempDir()}, &stdout
				require.NoError(b, cmd.Start())
				// The exit status's peak would include ours, from before the exec.
				for process, err := procfs.NewProc(cmd.Process.Pid); err == nil; time.Sleep(10 * time.Millisecond) {
					status, _ := process.NewStatus()
					if peak = max(peak, status.VmHWM); status.VmHWM == 0 {
						break
					}
				}
				require.NoError(b, cmd.Wait())
				require.Contains(b, stdout.String(), fmt.Sprintf("%[1]d of %[1]d runs had a peak", runs))
			}
			b.ReportMetric(float64(peak)/(1<<20), "MiB")
			b.ReportMetric(float64(p.calls.Load())/float64(b.N), "calls/op")
			b.ReportMetric(float64(p.queries.Load())/float64(b.N), "queries/op")
		})
	}
}
