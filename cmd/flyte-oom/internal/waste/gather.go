// Package waste compares the memory that tasks held with what they used. It reads flyteadmin, and so works
// with or without the plugin.
package waste

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/service"
	"golang.org/x/sync/errgroup"

	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/executions"
	"github.com/flyte-oom/flyte-oom/internal/usage"
)

// concurrency is how many executions are read at a time.
const concurrency = 8

// Source says which runs to read, and where.
type Source struct {
	Admin service.AdminServiceClient
	// Prometheus may be nil.
	Prometheus *usage.Client
	Scopes     []executions.Scope
	// The runs are those of the executions that were created from Since, and before Until.
	Since, Until time.Time
	// DefaultMemory is what flyteadmin gives a task that declares none, or zero if that is not known.
	DefaultMemory int64
	// Progress is told what has been done so far.
	Progress func(string)
}

// Found is what a source has given.
type Found struct {
	// Runs has the oldest first.
	Runs []*Run
	// Faults are the calls that failed. Each has cost some runs, sizes or peaks.
	Faults   []string
	Warnings []string
}

// Gather goes on after a call that fails.
func Gather(ctx context.Context, source Source) Found {
	g := gatherer{Source: source, declarations: executions.Declarations{Client: source.Admin}}
	var group errgroup.Group
	group.SetLimit(concurrency)
	for _, scope := range source.Scopes {
		err := executions.List(ctx, source.Admin, scope.Project, scope.Domain,
			executions.CreatedBetween(source.Since, source.Until), func(execution *admin.Execution) error {
				group.Go(func() error {
					g.read(ctx, execution)
					return nil
				})
				return nil
			})
		g.fault(err)
	}
	_ = group.Wait() // Its functions return none.
	slices.SortFunc(g.Runs, func(a, b *Run) int {
		return cmp.Or(a.Attempts[0].From.Compare(b.Attempts[0].From), cmp.Compare(a.Attempts[0].Pod, b.Attempts[0].Pod))
	})
	fillDeclared(g.Runs)
	g.sample(ctx)
	slices.Sort(g.Faults)
	g.Faults = slices.Compact(g.Faults)
	return g.Found
}

type gatherer struct {
	Source
	declarations executions.Declarations

	mu sync.Mutex
	Found
	done int
}

// read leaves out child executions, which the list has too.
func (g *gatherer) read(ctx context.Context, execution *admin.Execution) {
	found, err := executions.Walk(ctx, g.Admin, execution.GetId(), false)
	g.fault(err)
	workflow := execution.GetClosure().GetWorkflowId()
	var runs []*Run
	for _, run := range found {
		if hasEnded(run) {
			declaration, err := g.declarations.Of(ctx, workflow, run)
			g.fault(err)
			run.Declare(declaration, g.DefaultMemory)
			runs = append(runs, &Run{Run: run, Workflow: workflow.GetName()})
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.Runs = append(g.Runs, runs...)
	g.done++
	g.Progress(fmt.Sprintf("Read %d executions, with %d task runs", g.done, len(g.Runs)))
}

func (g *gatherer) fault(err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, one := range joined.Unwrap() {
			g.fault(one)
		}
	} else if err != nil {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.Faults = append(g.Faults, err.Error())
	}
}

// fillDeclared is for a run that does not tell flyteadmin's default, where an earlier one has.
func fillDeclared(runs []*Run) {
	latest := map[Key]sizing.Size{}
	for _, run := range runs {
		task := ByTask.keyOf(run)
		if run.Override == "" {
			run.Declared = cmp.Or(run.Declared, latest[task])
			latest[task] = run.Declared
		}
	}
}

func (g *gatherer) sample(ctx context.Context) {
	if g.Prometheus == nil {
		return
	}
	warnings, err := executions.Sample(ctx, g.Prometheus, plain(g.Runs), func(done, all int) {
		g.Progress(fmt.Sprintf("Asked Prometheus for %d of %d pods", done, all))
	})
	g.Warnings = warnings
	g.fault(err)
}
