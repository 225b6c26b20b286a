package main

import (
	"encoding/csv"
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flyte-oom/flyte-oom/cmd/flyte-oom/internal/waste"
	"github.com/flyte-oom/flyte-oom/internal/testaid/fakeadmin"
)

// newFleet has runs of 8Gi for an hour. Four are in January, and one is at its very end.
func newFleet(t *testing.T) (p *project, january func(...string) result) {
	p = newProject(t)
	p.Domains = []string{"d", "e"}
	p.declare("align", "8Gi")
	p.declare("merge", "8Gi")
	for _, e := range []struct {
		name, project, domain, workflow, task, version string
		day                                            int
	}{
		{name: "first", project: "p", domain: "d", workflow: "w1", task: "align", version: "v1", day: 1},
		{name: "second", project: "p", domain: "d", workflow: "w2", task: "align", version: "v2", day: 2},
		{name: "archived", project: "p", domain: "e", workflow: "w1", task: "merge", version: "v1", day: 3},
		{name: "other", project: "q", domain: "d", workflow: "w1", task: "align", version: "v1", day: 31},
		{name: "late", project: "r", domain: "d", workflow: "w1", task: "align", version: "v1", day: 32},
	} {
		node := ran(e.task, e.name+"-1Gi", "", e.day)
		node.Version = e.version
		p.Seed(e.name, core.WorkflowExecution_SUCCEEDED, node)
		p.Place(e.name, fakeadmin.Launched{
			Project: e.project, Domain: e.domain, Workflow: e.workflow, At: time.Date(2026, 1, e.day, 0, 0, 0, 0,
				time.UTC), Archived: e.name == "archived",
		})
	}
	return p, func(args ...string) result {
		return cli(t, "", p.fleetArgs(append([]string{"--since", "2026-01-01", "--until", "2026-02-01"}, args...)...)...)
	}
}

func columnsOf(t *testing.T, answer result, names ...string) (rows []string) {
	records, err := csv.NewReader(strings.NewReader(answer.stdout)).ReadAll()
	require.NoError(t, err)
	require.NotEmpty(t, records, answer.stderr)
	for _, record := range records[1:] {
		byName := map[string]string{}
		for i, name := range records[0] {
			byName[name] = record[i]
		}
		var cells []string
		for _, name := range names {
			require.Contains(t, byName, name)
			cells = append(cells, byName[name])
		}
		rows = append(rows, strings.Join(cells, " "))
	}
	return rows
}

func TestReportClosesAMonthOfTheFleet(t *testing.T) {
	_, january := newFleet(t)
	for by, want := range map[string][]string{
		"task":     {"p d  align  2 8", "p e  merge  1 4", "q d  align  1 4"},
		"version":  {"p d  align v1 1 4", "p d  align v2 1 4", "p e  merge v1 1 4", "q d  align v1 1 4"},
		"workflow": {"p d w1   1 4", "p d w2   1 4", "p e w1   1 4", "q d w1   1 4"},
		"project":  {"p d    2 8", "p e    1 4", "q d    1 4"},
	} {
		answer := january("--by", by, "--price", "0.5", "-o", "csv")
		assert.ElementsMatch(t, want,
			columnsOf(t, answer, "project", "domain", "workflow", "task", "version", "runs", "cost_held"), by)
		assert.Equal(t, "2026-01-01T00:00:00Z 2026-02-01T00:00:00Z", columnsOf(t, answer, "since", "until")[0])
		assert.Regexp(t, `\ntotal .* 4 +4 `, january("--by", by).stdout)
		assert.Zero(t, january("--by", by, "--price", "1", "-o", "html").code)

		var report waste.Report
		january("--by", by, "--price", "0.5", "-o", "json").decode(t, &report)
		assert.Len(t, report.Tasks, 3)
		assert.Equal(t, []any{"p", 8.0, 2026},
			[]any{report.Tasks[0].Project, *report.Tasks[0].Cost.Held, report.Until.Year()})
	}
	assert.Len(t, columnsOf(t, january("-p", "p", "-o", "csv"), "task"), 2)
	assert.Equal(t, []string{"p", "q"}, columnsOf(t, january("-d", "d", "-o", "csv"), "project"))

	trace := file(t, "")
	january("--trace", trace)
	content, err := os.ReadFile(trace)
	require.NoError(t, err)
	assert.Contains(t, columnsOf(t, result{stdout: string(content)}, "task", "cpus"), "q/d/align 0.5")
	assert.Zero(t, cli(t, "", "replay", "--learn", "request", "--nodes", "1", trace).code)

	january("-p", "pp").isRefusal(t, `no project "pp"; it has p, q, r`)
	january("-p", "p", "-d", "prod").isRefusal(t, `no domain "prod"; it has d, e`)
	january("--by", "team").isRefusal(t, "must be project, workflow, task or version")
	january("--until", "2025-12-01").isRefusal(t, "the period is empty")
}

