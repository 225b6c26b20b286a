package cluster

import (
	"cmp"
	"context"
	"fmt"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/event"
	"github.com/flyteorg/flyte/flytepropeller/pkg/apis/flyteworkflow/v1alpha1"
	transformer "github.com/flyteorg/flyte/flytepropeller/pkg/compiler/transformers/k8s"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/flyte-oom/flyte-oom/e2e/internal/flow"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
)

// Run is an execution to launch.
type Run struct {
	Name     string
	Workflow flow.Workflow
	Inputs   *core.LiteralMap
	// Project defaults to "examples". The domain is "development".
	Project     string
	Annotations map[string]string
	// PlatformLimit and PlatformDisk are flyteadmin's limits on a task's memory and ephemeral-storage. Empty is none.
	PlatformLimit, PlatformDisk string
	Interruptible               bool
	// Plugin overrides the plugin for container tasks.
	Plugin string
	// Script replaces the pods' processes. It also serves executions that recover this one.
	Script kubelet.Script
}

// Launch creates an execution through the site's admin.
func (s *Site) Launch(ctx context.Context, run Run) error {
	s.runs.Store(run.Name, run)
	_, err := s.Admin.CreateExecution(ctx, &admin.ExecutionCreateRequest{
		Project: cmp.Or(run.Project, "examples"), Domain: "development", Name: run.Name, Inputs: run.Inputs,
		Spec: &admin.ExecutionSpec{
			LaunchPlan:  flow.ID(core.ResourceType_LAUNCH_PLAN, run.Name),
			Annotations: &admin.Annotations{Values: run.Annotations},
		},
	})
	return err
}

// createWorkflow does for a request what flyteadmin does.
func (s *Site) createWorkflow(request *admin.ExecutionCreateRequest) error {
	stored, found := s.runs.Load(request.GetSpec().GetLaunchPlan().GetName())
	if !found {
		return fmt.Errorf("unknown launch plan %s", request.GetSpec().GetLaunchPlan().GetName())
	}
	run := stored.(Run)
	closure, err := run.Workflow.Compile()
	if err != nil {
		return err
	}
	s.Admin.Register(run.Name, closure)
	id := &core.WorkflowExecutionIdentifier{
		Project: request.GetProject(), Domain: request.GetDomain(), Name: request.GetName(),
	}
	workflow, err := transformer.BuildFlyteWorkflow(closure, cmp.Or(request.GetInputs(), &core.LiteralMap{}),
		id, s.Namespace)
	if err != nil {
		return err
	}
	workflow.ExecutionID = v1alpha1.WorkflowExecutionIdentifier{WorkflowExecutionIdentifier: id}
	workflow.AcceptedAt = ptr.To(metav1.Now())
	workflow.Annotations = request.GetSpec().GetAnnotations().GetValues()
	workflow.WorkflowMeta = &v1alpha1.WorkflowMeta{EventVersion: v1alpha1.EventVersion2}

	config := &workflow.ExecutionConfig
	if metadata := request.GetSpec().GetMetadata(); metadata.GetMode() == admin.ExecutionMetadata_RECOVERED {
		config.RecoveryExecution.WorkflowExecutionIdentifier = metadata.GetReferenceExecution()
	}
	if run.PlatformLimit != "" {
		config.TaskResources.Limits.Memory = resource.MustParse(run.PlatformLimit)
	}
	if run.PlatformDisk != "" {
		config.TaskResources.Limits.EphemeralStorage = resource.MustParse(run.PlatformDisk)
	}
	if run.Interruptible {
		config.Interruptible = &run.Interruptible
	}
	if run.Plugin != "" {
		config.TaskPluginImpls = map[string]v1alpha1.TaskPluginOverride{"container": {PluginIDs: []string{run.Plugin}}}
	}
	s.Node.SetScript(id.GetName(), run.Script)
	_, err = s.Flyte.FlyteworkflowV1alpha1().FlyteWorkflows(s.Namespace).Create(context.Background(), workflow,
		metav1.CreateOptions{})
	return err
}

// Wait returns the event that ends an execution.
func (s *Site) Wait(ctx context.Context, execution string) (*event.WorkflowExecutionEvent, error) {
	err := s.Await(ctx, func() bool { return s.Admin.End(execution) != nil })
	return s.Admin.End(execution), err
}
