package main

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flyte-oom/flyte-oom/cmd/flyte-oom/internal/waste"
	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/testaid/fakeadmin"
)

func TestAttemptsAndReportGiveTheSameAdvice(t *testing.T) {
	grown := func(pod string, sizes ...string) fakeadmin.Node {
		node := fakeadmin.Node{ID: pod, Task: "task"}
		for i, size := range sizes {
			report := fakeadmin.Killed(size)
			if i == len(sizes)-1 {
				report = fakeadmin.Worked(size)
			}
			node.Stock = append(node.Stock,
				fakeadmin.StockAttempt{Pod: pod, Started: time.Unix(int64(i)*3600, 0), Ran: time.Hour, Report: &report})
		}
		return node
	}
	var many []fakeadmin.Node
	for i := range 100 {
		many = append(many, ran("task", fmt.Sprintf("p%d-%dMi", i, 100+150*(i/99)), "", i))
	}
	for name, c := range map[string]struct {
		nodes          []fakeadmin.Node
		request, limit string
	}{
		"a kill alone": {
			nodes: []fakeadmin.Node{ran("task", "a", "OOMKilled", 1)}, request: "768Mi", limit: "768Mi",
		},
		"a kill, and a later peak below it": {
			nodes: []fakeadmin.Node{ran("task", "a", "OOMKilled", 1), ran("task", "b-297Mi", "", 2)}, request: "384Mi",
			limit: "768Mi",
		},
		"a kill, and an earlier peak below it": {
			nodes: []fakeadmin.Node{ran("task", "a-297Mi", "", 1), ran("task", "b", "OOMKilled", 2)}, request: "384Mi",
			limit: "768Mi",
		},
		"one sampled retry keeps the limit that worked": {
			nodes: []fakeadmin.Node{grown("a-400Mi", "300Mi", "1200Mi")}, request: "512Mi", limit: "1200Mi",
		},
		"a retry whose samples miss the spike": {
			nodes: []fakeadmin.Node{grown("a-200Mi", "300Mi", "1200Mi")}, request: "384Mi", limit: "1200Mi",
		},
		"a retry with no peak": {
			nodes: []fakeadmin.Node{grown("a", "300Mi", "1200Mi")}, request: "1200Mi", limit: "1200Mi",
		},
		"one high peak among many": {nodes: many, request: "128Mi", limit: "384Mi"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t)
			p.PageSize = 100
			p.declare("task", "300Mi")
			p.Seed("a", core.WorkflowExecution_FAILED, c.nodes...)
			assert.Equal(t, []string{fmt.Sprint(idl.MemoryBytes(c.request), idl.MemoryBytes(c.limit))},
				columnsOf(t, p.report(t, "-o", "csv"), "declare_request_bytes", "declare_bytes"))
			assert.Contains(t, cli(t, "", append([]string{"attempts", "a"}, p.args[1:]...)...).stdout,
				fmt.Sprintf("task: requests=Resources(mem=%q), limits=Resources(mem=%q)", c.request, c.limit))
		})
	}
}