func TestAFailedCallCostsOnlyItsOwnRows(t *testing.T) {
	for failing, want := range map[string]struct{ runs, counted, peaks int }{
		`ListExecutions "q"`:       {runs: 3, counted: 3, peaks: 3},
		"ListNodeExecutions other": {runs: 3, counted: 3, peaks: 3},
		"ListTaskExecutions other": {runs: 3, counted: 3, peaks: 3},
		"GetTask merge":            {runs: 4, counted: 3, peaks: 4},
		"GetWorkflow w2":           {runs: 4, counted: 3, peaks: 4},
		"Prometheus other":         {runs: 4, counted: 4, peaks: 3},
	} {
		t.Run(failing, func(t *testing.T) {
			p, january := newFleet(t)
			p.failing.Store(failing)
			answer := january("-o", "json")
			assert.Equal(t, exitFailed, answer.code)
			assert.Regexp(t, "^warning: .*(the database is down|asking Prometheus)(?s:.*)the report is incomplete",
				answer.stderr)
			var report waste.Report
			require.NoError(t, json.Unmarshal([]byte(answer.stdout), &report))
			assert.True(t, report.Incomplete)
			assert.Equal(t, []int{want.runs, want.counted, want.peaks},
				[]int{report.Total.Runs, report.Total.Runs - report.Total.Uncounted, report.Total.RunsWithPeak})

			p.failures.Store(1)
			assert.Equal(t, result{stdout: january().stdout}, january(), "a call that fails once is retried")
		})
	}

	p, january := newFleet(t)
	for _, failing := range []string{"ListProjects", "ListNodeExecutions"} {
		p.failing.Store(failing)
		answer := january()
		assert.Equal(t, exitFailed, answer.code)
		assert.Empty(t, answer.stdout, "with no run, a report would say that none has ended")
	}
}

func TestReportSaysWhatPrometheusLacks(t *testing.T) {
	p := newProject(t)
	p.declare("align", "8Gi")
	p.Seed("old", core.WorkflowExecution_SUCCEEDED, ran("align", "gone", "", 1))
	assert.Contains(t, p.report(t).stderr, "warning: no series in Prometheus matches our pods")

	p.Seed("new", core.WorkflowExecution_SUCCEEDED, ran("align", "kept-1Gi", "", 240))
	answer := p.report(t)
	assert.Equal(t, "warning: Prometheus has no peak from before 1970-01-11 00:00:00 UTC; the period may be longer than "+
		"its retention\n", answer.stderr)
	assert.Zero(t, answer.code)
}

func TestTheTrendSpreadsALongRun(t *testing.T) {
	p := newProject(t)
	p.declare("align", "8Gi")
	long := ran("align", "a-1Gi", "", 12)
	long.Stock[0].Ran = 10 * 24 * time.Hour
	p.Seed("a", core.WorkflowExecution_SUCCEEDED, long)
	page := p.report(t, "-o", "html").stdout
	assert.Equal(t, 9, strings.Count(page, "held 192 GiB-hours, wasted 168 GiB-hours</li>"))
	assert.Contains(t, page, "1970-01-11: held 96.0 GiB-hours")
}
