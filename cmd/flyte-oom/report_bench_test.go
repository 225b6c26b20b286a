package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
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

var savePage = flag.String("save-page", "", "where BenchmarkPage is to leave its page")

// madeUpFleet has a month of runs of 2,000 tasks in 20 projects. A quarter of those learn their requests.
func madeUpFleet(b *testing.B, runs int) (*project, []string) {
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
			if size := idl.FormatMemory(declared * idl.Mi); workflow%20 < 5 {
				report := ofALearner(fakeadmin.Worked(size), fmt.Sprint(min(peak*6/5, declared), "Mi"))
				report.DeclaredRequest, report.DeclaredLimit, report.Seconds = size, size, attempt.Ran.Seconds()
				attempt.Report = &report
			} else if random.IntN(300) == 0 {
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

// BenchmarkPage times a sort, a filter and a chart in headless Chromium, each until the next frame is drawn.
func BenchmarkPage(b *testing.B) {
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		b.Skip("chromium is not on PATH")
	}
	_, args := madeUpFleet(b, 100_000)
	var page strings.Builder
	require.Zero(b, run(b.Context(), args, nil, &page, os.Stderr))
	if *savePage != "" {
		require.NoError(b, os.WriteFile(*savePage, []byte(page.String()), 0o600))
	}
	type outcome struct {
		Milliseconds map[string]float64
		Failures     []string
	}
	outcomes := make(chan outcome, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/report":
			_, _ = fmt.Fprint(w, page.String())
		case "/outcome":
			var o outcome
			_ = json.NewDecoder(r.Body).Decode(&o)
			outcomes <- o
		default:
			http.ServeFile(w, r, "testdata/use-page.html")
		}
	}))
	defer server.Close()
	for b.Loop() {
		browser := exec.Command(chromium, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
			"--disable-background-networking",
			"--disable-component-update", "--disable-sync", "--window-size=1400,1000",
			"--user-data-dir="+b.TempDir(), server.URL)
		if os.Geteuid() == 0 {
			browser.Args = append(browser.Args, "--no-sandbox")
		}
		require.NoError(b, browser.Start())
		var o outcome
		select {
		case o = <-outcomes:
		case <-time.After(2 * time.Minute):
		}
		require.NoError(b, browser.Process.Signal(os.Interrupt))
		_ = browser.Wait()
		require.Empty(b, o.Failures)
		require.Len(b, o.Milliseconds, 4)
		for action, took := range o.Milliseconds {
			b.ReportMetric(took, action+"-ms")
		}
	}
}