func TestAdviceSaysWhereTheSizeIsDeclared(t *testing.T) {
	p := newProject(t)
	p.declare("align", "1Gi")
	entries := []*core.Resources_ResourceEntry{{Name: core.Resources_MEMORY, Value: "8Gi"}}
	p.Register(
		"outer",
		&core.CompiledWorkflowClosure{SubWorkflows: []*core.CompiledWorkflow{{Template: &core.WorkflowTemplate{
			Id: &core.Identifier{Name: "inner"},
			Nodes: []*core.Node{{Id: "large-4Gi", Target: &core.Node_TaskNode{TaskNode: &core.TaskNode{
				Reference: &core.TaskNode_ReferenceId{ReferenceId: &core.Identifier{Name: "align"}},
				Overrides: &core.TaskNodeOverrides{Resources: &core.Resources{Requests: entries, Limits: entries}},
			}}}},
		}}}},
	)
	p.Seed("a", core.WorkflowExecution_SUCCEEDED, ran("align", "small-100Mi", "", 1), ran("align", "large-4Gi", "", 2))
	p.Place("a", fakeadmin.Launched{Project: "p", Domain: "d", Workflow: "outer", At: time.Now()})

	trace := file(t, "")
	page := p.report(t, "-o", "html", "--trace", trace).stdout
	assert.Regexp(t, `(?s)3,072 MiB-hours.*In place of 8Gi, in the override.*5Gi.*896 MiB-hours.*1Gi, on the task.*128Mi`,
		page)
	content, err := os.ReadFile(trace)
	require.NoError(t, err)
	assert.Equal(t, []string{"align", "align@8Gi"}, columnsOf(t, result{stdout: string(content)}, "task"),
		"they learn apart")
	assert.Contains(t, p.report(t).stdout,
		"1Gi on the task: declare 128Mi/1Gi; 8Gi in the override on node large-4Gi of inner: declare 5Gi/8Gi")
	assert.Contains(t, cli(t, "", append([]string{"attempts", "a"}, p.args[1:]...)...).stdout,
		`limits=Resources(mem="8Gi")  # its highest peak was at least 4Gi; in the override on node large-4Gi of inner`)
}

func TestATaskThatUsesMoreThanItRequestsIsFlagged(t *testing.T) {
	p := newProject(t)
	p.declare("tidy", "2Gi")
	greedy := fakeadmin.Worked("8Gi")
	greedy.Containers[0].Request, greedy.Peak = "1Gi", "6Gi"
	p.Seed("a", core.WorkflowExecution_SUCCEEDED,
		ran("tidy", "a-1Gi", "", 1), ran("unregistered", "b-100Mi", "", 1),
		fakeadmin.Node{ID: "n", Task: "greedy", Attempts: []idl.Report{greedy}})
	var report waste.Report
	p.report(t, "-o", "json").decode(t, &report)
	require.Len(t, report.Tasks, 3)
	first, last := report.Tasks[0], report.Tasks[2]
	assert.Equal(t, []any{"greedy", true, 5.0, []string{"uses more than it requests", "advice: from a peak of 6Gi"}},
		[]any{first.Name, first.UnderRequested, *first.AboveRequest, first.Notes})
	assert.False(t, report.Tasks[1].UnderRequested)
	assert.Equal(t, []string{"?", "?"}, []string{last.Declared(), last.Advised()},
		"one sample sets no limit, and a request needs one")
}

func TestTooFewPeaksGiveNoAdviceAndNoDilutedWaste(t *testing.T) {
	p := newProject(t)
	p.PageSize = 100
	p.declare("align", "8Gi")
	nodes := []fakeadmin.Node{ran("align", "sampled-1Gi", "", 50)}
	for i := range 40 {
		nodes = append(nodes, ran("align", fmt.Sprint("short", i), "", i))
	}
	p.Seed("a", core.WorkflowExecution_SUCCEEDED, nodes...)
	text := p.report(t).stdout
	assert.Regexp(t, `align +41 +1 +8Gi +1Gi +1Gi +\? .*only 1 of its latest 20 runs have a peak`, text)
	assert.Contains(t, text, "above the peaks of 1 measured run of 41")
	assert.NotContains(t, p.attempts(t, "a"), "Sizes to declare")

	withoutPrometheus := cli(t, "", p.args[:len(p.args)-2]...).stdout
	assert.Contains(t, withoutPrometheus, "Waste left: ? ")
}

func TestAdviceNeverRepeatsWhatIsDeclared(t *testing.T) {
	p := newProject(t)
	p.totalOf(t, []idl.Report{ofALearner(fakeadmin.Worked("8Gi"), "8191Mi")})
	assert.NotContains(t, p.attempts(t, "e0"), "Resources(")
}
