package main

import (
	"fmt"
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/assert"

	"github.com/flyte-oom/flyte-oom/cmd/flyte-oom/internal/waste"
	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/testaid/fakeadmin"
)

// ofALearner is an attempt of a task that declares 8Gi.
func ofALearner(report idl.Report, request string) idl.Report {
	report.Origin, report.DeclaredRequest, report.DeclaredLimit = "learnt", "8Gi", "8Gi"
	report.Containers[0].Request = request
	return report
}

func (p *project) totalOf(t *testing.T, runs ...[]idl.Report) (waste.Figures, string) {
	for i, attempts := range runs {
		p.Seed(fmt.Sprint("e", i), core.WorkflowExecution_SUCCEEDED,
			fakeadmin.Node{ID: "n0", Task: fmt.Sprint("task", i), Attempts: attempts})
	}
	var report waste.Report
	p.report(t, "-o", "json").decode(t, &report)
	return report.Total, p.report(t).stdout
}

func TestReportSaysWhatThePluginDid(t *testing.T) {
	killed, worked := fakeadmin.Killed, fakeadmin.Worked
	stopped, old, evicted, lowered := killed("1Gi"), killed("1Gi"), ofALearner(killed("8Gi"), "1Gi"),
		ofALearner(worked("8Gi"), "1Gi")
	stopped.Action, stopped.StoppedBy, old.Action = "stop", "platform", "stop"
	evicted.Containers[0].Evidence = "eviction"
	lowered.Origin, lowered.MeanRequest, lowered.Peak = "declared", "2Gi", "1Gi"

	total, text := newProject(t).totalOf(t,
		[]idl.Report{killed("1Gi"), worked("2Gi")},
		[]idl.Report{stopped}, []idl.Report{old},
		[]idl.Report{ofALearner(killed("1Gi"), "1Gi"), ofALearner(worked("8Gi"), "8Gi")},
		[]idl.Report{evicted, ofALearner(worked("8Gi"), "8Gi")},
		[]idl.Report{lowered},
	)
	byLearning, forRescues, inVain := -1.0-1+6, 1.0, 0.0
	saved := byLearning - forRescues
	assert.Equal(t, waste.Enforced{
		Runs: 6, Rescued: 1, FailedForMemory: 2,
		Stopped: map[string]int{"platform": 1, "unrecorded": 1}, LearningKills: 1, LearningEvictions: 1,
		Saved: &saved, SavedByLearning: &byLearning, AddedForRescues: &forRescues, AddedInVain: &inVain,
	}, total.Enforced)
	assert.Contains(t, text,
		"The plugin handled 6 runs and rescued 1. Runs stopped: 1 by the platform's limit, 1 by a ceiling that was not "+
			"recorded. "+
			"Learning caused 1 kill and 1 eviction.")
	assert.Regexp(t,
		`^Runs rescued: 1 .*\nSaved by learning: 4.00 GiB-hours.*\nAdded for rescues: 1.00 GiB-hours.*\nWaste left`, text)
	assert.NotContains(t, text, "would have")
}

func TestReportSaysWhatEnforcingWouldChange(t *testing.T) {
	observed := func(report idl.Report, request, limit, peak string) []idl.Report {
		report.Mode, report.WouldRequest, report.WouldStart, report.Peak = "observe", request, limit, peak
		return []idl.Report{report}
	}
	total, text := newProject(t).totalOf(t,
		observed(fakeadmin.Killed("8Gi"), "", "", ""),
		observed(fakeadmin.Worked("8Gi"), "1Gi", "8Gi", "2Gi"),
		observed(fakeadmin.Worked("8Gi"), "", "1Gi", "2Gi"),
	)
	saving := 7 - 0.5
	assert.Equal(t, waste.Observed{Runs: 3, WouldGrow: 1, WouldStart: 2, WouldKill: 1, WouldSave: &saving}, total.Observed)
	assert.Contains(t, text,
		"Enforcing would have retried 1 with more memory, and started 2 at a learnt size. That would have saved 6.50 "+
			"GiB-hours, with 1 kill.")
}

func TestReportSaysWhatLearningCouldSave(t *testing.T) {
	p := newProject(t)
	p.declare("align", "8Gi")
	for hour := range 50 {
		p.Seed(fmt.Sprint("e", hour), core.WorkflowExecution_SUCCEEDED,
			ran("align", fmt.Sprintf("p%d-1Gi", hour), "", 2*hour))
	}
	trace := file(t, "")
	var report waste.Report
	p.report(t, "-o", "json", "--trace", trace).decode(t, &report)
	could := report.Total.CouldLearn
	assert.InDelta(t, 400-*report.Total.Request, *could.RequestSaves, 1e-9)
	assert.InDelta(t, 320, *could.RequestSaves, 15, "it holds the peak and a margin, once it has learnt")
	assert.Regexp(
		t,
		`On the 50 runs with a peak and no learning, learn=request would have saved 3\d\d GiB-hours. learn=fit would have saved 3\d\d GiB-hours, with 0 kills`,
		p.report(t).stdout,
	)
}

