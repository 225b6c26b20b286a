package executions

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/service"
	"github.com/flyteorg/flyte/flytestdlib/utils"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/memory"
)

// Declaration is what a task's template says.
type Declaration struct {
	size memory.Size
	// known is false if flyteadmin has no template, as for a task that only a dynamic workflow made.
	known   bool
	Primary string
}

type nodeKey struct{ node, task string }

// Declarations reads each task and each workflow once.
type Declarations struct {
	Client    service.AdminServiceClient
	tasks     memo[Declaration]
	overrides memo[map[nodeKey]memory.Size]
}

// memo is safe for concurrent use.
type memo[T any] struct{ loaders sync.Map }

func (m *memo[T]) get(id *core.Identifier, load func() (T, error)) (T, error) {
	key := [...]string{id.GetProject(), id.GetDomain(), id.GetName(), id.GetVersion()}
	loader, _ := m.loaders.LoadOrStore(key, sync.OnceValues(load))
	value, err := loader.(func() (T, error))()
	if status.Code(err) == codes.NotFound {
		return value, nil
	} else if err != nil {
		return value, fmt.Errorf("reading %s: %w", id.GetName(), err)
	}
	return value, nil
}

// Of gives the node's override, or else the task's own size.
func (d *Declarations) Of(ctx context.Context, workflow *core.Identifier, run Run) (Declaration, error) {
	declared, err := d.tasks.get(run.Task, func() (Declaration, error) {
		task, err := d.Client.GetTask(ctx, &admin.ObjectGetRequest{Id: run.Task})
		if err != nil {
			return Declaration{}, err
		}
		return declaredIn(task.GetClosure().GetCompiledTask().GetTemplate()), nil
	})
	if err != nil || workflow == nil {
		return declared, err
	}
	overrides, err := d.overrides.get(workflow, func() (map[nodeKey]memory.Size, error) {
		found, err := d.Client.GetWorkflow(ctx, &admin.ObjectGetRequest{Id: workflow})
		return overridesIn(found.GetClosure().GetCompiledWorkflow()), err
	})
	if size, overridden := overrides[nodeKey{run.SpecNode, run.Task.GetName()}]; overridden {
		declared.size, declared.known = size, size.Bytes() > 0
	}
	return declared, err
}

func declaredIn(template *core.TaskTemplate) Declaration {
	declared := Declaration{size: sizeOf(template.GetContainer().GetResources()), known: template.GetContainer() != nil, Primary: template.GetConfig()["primary_container_name"]}
	var spec v1.PodSpec
	if pod := template.GetK8SPod().GetPodSpec(); pod != nil && utils.UnmarshalStructToObj(pod, &spec) == nil {
		for _, container := range spec.Containers {
			if container.Name == declared.Primary || len(spec.Containers) == 1 {
				declared.size, declared.known = memory.SizeOf(container.Resources), true
			}
		}
	}
	return declared
}

func sizeOf(resources *core.Resources) memory.Size {
	bytesIn := func(entries []*core.Resources_ResourceEntry) (bytes int64) {
		for _, entry := range entries {
			if entry.GetName() == core.Resources_MEMORY {
				bytes = idl.MemoryBytes(entry.GetValue())
			}
		}
		return bytes
	}
	return memory.Size{Request: bytesIn(resources.GetRequests()), Limit: bytesIn(resources.GetLimits())}
}

// overridesIn has a zero size where two subworkflows give one node ID and task different sizes.
func overridesIn(closure *core.CompiledWorkflowClosure) map[nodeKey]memory.Size {
	overrides, seen := map[nodeKey]memory.Size{}, map[nodeKey]memory.Size{}
	for id, node := range Nodes(closure) {
		task := node.GetTaskNode()
		key, size := nodeKey{id, task.GetReferenceId().GetName()}, sizeOf(task.GetOverrides().GetResources())
		if earlier, repeated := seen[key]; repeated && earlier != size {
			overrides[key] = memory.Size{}
		} else if !repeated && size.Bytes() > 0 {
			overrides[key] = size
		}
		seen[key] = size
	}
	return overrides
}

// Filled follows flyteadmin, which gives a task the platform's default, and each value from the other.
func (d Declaration) Filled(platformDefault int64) memory.Size {
	if d.size.Bytes() == 0 && d.known {
		d.size.Request = platformDefault
	}
	return memory.Size{Request: cmp.Or(d.size.Request, d.size.Limit), Limit: d.size.Bytes()}
}
