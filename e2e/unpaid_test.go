package e2e_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flytestdlib/storage"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/flow"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine/learn"
)

// Once a dynamic task's children run, the plugin gets no more rounds, and a spec cannot keep the time that paid for a
// free try. Flyte saves none under flyteadmin's useOffloadedWorkflowClosure, nor inside another dynamic workflow.
// No child fails here.
func TestADynamicTaskKeepsTheTimeOfItsFreeTry(t *testing.T) {
	t.Parallel()
	s := idleSite(t)
	flaky := s.raises("ValueError: flaky", core.ContainerError_RECOVERABLE)
	runs := map[string]execution{}
	for _, place := range []string{"top level", "top level, offloaded", "in a dynamic workflow"} {
		for _, plugin := range []string{"container", "oom-pod"} {
			parent := flow.Task{
				Name: fmt.Sprint("parent", len(runs)), Memory: "2Gi", Retries: 1, Timeout: 20 * time.Second, Policy: "learn=fit",
			}
			seen := learn.Observation{
				Outcome: learn.Succeeded,
				Size:    2048 * idl.Mi,
				Peak:    sizing.Peak{Bytes: 300 * idl.Mi, Source: sizing.Reported},
			}
			s.writeHistory(t, parent.Name, 2048*idl.Mi, seen, seen, seen, seen, seen)
			yields := func(pod *v1.Pod, task flow.Task) {
				children := task.Workflow()
				s.writeOutput(pod, "futures.pb",
					&core.DynamicJobSpec{Nodes: children.Template.GetNodes(), Tasks: children.Tasks, MinSuccesses: 1})
			}
			top := parent
			declared := inTurn(s.runsFor(t, 15*time.Second, flaky), s.runsFor(t, 8*time.Second, func(pod *v1.Pod) *v1.PodStatus {
				yields(pod, flow.Task{Name: "child"})
				return kubelet.Succeeded(pod)
			}))
			if place == "in a dynamic workflow" {
				top = flow.Task{Name: "outer", Memory: "50Mi"}
			}
			e := s.launch(t, cluster.Run{Workflow: top.Workflow(), Plugin: plugin, Script: func(pod *v1.Pod) *v1.PodStatus {
				switch limit(pod.Spec.Containers[0]) {
				case "50Mi":
					yields(pod, parent)
					return kubelet.Succeeded(pod)
				case "100Mi":
					return s.runsFor(t, 3*time.Second, kubelet.Succeeded)(pod)
				case "2Gi":
					return declared(pod)
				default:
					// With the next two attempts, this is more than the node's deadline.
					return s.runsFor(t, 15*time.Second, flaky)(pod)
				}
			}})
			runs[place+"/"+plugin] = e
			if !strings.HasSuffix(place, "offloaded") {
				continue
			}
			// This is what flyteadmin's K8sWorkflowExecutor does.
			closure, err := top.Workflow().Compile()
			require.NoError(t, err)
			content, err := proto.Marshal(&admin.WorkflowClosure{CompiledWorkflow: closure})
			require.NoError(t, err)
			reference := "file://flyte/closure-" + e.name
			require.NoError(t, os.WriteFile(s.Path(reference), content, 0o600))
			workflow := e.workflow()
			workflow.WorkflowClosureReference, workflow.WorkflowSpec, workflow.SubWorkflows, workflow.Tasks = storage.DataReference(
				reference,
			), nil, nil, nil
			_, err = s.Flyte.FlyteworkflowV1alpha1().FlyteWorkflows(s.Namespace).Update(t.Context(), workflow,
				metav1.UpdateOptions{})
			require.NoError(t, err)
		}
	}
	s.restart(t, bothPlugins)
	for name, e := range runs {
		end := e.end()
		assert.Equal(t, core.WorkflowExecution_SUCCEEDED.String(), end.GetPhase().String(), "%s %v: %.120s", name,
			e.sizesByNode(), end.GetError().GetMessage())
	}
}

// Flyte never retries a workflow's on_failure node: it takes the Pending between two attempts for the end.
func TestAnOnFailureNodeGetsItsDeclaredSize(t *testing.T) {
	t.Parallel()
	s := newSite(t, bothPlugins, "plugins: {oom: {default: 'retries=3,learn=fit'}}")
	bug := s.raises("ValueError: no", core.ContainerError_NON_RECOVERABLE)
	run := func(cleanUp flow.Task, plugin string, script kubelet.Script) execution {
		workflow, handler := flow.Task{Name: "bug", Policy: "learn=off"}.Workflow(), cleanUp.Step()
		handler.Node.Id = "efn0"
		workflow.Template.FailureNode, workflow.Tasks = handler.Node, append(workflow.Tasks, cleanUp.Template())
		e := s.launch(t, cluster.Run{
			Workflow: workflow, Plugin: plugin, Script: byNode(map[string]kubelet.Script{"n0": bug, "efn0": script}),
		})
		e.fails()
		return e
	}
	control := run(flow.Task{Name: "control", Retries: 3}, "container", kubelet.OOMKilled)
	assert.Len(t, control.sizesByNode()["efn0"], 1, "stock Flyte does not retry it")
	killed := run(flow.Task{Name: "killed", Retries: 3}, "oom-pod", kubelet.OOMKilled)
	assert.Contains(t, killed.reasons(), "Flyte never retries an on_failure node")
	assert.NotContains(t, killed.reasons(), "retrying")

	// The task needs a steady 1500Mi of its 2Gi, and reports no peak. So fit probes 30% lower in the second run.
	for _, plugin := range []string{"container", "oom-pod", "oom-pod"} {
		e := run(flow.Task{Name: "delete_cluster", Memory: "2Gi"}, plugin, kubelet.Needs("1500Mi"))
		assert.Len(t, e.events(core.TaskExecution_SUCCEEDED), 1, "%s: the clean-up never ran to its end. Its events say: %s",
			plugin, e.reasons())
	}
}

// Under ignore-retry-cause, Flyte takes a node's last attempt off spot by a spec that two uses of a subworkflow share.
func TestOneUseOfASubworkflowDoesNotKeepTheOtherOnSpot(t *testing.T) {
	t.Parallel()
	s := newSite(t, "propeller: {node-config: {ignore-retry-cause: true, interruptible-failure-threshold: -1}}")
	use := flow.Task{Retries: 1, Policy: "retries=3"}.Workflow().Step
	workflow := flow.Sequence(use(), use())
	workflow.Subworkflows, workflow.Template.Nodes[1].UpstreamNodeIds = workflow.Subworkflows[:1], nil
	grown := make(chan struct{})
	e := s.launch(t, cluster.Run{Workflow: workflow, Interruptible: true, Script: byNode(map[string]kubelet.Script{
		"n0-0-n0": inTurn(kubelet.OOMKilled, kubelet.OOMKilled, func(pod *v1.Pod) *v1.PodStatus {
			close(grown)
			return kubelet.Running(pod)
		}),
		"n1-0-n0": inTurn(func(pod *v1.Pod) *v1.PodStatus {
			select {
			case <-grown:
			case <-t.Context().Done():
			}
			return kubelet.Preempted(pod)
		}, kubelet.Running),
	})})
	e.pod(4)
	onSpot := map[string][]string{}
	for _, pod := range e.pods() {
		onSpot[nodeOf(pod.Pod)] = append(onSpot[nodeOf(pod.Pod)], pod.Labels["interruptible"])
	}
	assert.Equal(t, map[string][]string{"n0-0-n0": {"true", "true", "true"}, "n1-0-n0": {"true", "false"}}, onSpot)
}
