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
	"k8s.io/utils/ptr"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
	"github.com/flyte-oom/flyte-oom/internal/spark"
)

// Declaration is what a task's template says, merged with the node that overrides it.
type Declaration struct {
	resources
	// unknown says why the size cannot be known.
	unknown string
	Primary string
	// Override names the workflow and the node that set the memory. It is empty if the task does.
	Override string
	// NoRetries means that neither the task nor its node has retries of its own.
	NoRetries bool
	// overridden has the values that the node sets.
	overridden sizing.Size
	// ignoresResources means that the task's plugin reads neither its resources nor a node's override of them.
	ignoresResources bool
}

type resources struct {
	size sizing.Size
	// CPU is the request in millicores, or zero.
	CPU int64
}

type nodeKey struct{ node, task string }

// workflow is what a compiled workflow says about its tasks, by their names, and about its nodes.
type workflow struct {
	tasks map[string]Declaration
	nodes map[nodeKey]Declaration
}

// Declarations reads each task and each workflow once.
type Declarations struct {
	Client    service.AdminServiceClient
	tasks     memo[*Declaration]
	workflows memo[*workflow]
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

// Of gives the task's own size with the node's override. After an error, the size is unknown.
func (d *Declarations) Of(ctx context.Context, registered *core.Identifier, run *Run) (Declaration, error) {
	unread := Declaration{unknown: "a call to flyteadmin failed"}
	parent, err := d.workflowOf(ctx, registered, run)
	if err != nil {
		return unread, err
	}
	own, inWorkflow := parent.tasks[run.Task.GetName()]
	if !inWorkflow {
		found, err := d.tasks.get(run.Task, func() (*Declaration, error) {
			task, err := d.Client.GetTask(ctx, &admin.ObjectGetRequest{Id: run.Task})
			if err != nil {
				return nil, err
			}
			return ptr.To(declaredIn(task.GetClosure().GetCompiledTask().GetTemplate())), nil
		})
		if err != nil {
			return unread, err
		}
		own = ptr.Deref(found, Declaration{unknown: "flyteadmin does not have the task"})
	}
	if run.dynamic != nil && parent.nodes == nil {
		const why = "flyteadmin does not have the dynamic workflow, which may override it"
		return Declaration{unknown: why, Primary: own.Primary, Override: "a node of " + run.dynamic.name()}, nil
	}
	node, isKnown := parent.nodes[nodeKey{run.SpecNode, run.Task.GetName()}]
	own.NoRetries = own.NoRetries && (node.NoRetries || !isKnown)
	if own.ignoresResources {
		return own, nil
	}
	own.CPU = cmp.Or(node.CPU, own.CPU)
	own.Override, own.overridden, own.unknown = node.Override, node.size, cmp.Or(node.unknown, own.unknown)
	if node.unknown != "" {
		own.size = sizing.Size{}
	}
	return own, nil
}

// workflowOf returns the workflow that has the run's node. It is empty if flyteadmin does not have that.
func (d *Declarations) workflowOf(ctx context.Context, registered *core.Identifier, run *Run) (workflow, error) {
	var found *workflow
	var err error
	if run.dynamic != nil {
		found, err = run.dynamic.workflow()
	} else if registered != nil {
		found, err = d.workflows.get(registered, func() (*workflow, error) {
			stored, err := d.Client.GetWorkflow(ctx, &admin.ObjectGetRequest{Id: registered})
			return &workflow{nodes: nodesIn(stored.GetClosure().GetCompiledWorkflow(), "")}, err
		})
	}
	return ptr.Deref(found, workflow{}), err
}

func declaredIn(template *core.TaskTemplate) Declaration {
	declared := Declaration{
		resources: resourcesIn(template.GetContainer().GetResources()),
		Primary:   template.GetConfig()["primary_container_name"],
	}
	declared.NoRetries = template.GetMetadata().GetRetries().GetRetries() == 0
	if template.GetContainer() == nil {
		declared.unknown = "the task has no container"
	}
	if template.GetType() == spark.TaskType {
		return Declaration{unknown: spark.WhyUndeclared, ignoresResources: true, NoRetries: declared.NoRetries}
	}
	var spec v1.PodSpec
	if pod := template.GetK8SPod().GetPodSpec(); pod != nil && utils.UnmarshalStructToObj(pod, &spec) == nil {
		for _, container := range spec.Containers {
			if container.Name == declared.Primary || len(spec.Containers) == 1 {
				declared.resources = resources{sizing.SizeOf(container.Resources), workload.CPURequest(&container)}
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
	return resources{
		size: sizing.Size{
			Request: idl.MemoryBytes(valueIn(requests, core.Resources_MEMORY)),
			Limit:   idl.MemoryBytes(valueIn(limits, core.Resources_MEMORY)),
		},
		CPU: idl.Millicores(cmp.Or(valueIn(requests, core.Resources_CPU), valueIn(limits, core.Resources_CPU))),
	}
}

// nodesIn has no size where two subworkflows give one node ID and task different ones. primaryName stands in for
// the name of the primary workflow, unless it is empty.
func nodesIn(closure *core.CompiledWorkflowClosure, primaryName string) map[nodeKey]Declaration {
	nodes := map[nodeKey]Declaration{}
	primaryName = cmp.Or(primaryName, closure.GetPrimary().GetTemplate().GetId().GetName())
	for i, compiled := range append([]*core.CompiledWorkflow{closure.GetPrimary()}, closure.GetSubWorkflows()...) {
		name := primaryName
		if i > 0 {
			name = compiled.GetTemplate().GetId().GetName()
		}
		for id, node := range Nodes(&core.CompiledWorkflowClosure{Primary: compiled}) {
			task := node.GetTaskNode()
			key := nodeKey{id, task.GetReferenceId().GetName()}
			declared := Declaration{resources: resourcesIn(task.GetOverrides().GetResources())}
			declared.NoRetries = node.GetMetadata().GetRetries().GetRetries() == 0
			if declared.size.Bytes() > 0 {
				declared.Override = fmt.Sprintf("node %s of %s", id, name)
			}
			if earlier, repeated := nodes[key]; repeated && (earlier.size != declared.size || earlier.unknown != "") {
				declared = Declaration{
					Override: fmt.Sprintf("a node %s under %s", id, primaryName),
					unknown:  "two subworkflows give it different sizes under one node ID",
				}
			}
			nodes[key] = declared
		}
	}
	return nodes
}

// sizeOf is the run's declared size. The plugin's reports have it with flyteadmin's defaults and limits. Without them
// it follows Flyte: flyteadmin fills in the task's missing request or limit, an override then replaces the values
// that it sets, and the request is cut to the limit.
func (d Declaration) sizeOf(run *Run, platformDefault int64) sizing.Size {
	for _, attempt := range run.Attempts {
		if size := declaredFor(attempt.Report); size.Limit > 0 {
			return size
		}
	}
	if d.size.Bytes() == 0 && d.unknown == "" {
		d.size.Request = platformDefault
	}
	request := cmp.Or(d.overridden.Request, sizing.Requested(d.size))
	limit := cmp.Or(d.overridden.Limit, d.size.Bytes())
	if request == 0 || limit == 0 {
		return sizing.Size{}
	}
	return sizing.Size{Request: min(request, limit), Limit: limit}
}

func declaredFor(report idl.Report) sizing.Size {
	switch {
	case report.DeclaredLimit != "":
		return sizing.Size{
			Request: idl.MemoryBytes(cmp.Or(report.DeclaredRequest, report.DeclaredLimit)),
			Limit:   idl.MemoryBytes(report.DeclaredLimit),
		}
	case report.Origin == "declared" && report.ResizedFrom == "",
		slices.ContainsFunc(report.Containers, func(c idl.ContainerReport) bool { return c.DeclaredLimit != "" }):
		return DeclaredIn(report.Containers)
	default:
		return sizing.Size{}
	}
}

// WhyUnknown is for a declared size of zero.
func (d Declaration) WhyUnknown() string {
	return cmp.Or(d.unknown, "the task declares none; give --default-memory")
}

// SizeIn is the primary container's, or the sum over a job's pods.
func SizeIn(containers []idl.ContainerReport) (size sizing.Size) {
	for _, container := range containers {
		if container.Name == "" {
			replicas := int64(max(container.Replicas, 1))
			size.Request += replicas * cmp.Or(idl.MemoryBytes(container.Request), container.Bytes())
			size.Limit += replicas * container.Bytes()
		}
	}
	return size
}

// DeclaredIn is SizeIn for a first attempt, with what each group declares in place of a learnt size.
func DeclaredIn(containers []idl.ContainerReport) sizing.Size {
	containers = slices.Clone(containers)
	for i, c := range containers {
		containers[i].Request, containers[i].Limit = cmp.Or(c.DeclaredRequest, c.Request), cmp.Or(c.DeclaredLimit, c.Limit)
	}
	return SizeIn(containers)
}
