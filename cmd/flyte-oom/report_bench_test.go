package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/testaid/fakeadmin"
)

// madeUpFleet has a month of runs of 2,000 tasks in 20 projects. Half of those have a policy, which learns their
// requests and rescues them.
func madeUpFleet(b testing.TB, runs int) (*project, []string) {
	p := newProject(b)
	p.PageSize, p.Projects, p.Domains = 100, nil, []string{"production"}
	areas := []string{"genomics", "forecasting", "search", "imaging", "risk"}
	steps := []string{"fetch", "validate", "clean", "index", "align", "join", "train", "score", "merge", "publish"}
	random := rand.New(rand.NewPCG(1, 2))
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for execution := range runs / len(steps) {
		workflow := execution % 200
		at := start.Add(time.Duration(math.Pow(random.Float64(), 0.85) * float64(31*24*time.Hour-time.Hour)))
		var nodes []fakeadmin.Node
		for i, step := range steps {
			task := rand.New(rand.NewPCG(uint64(workflow), uint64(i)))
			declared := int64(1024) << task.IntN(7)
			peak := int64(float64(declared) * (0.05 + 0.7*task.Float64()) * (0.8 + 0.5*random.Float64()))
			took := time.Duration(math.Exp(5+task.NormFloat64())) * 3 * time.Second
			node := fakeadmin.Node{ID: step, Task: fmt.Sprintf("pipeline_%d.%s", workflow, step)}
			p.declare(node.Task, fmt.Sprint(declared, "Mi"))
			attempt := fakeadmin.StockAttempt{
				Pod: fmt.Sprintf("a%019d%s-%dMi", execution, step, peak), Started: at, Ran: took + time.Minute,
			}
			killed := random.IntN(150) == 0
			if workflow%20 < 10 {
				sized := func(of func(string) idl.Report, request, limit int64) *idl.Report {
					report := ofALearner(of(fmt.Sprint(limit, "Mi")), fmt.Sprint(request, "Mi"))
					report.DeclaredRequest, report.DeclaredLimit = fmt.Sprint(declared, "Mi"), fmt.Sprint(declared, "Mi")
					report.Seconds = attempt.Ran.Seconds()
					return &report
				}
				attempt.Report = sized(fakeadmin.Worked, min(peak*6/5, declared), declared)
				if killed {
					attempt.Report = sized(fakeadmin.Killed, declared, declared)
					node.Stock = append(node.Stock, attempt)
					attempt.Pod = fmt.Sprintf("b%019d%s-%dMi", execution, step, declared+peak/4)
					attempt.Report = sized(fakeadmin.Worked, 2*declared, 2*declared)
				}
			} else if killed {
				attempt.Code = "OOMKilled"
			}
			node.Stock = append(node.Stock, attempt)
			nodes = append(nodes, node)
		}
		name := fmt.Sprint("e", execution)
		p.Seed(name, core.WorkflowExecution_SUCCEEDED, nodes...)
		p.Place(name, fakeadmin.Launched{
			Project: fmt.Sprint(areas[workflow%5], "-", workflow%20/5+1), Domain: "production",
			Workflow: fmt.Sprint("pipeline_", workflow), At: at,
		})
	}
	return p, p.fleetArgs("--since", "2026-01-01", "--until", "2026-02-01", "--price", "0.005", "-o", "html")
}

// BenchmarkReport runs the command in a process of its own, so that the servers' memory does not count.
func BenchmarkReport(b *testing.B) {
	binary := filepath.Join(b.TempDir(), "flyte-oom")
	require.NoError(b, exec.Command("go", "build", "-o", binary).Run())
	for _, runs := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(runs), func(b *testing.B) {
			p, args := madeUpFleet(b, runs)
			var peak uint64
			var page strings.Builder
			for b.Loop() {
				page.Reset()
				cmd := exec.Command(binary, args...)
				cmd.Env, cmd.Stdout = []string{"HOME=" + b.TempDir()}, &page
				require.NoError(b, cmd.Start())
				// The exit status's peak would include ours, from before the exec.
				for process, err := procfs.NewProc(cmd.Process.Pid); err == nil; time.Sleep(10 * time.Millisecond) {
					status, _ := process.NewStatus()
					peak = max(peak, status.VmHWM)
					if status.VmHWM == 0 {
						break
					}
				}
				require.NoError(b, cmd.Wait())
				require.Equal(b, 2000, strings.Count(page.String(), "<tbody>"))
			}
			b.ReportMetric(float64(peak)/(1<<20), "MiB")
			b.ReportMetric(float64(page.Len())/1e6, "page-MB")
			b.ReportMetric(float64(p.calls.Load())/float64(b.N), "calls/op")
			b.ReportMetric(float64(p.queries.Load())/float64(b.N), "queries/op")
		})
	}
}
