package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/flow"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
	"github.com/flyte-oom/flyte-oom/idl"
)

func (s site) prometheus(t testing.TB) *cluster.Prometheus {
	prometheus, err := s.StartPrometheus(patient(t))
	require.NoError(t, err)
	t.Cleanup(prometheus.Kill)
	return prometheus
}

func usePrometheus(url string) string {
	return fmt.Sprintf("plugins: {oom: {prometheus: {address: %q, interval: 1s, shortest-run: 1s}}}", url)
}

// learntTask is an entry in the JSON of flyte-oom history.
type learntTask struct {
	Task, Declared, NextStart, NextCPU, Grounds string
	Assumes                                     []string
	Runs                                        int
	Observations                                []struct {
		Outcome, Size, Peak string
		Sampled             bool
	}
}

// history runs flyte-oom history on the site's store.
func (s site) history(t testing.TB, args ...string) []learntTask {
	return s.historyBy(t, "flyte-oom", args...)
}

func (s site) historyBy(t testing.TB, cli string, args ...string) (tasks []learntTask) {
	cmd := exec.Command(s.Binary(cli),
		append([]string{"history", "-p", "examples", "-d", "development", "-o", "json", "--propeller-config", "-"},
			args...)...)
	cmd.Env, cmd.Stderr = []string{"AWS_EC2_METADATA_DISABLED=true"}, os.Stderr
	cmd.Stdin = strings.NewReader(fmt.Sprintf("storage: {type: stow, container: files, stow: {kind: local, config: "+
		"{path: %q}}}", s.Path("")))
	output, err := cmd.Output()
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(output, &tasks))
	return tasks
}

// awaitPeaks waits until the stored history of the site's only task has so many peaks.
func (s site) awaitPeaks(t testing.TB, count int) (task learntTask) {
	s.await(t, "peaks in the history", func() bool {
		peaks := 0
		for _, task = range s.history(t) {
			for _, seen := range task.Observations {
				if seen.Peak != "" {
					peaks++
				}
			}
		}
		return peaks >= count
	})
	return task
}

func TestAnUneditedTaskIsObservedAndThenStartsNearItsPeak(t *testing.T) {
	t.Parallel()
	s := idleSite(t)
	prometheus := s.prometheus(t)
	const operator = `plugins: {oom: {default: "retries=3,learn=fit"}}`
	s.restart(t, operator, usePrometheus(prometheus.URL), "plugins: {oom: {mode: observe}}")
	// The name would break a query or a page that did not quote it. Flyte hashes the pod names of a long execution name.
	task := flow.Task{Name: `al"ign|<b>`, Memory: "2Gi", Command: []string{s.Binary("hog"), "100", "4s"}}

	e := s.launch(t, cluster.Run{Name: strings.Repeat("hashed", 8), Workflow: flow.Sequence(flow.Map(task, 4))}).succeeds()
	assert.Equal(t, []string{"2Gi", "2Gi", "2Gi", "2Gi"}, e.sizes())
	learntSoFar := s.awaitPeaks(t, 4)
	assert.True(t, learntSoFar.Observations[0].Sampled)
	assert.Regexp(t, `(?s)\[4 elements\].* 1\d\dMi.*limits=Resources\(mem="2Gi"\)  # its highest peak`,
		s.cli(t, "attempts", e.name, "--prometheus", prometheus.URL, "--shortest-run", "1s"))

	e = s.launch(t, cluster.Run{Workflow: task.Workflow()}).succeeds()
	assert.Equal(t, []string{"2Gi"}, e.sizes())
	assert.Equal(t, learntSoFar.NextStart, reportIn(e.events(core.TaskExecution_QUEUED)[0]).WouldStart)
	learntSoFar = s.awaitPeaks(t, 5)

	var report struct {
		Tasks []struct{ HighestPeak *int64 }
		Total struct{ RunsWithPeak int }
	}
	trace := filepath.Join(t.TempDir(), "trace.csv")
	require.NoError(t, json.Unmarshal([]byte(s.cli(t, "report", "--prometheus", prometheus.URL, "--shortest-run", "1s",
		"--trace", trace, "-o", "json")), &report))
	require.Len(t, report.Tasks, 1)
	assert.Equal(t, 5, report.Total.RunsWithPeak)
	assert.InDelta(t, 105*idl.Mi, *report.Tasks[0].HighestPeak, float64(10*idl.Mi))
	require.NoError(t, exec.Command(s.Binary("flyte-oom"), "replay", trace).Run())

	s.restart(t, operator, usePrometheus(prometheus.URL))
	e = s.launch(t, cluster.Run{Workflow: task.Workflow()}).succeeds()
	require.Equal(t, []string{learntSoFar.NextStart}, e.sizes())
	assert.InDelta(t, 155*idl.Mi, idl.MemoryBytes(learntSoFar.NextStart), float64(20*idl.Mi))
	assert.Regexp(t, `declared_byte_seconds\S*domain="development"\S*project="examples"\S* [1-9]`, s.metrics(t))

	s.awaitPeaks(t, 6)
	s.history(t, task.Name, "--forget")
	assert.Empty(t, s.history(t))
	s.await(t, "propeller to forget", func() bool {
		e := s.launch(t, cluster.Run{Workflow: task.Workflow(), Script: kubelet.Pending})
		return limit(e.pod(0).Spec.Containers[0]) == "2Gi"
	})
}

func TestABadPrometheusCostsNoRun(t *testing.T) {
	t.Parallel()
	for name, answer := range map[string]http.HandlerFunc{
		"hanging": func(_ http.ResponseWriter, r *http.Request) {
			_ = r.ParseForm() // Only then does the server notice that its client is gone.
			<-r.Context().Done()
		},
		"failing": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			asked := make(chan struct{}, 100)
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				asked <- struct{}{}
				answer(w, r)
			}))
			t.Cleanup(server.Close)
			s := newSite(t, usePrometheus(server.URL))
			run := cluster.Run{
				Workflow: flow.Task{Policy: "retries=3,learn=fit", Memory: "1Gi"}.Workflow(), Script: kubelet.Needs("1Gi"),
			}
			s.launch(t, run).succeeds()
			s.await(t, "a query", func() bool { return len(asked) > 0 })
			s.launch(t, run).succeeds()
		})
	}
}

func TestDemoOfTheReport(t *testing.T) {
	t.Parallel()
	cmd, leftBehind := demo(t)
	cmd.Args = append(cmd.Args, "report")
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	assert.Regexp(t, `TASK .*\nalign +4 +.*8Gi +1\d\dMi`, string(output))
	assert.Empty(t, leftBehind())
}
