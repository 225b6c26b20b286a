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
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/service"
	"golang.org/x/sync/errgroup"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/memory"
	"github.com/flyte-oom/flyte-oom/internal/base/taskname"
	"github.com/flyte-oom/flyte-oom/internal/executions"
	"github.com/flyte-oom/flyte-oom/internal/usage"
)

// concurrency is how many executions are read at a time.
const concurrency = 8

// Source says which runs to read, and where.
type Source struct {
	Admin service.AdminServiceClient
	// Prometheus may be nil.
	Prometheus      *usage.Client
	Project, Domain string
	Since           time.Time
	// DefaultMemory is what flyteadmin gives a task that declares none, or zero if that is not known.
	DefaultMemory int64
	// Progress is told what has been done so far.
	Progress func(string)
}

// Run is a task run that has ended.
type Run struct {
	Task string
	// Declared is zero if it is not known, as is each of the values in an Pod.
	Declared memory.Size
	Attempts []Pod
}

// Pod is that of one attempt.
type Pod struct {
	executions.Pod
	Size                   memory.Size
	Succeeded, OutOfMemory bool
	// Reported means that the task gave its peak itself.
	Reported bool
}

// Gather returns the runs, oldest first.
func Gather(ctx context.Context, source Source) ([]Run, error) {
	var (
		mu       sync.Mutex
		runs     []Run
		done     int
		declared = &executions.Declarations{Client: source.Admin}
	)
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(concurrency)
	filter := fmt.Sprintf("gte(execution_created_at,%s)", source.Since.UTC().Format(time.RFC3339))
	listErr := executions.List(groupCtx, source.Admin, source.Project, source.Domain, filter, func(execution *admin.Execution) error {
		group.Go(func() error {
			found, err := source.read(groupCtx, execution, declared)
			mu.Lock()
			defer mu.Unlock()
			runs, done = append(runs, found...), done+1
			source.Progress(fmt.Sprintf("Read %d executions, with %d task runs", done, len(runs)))
			return err
		})
		return nil
	})
	if err := cmp.Or(group.Wait(), listErr); err != nil {
		return nil, err
	}
	slices.SortFunc(runs, func(a, b Run) int {
		return cmp.Or(a.Attempts[0].From.Compare(b.Attempts[0].From), cmp.Compare(a.Attempts[0].Name, b.Attempts[0].Name))
	})
	// A run at a learnt size does not tell flyteadmin's default, but an earlier one may.
	latest := map[string]memory.Size{}
	for i, run := range runs {
		runs[i].Declared = cmp.Or(run.Declared, latest[run.Task])
		latest[run.Task] = runs[i].Declared
	}
	return runs, source.sample(ctx, runs)
}

// read leaves out child executions, which the list has too.
func (s Source) read(ctx context.Context, execution *admin.Execution, declarations *executions.Declarations) (runs []Run, err error) {
	found, err := executions.Walk(ctx, s.Admin, execution.GetId(), false)
	if err != nil {
		return nil, err
	}
	for _, run := range found {
		if len(run.Attempts) == 0 || !ended(run.Attempts[len(run.Attempts)-1].Phase) {
			continue
		}
		declared, err := declarations.Of(ctx, execution.GetClosure().GetWorkflowId(), run)
		if err != nil {
			return nil, err
		}
		converted := Run{Task: taskname.Plain(run.Task.GetName()), Declared: declared.Filled(s.DefaultMemory)}
		for _, attempt := range run.Attempts {
			size, reported := reportedSize(attempt.Report)
			if !reported {
				size = converted.Declared
			} else if attempt.Report.Origin == "declared" && attempt.Report.ResizedFrom == "" {
				converted.Declared = size // It has flyteadmin's defaults and limits in it.
			}
			peak := min(idl.MemoryBytes(attempt.Report.Peak), cmp.Or(size.Limit, 1<<62))
			converted.Attempts = append(converted.Attempts, Pod{
				Pod:  executions.Pod{Name: attempt.Pod, Primary: declared.Primary, From: attempt.From, To: attempt.To, Seconds: attempt.Seconds, Peak: peak},
				Size: size, Succeeded: attempt.Phase == core.TaskExecution_SUCCEEDED, OutOfMemory: attempt.OutOfMemory, Reported: peak > 0,
			})
		}
		runs = append(runs, converted)
	}
	return runs, nil
}

func ended(phase core.TaskExecution_Phase) bool {
	return phase == core.TaskExecution_SUCCEEDED || phase == core.TaskExecution_FAILED || phase == core.TaskExecution_ABORTED
}

// reportedSize is the primary container's, or the sum over a job's pods.
func reportedSize(report idl.Report) (size memory.Size, reported bool) {
	for _, container := range report.Containers {
		if replicas := int64(max(container.Replicas, 1)); container.Name == "" {
			size.Request += replicas * cmp.Or(idl.MemoryBytes(container.Request), container.Bytes())
			size.Limit += replicas * container.Bytes()
		}
	}
	return size, size.Limit > 0
}

func (s Source) sample(ctx context.Context, runs []Run) error {
	if s.Prometheus == nil {
		return nil
	}
	var pods []*executions.Pod
	for _, run := range runs {
		for i := range run.Attempts {
			if attempt := &run.Attempts[i]; attempt.Name != "" && !attempt.Reported && (attempt.Succeeded || attempt.Seconds == 0) {
				pods = append(pods, &attempt.Pod)
			}
		}
	}
	return executions.Sample(ctx, s.Prometheus, s.Project+"-"+s.Domain, pods, func(done int) {
		s.Progress(fmt.Sprintf("Asked Prometheus for %d of %d pods", done, len(pods)))
	})
}