func TestReportSaysWhyLearningMayHoldMore(t *testing.T) {
	killed, worked := fakeadmin.Killed("1Gi"), fakeadmin.Worked("2Gi")
	killed.Seconds, worked.Origin, worked.Peak = 1, "grown", "1500Mi"
	_, text := newProject(t).totalOf(t, []idl.Report{killed, worked})
	assert.Regexp(t, `learn=request would have held a further .* has each killed attempt last half of its run\.`, text)
}

func TestARunThatDiesAtTheCeilingIsNoRescueAndNeedNotLeak(t *testing.T) {
	var attempts []idl.Report
	for _, size := range []string{"1Gi", "2Gi", "4Gi"} {
		attempts = append(attempts, fakeadmin.Killed(size))
		attempts[len(attempts)-1].Ceiling = "4Gi"
	}
	attempts[2].Action, attempts[2].StoppedBy = "stop", "operator"
	p := newProject(t)
	total, text := p.totalOf(t, attempts)
	assert.Nil(t, total.Enforced.AddedForRescues)
	assert.InDelta(t, 1+3, *total.Enforced.AddedInVain, 1e-9)
	for _, output := range []string{text, p.attempts(t, "e0")} {
		assert.Contains(t, output, "a guess: twice the 4Gi at which a run was killed; that is above the ceiling of 4Gi")
		assert.NotContains(t, output, "leak")
	}
}

func TestAdvicePassesACeilingOnlyIfAPeakDoes(t *testing.T) {
	under := func(ceiling, size, peak string) []idl.Report {
		report := fakeadmin.Worked(size)
		report.Ceiling, report.Peak = ceiling, peak
		return []idl.Report{report}
	}
	p := newProject(t)
	p.totalOf(t, under("4Gi", "4Gi", "4000Mi"), under("4Gi", "8Gi", "6Gi"))
	assert.NotContains(t, p.attempts(t, "e0"), "Resources(", "it declares the ceiling already")
	assert.Contains(t, p.attempts(t, "e1"), `limits=Resources(mem="7Gi")  # from a peak of 6Gi`)
}

func TestReportListsTheTasksThatAPolicyWouldRunAgain(t *testing.T) {
	p := newProject(t)
	p.declare("charge", "1Gi")
	p.Register("retried", &core.CompiledWorkflowClosure{Tasks: []*core.CompiledTask{{Template: &core.TaskTemplate{
		Id: &core.Identifier{Name: "retried"}, Metadata: &core.TaskMetadata{Retries: &core.RetryStrategy{Retries: 1}},
	}}}})
	p.Seed("a", core.WorkflowExecution_FAILED, ran("charge", "a", "OOMKilled", 1), ran("retried", "b", "OOMKilled", 1))
	assert.Contains(t, p.report(t).stdout, "Exempt any that must not run twice: charge (1 OOM).\n")
}

func TestReportHasACurrencyAndLinks(t *testing.T) {
	p := newProject(t)
	p.declare("align", "1Gi")
	p.Seed("a", core.WorkflowExecution_SUCCEEDED, ran("align", "a-256Mi", "", 1))
	assert.Contains(t, p.report(t, "--price", "0.004", "--currency", "EUR").stdout,
		"the memory cost 0.00400 EUR, of which 0.00300 EUR was wasted")
	assert.Contains(t, p.report(t, "-o", "html", "--console", "https://flyte.example.com/console").stdout,
		`href="https://flyte.example.com/console/projects/p/domains/d/executions/a"`)
	p.report(t, "--console", "javascript:alert(1)").isRefusal(t, "plain URL")
}

func TestReportWorksFromTheEventsAlone(t *testing.T) {
	sampled := func(report idl.Report, peak string) idl.Report {
		report.Sampled, report.SampledBy = peak, "metrics-api"
		return report
	}
	p := newProject(t)
	p.args = p.args[:len(p.args)-2] // No Prometheus.
	p.Seed("wide", core.WorkflowExecution_SUCCEEDED,
		fakeadmin.Node{ID: "n0", Task: "wide", Elements: [][]idl.Report{{{}}, {{}}}})
	total, text := p.totalOf(t,
		[]idl.Report{sampled(fakeadmin.Worked("8Gi"), "1Gi")},
		[]idl.Report{sampled(ofALearner(fakeadmin.Worked("16Gi"), "16Gi"), "9Gi")},
		[]idl.Report{sampled(ofALearner(fakeadmin.Worked("16Gi"), "16Gi"), "7Gi")},
		[]idl.Report{fakeadmin.Killed("1Gi"), fakeadmin.Worked("2Gi")},
	)
	assert.InDelta(t, 7+7+9+1, *total.Wasted, 1e-9)
	for _, want := range []string{
		"Waste left: 24.0 GiB-hours", "3 from the metrics API", "A further 1 finished only through a learnt limit",
		`task0: requests=Resources(mem="1536Mi"), limits=Resources(mem="8Gi")`, "No report for 2 map elements",
		"would fail after a roll-back, unless they declare more first: task1 (1 run), task3 (1 run).",
	} {
		assert.Contains(t, text, want)
	}
	assert.Contains(t, p.attempts(t, "wide"), "No report for 2 map elements")
	assert.Contains(t, p.attempts(t, "e0"), "about 1Gi")
}
