package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flyte-oom/flyte-oom/cmd/flyte-oom/internal/waste"
	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/testaid/fakeadmin"
)

// declared has quantities, of which either may be empty.
type declared struct{ request, limit string }

func (d declared) resources() *core.Resources {
	entries := func(value string) []*core.Resources_ResourceEntry {
		if value == "" {
			return nil
		}
		return []*core.Resources_ResourceEntry{{Name: core.Resources_MEMORY, Value: value}}
	}
	return &core.Resources{Requests: entries(d.request), Limits: entries(d.limit)}
}

// overridden is one execution of a task, on a Flyte with no plugin.
type overridden struct {
	task, override declared
	dynamic        bool
	// peaks has one for each run.
	peaks []string
}

func (o overridden) seed(p *project, name string) {
	workflow := &core.WorkflowTemplate{Id: &core.Identifier{Name: "flow"}}
	closure := &core.CompiledWorkflowClosure{
		Primary: &core.CompiledWorkflow{Template: workflow},
		Tasks: []*core.CompiledTask{{Template: &core.TaskTemplate{
			Id:     &core.Identifier{Name: name},
			Target: &core.TaskTemplate_Container{Container: &core.Container{Resources: o.task.resources()}},
		}}},
	}
	var nodes []fakeadmin.Node
	for i, peak := range o.peaks {
		node := ran(name, fmt.Sprint(name, "n", i, "-", peak), "", i+1)
		if o.dynamic {
			node.Parent = "parent"
		}
		nodes = append(nodes, node)
		workflow.Nodes = append(workflow.Nodes, &core.Node{Id: node.ID, Target: &core.Node_TaskNode{TaskNode: &core.TaskNode{
			Reference: &core.TaskNode_ReferenceId{ReferenceId: &core.Identifier{Name: name}},
			Overrides: &core.TaskNodeOverrides{Resources: o.override.resources()},
		}}})
	}
	if o.dynamic {
		parent := ran("fan_out", "parent", "", 0)
		parent.Dynamic, parent.Generated = true, closure
		nodes = append([]fakeadmin.Node{parent}, nodes...)
	} else {
		p.Register(name, closure)
	}
	p.Seed(name, core.WorkflowExecution_SUCCEEDED, nodes...)
	p.Place(name, fakeadmin.Launched{Project: "p", Domain: "d", Workflow: name, At: time.Now().Add(-time.Hour)})
}

func rowsByTask(t *testing.T, p *project) (map[string]waste.Row, waste.Figures) {
	var report waste.Report
	p.report(t, "-o", "json").decode(t, &report)
	rows := map[string]waste.Row{}
	for _, row := range report.Tasks {
		rows[row.Name] = row
	}
	return rows, report.Total
}

func TestAnOverrideMergesKeyByKey(t *testing.T) {
	for name, c := range map[string]struct {
		overridden
		declared, advised, where string
		heldGiBHours             float64
	}{
		"in a dynamic task": {
			overridden: overridden{
				task: declared{"1Gi", "1Gi"}, override: declared{"32Gi", "32Gi"}, dynamic: true, peaks: []string{"20Gi"},
			},
			declared: "32Gi", advised: "23Gi/32Gi", heldGiBHours: 32,
			where: "in the override on node tn0-20Gi of the dynamic task fan_out",
		},
		"a request alone": {
			overridden: overridden{task: declared{"1Gi", "16Gi"}, override: declared{request: "4Gi"}, peaks: []string{"12Gi"}},
			declared:   "4Gi/16Gi", advised: "14Gi/16Gi", heldGiBHours: 4, where: "in the override on node tn0-12Gi of flow",
		},
		"a limit alone": {
			overridden: overridden{task: declared{"1Gi", "1Gi"}, override: declared{limit: "32Gi"}, peaks: []string{"2Gi"}},
			declared:   "1Gi/32Gi", advised: "2560Mi/32Gi", heldGiBHours: 1, where: "in the override on node tn0-2Gi of flow",
		},
		"a peak above the size that was inferred": {
			overridden: overridden{task: declared{"1Gi", "1Gi"}, peaks: []string{"12Gi"}},
			declared:   "1Gi", advised: "14Gi/15Gi", heldGiBHours: 1, where: "on the task",
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t)
			c.seed(p, "t")
			rows, _ := rowsByTask(t, p)
			row := rows["t"]
			require.Len(t, row.Places, 1)
			assert.Equal(t, []any{c.declared, c.advised, c.where, c.heldGiBHours},
				[]any{row.Declared(), row.Advised(), row.Places[0].Where, *row.Held})
			request, limit, _ := strings.Cut(c.advised, "/")
			assert.Contains(t, p.attempts(t, "t"),
				fmt.Sprintf("requests=Resources(mem=%q), limits=Resources(mem=%q)", request, limit))
		})
	}
}

func TestAdviceCoversEachKnownPeakAndTheFiguresAddUp(t *testing.T) {
	p, random := newProject(t), rand.New(rand.NewPCG(27, 0))
	p.PageSize = 100
	mi := func(n int) string { return idl.FormatMemory(int64(n) * idl.Mi) }
	type truth struct{ highest, held, used float64 }
	truths := map[string]truth{}
	for i := range 150 {
		name := fmt.Sprint("t", i)
		request := 256 << random.IntN(4)
		limit := request << random.IntN(3)
		execution := overridden{task: declared{mi(request), mi(limit)}, dynamic: random.IntN(2) == 0}
		if random.IntN(2) == 0 {
			limit = 4096 << random.IntN(4)
			execution.override.limit = mi(limit)
		}
		if random.IntN(2) == 0 {
			request = 1 + random.IntN(limit)
			execution.override.request = mi(request)
		}
		var want truth
		var elements [][]idl.Report
		for range 1 + random.IntN(6) {
			peak := 1 + random.IntN(limit)
			execution.peaks = append(execution.peaks, mi(peak))
			want = truth{max(want.highest, float64(peak<<20)), want.held + float64(request)/1024, want.used + float64(peak)/1024}
			element := fakeadmin.Worked(mi(limit))
			element.Containers[0].Request, element.Peak = mi(request), mi(peak)
			elements = append(elements, []idl.Report{element})
		}
		truths[name] = want
		if i%3 == 0 {
			p.Seed(name, core.WorkflowExecution_SUCCEEDED, fakeadmin.Node{ID: "map", Task: name, Elements: elements})
		} else {
			execution.seed(p, name)
		}
	}
	rows, total := rowsByTask(t, p)
	var held, wasted float64
	for name, want := range truths {
		row := rows[name]
		require.NotNil(t, row.Declare, name)
		assert.GreaterOrEqual(t, float64(*row.Declare), want.highest, name)
		assert.LessOrEqual(t, *row.DeclareRequest, *row.Declare, name)
		assert.InDeltaSlice(t, []float64{want.held, want.used}, []float64{*row.Held, *row.Used}, 1e-6, name)
		assert.InDelta(t, *row.Held+*row.AboveRequest, *row.Used+*row.Wasted, 1e-6, name)
		held, wasted = held+*row.Held, wasted+*row.Wasted
	}
	assert.InDeltaSlice(t, []float64{held, wasted}, []float64{*total.Held, *total.Wasted}, 1e-6)
}
