package executions

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/service"
	"github.com/flyteorg/flyte/flytestdlib/utils"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/memory"
)

// Declaration is what a task's template says, or the node that overrides it.
type Declaration struct {
	resources
	// unknown says why the size cannot be known.
	unknown string
	Primary string
	// Override names the workflow and the node that set the memory. It is empty if the task does.
	Override string
}

type resources struct {
	size memory.Size
	// CPUs is the request, or zero.
	CPUs float64
}

type nodeKey struct{ node, task string }

// Declarations reads each task and each workflow once.
type Declarations struct {
	Client    service.AdminServiceClient
	tasks     memo[*Declaration]
	overrides memo[map[nodeKey]Declaration]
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

// Of gives the node's override, or else the task's own size. After an error, the size is unknown.
func (d *Declarations) Of(ctx context.Context, workflow *core.Identifier, run Run) (Declaration, error) {
	unread := Declaration{unknown: "a call to flyteadmin failed"}
	own, err := d.tasks.get(run.Task, func() (*Declaration, error) {
		task, err := d.Client.GetTask(ctx, &admin.ObjectGetRequest{Id: run.Task})
		if err != nil {
			return nil, err
		}
		return ptr.To(declaredIn(task.GetClosure().GetCompiledTask().GetTemplate())), nil
	})
	if err != nil {
		return unread, err
	}
	declared := ptr.Deref(own,
		Declaration{unknown: "flyteadmin does not have the task, as when a dynamic workflow made it"})
	if workflow == nil {
		return declared, nil
	}
	overrides, err := d.overrides.get(workflow, func() (map[nodeKey]Declaration, error) {
		found, err := d.Client.GetWorkflow(ctx, &admin.ObjectGetRequest{Id: workflow})
		return overridesIn(found.GetClosure().GetCompiledWorkflow()), err
	})
	if err != nil {
		return unread, err
	}
	override := overrides[nodeKey{run.SpecNode, run.Task.GetName()}]
	override.Primary = declared.Primary
	override.CPUs = cmp.Or(override.CPUs, declared.CPUs)
	if override.Override != "" {
		return override, nil
	}
	declared.CPUs = override.CPUs
	return declared, nil
}

func declaredIn(template *core.TaskTemplate) Declaration {
	declared := Declaration{
		resources: resourcesIn(template.GetContainer().GetResources()),
		Primary:   template.GetConfig()["primary_container_name"],
	}
	if template.GetContainer() == nil {
		declared.unknown = "the task has no container"
	}
	var spec v1.PodSpec
	if pod := template.GetK8SPod().GetPodSpec(); pod != nil && utils.UnmarshalStructToObj(pod, &spec) == nil {
		for _, container := range spec.Containers {
			if container.Name == declared.Primary || len(spec.Containers) == 1 {
				cpus := cmp.Or(container.Resources.Requests.Cpu().AsApproximateFloat64(),
					container.Resources.Limits.Cpu().AsApproximateFloat64())
				declared.resources = resources{memory.SizeOf(container.Resources), cpus}
				declared.unknown = ""
			}
		}
	}
	return declared
}

func resourcesIn(declared *core.Resources) resources {
	valueIn := func(entries []*core.Resources_ResourceEntry, name core.Resources_ResourceName) string {
		for _, entry := range slices.Backward(entries) {
			if entry.GetName() == name {
				return entry.GetValue()
			}
		}
		return ""
	}
	requests, limits := declared.GetRequests(), declared.GetLimits()
	cpus, _ := resource.ParseQuantity(cmp.Or(valueIn(requests, core.Resources_CPU), valueIn(limits, core.Resources_CPU)))
	return resources{
		size: memory.Size{
			Request: idl.MemoryBytes(valueIn(requests, core.Resources_MEMORY)),
			Limit:   idl.MemoryBytes(valueIn(limits, core.Resources_MEMORY)),
		},
		CPUs: max(float64(cpus.MilliValue())/1000, 0),
	}
}

// overridesIn has no size where two subworkflows give one node ID and task different ones.
func overridesIn(closure *core.CompiledWorkflowClosure) map[nodeKey]Declaration {
	overrides := map[nodeKey]Declaration{}
	for _, workflow := range append([]*core.CompiledWorkflow{closure.GetPrimary()}, closure.GetSubWorkflows()...) {
		for id, node := range Nodes(&core.CompiledWorkflowClosure{Primary: workflow}) {
			task := node.GetTaskNode()
			key := nodeKey{id, task.GetReferenceId().GetName()}
			override := Declaration{resources: resourcesIn(task.GetOverrides().GetResources())}
			if override.size.Bytes() > 0 {
				override.Override = fmt.Sprintf("node %s of %s", id, workflow.GetTemplate().GetId().GetName())
			}
			if earlier, repeated := overrides[key]; repeated && (earlier.size != override.size || earlier.unknown != "") {
				override = Declaration{
					Override: fmt.Sprintf("a node %s under %s", id, closure.GetPrimary().GetTemplate().GetId().GetName()),
					unknown:  "two subworkflows give it different sizes under one node ID",
				}
			}
			overrides[key] = override
		}
	}
	return overrides
}

// Size is the run's declared one. The plugin's reports have it with flyteadmin's defaults and limits. Failing
// those it follows flyteadmin, which gives a task the platform's default, and each value from the other.
func (d Declaration) Size(run Run, platformDefault int64) memory.Size {
	for _, attempt := range run.Attempts {
		if size := declaredFor(attempt.Report); size.Limit > 0 {
			return size
		}
	}
	if d.size.Bytes() == 0 && d.unknown == "" {
		d.size.Request = platformDefault
	}
	return memory.Size{Request: memory.Requested(d.size), Limit: d.size.Bytes()}
}

func declaredFor(report idl.Report) memory.Size {
	switch {
	case report.DeclaredLimit != "":
		return memory.Size{
			Request: idl.MemoryBytes(cmp.Or(report.DeclaredRequest, report.DeclaredLimit)),
			Limit:   idl.MemoryBytes(report.DeclaredLimit),
		}
	case report.Origin == "declared" && report.ResizedFrom == "":
		return SizeIn(report.Containers)
	default:
		return memory.Size{}
	}
}

// WhyUnknown is for a Size of zero.
func (d Declaration) WhyUnknown() string {
	return cmp.Or(d.unknown, "the task declares none; give --default-memory")
}

// SizeIn is the primary container's, or the sum over a job's pods.
func SizeIn(containers []idl.ContainerReport) (size memory.Size) {
	for _, container := range containers {
		if container.Name == "" {
			replicas := int64(max(container.Replicas, 1))
			size.Request += replicas * cmp.Or(idl.MemoryBytes(container.Request), container.Bytes())
			size.Limit += replicas * container.Bytes()
		}
	}
	return size
}
