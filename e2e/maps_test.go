package e2e_test

import (
	"testing"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/flow"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
)

// A map tolerates one failed element. On stock Flyte that element is killed and the map succeeds. Under the Helm
// values' default it grows past the GPU nodes.
func TestAMapThatToleratesAFailureEnds(t *testing.T) {
	t.Parallel()
	s := newSite(t, bothPlugins, "plugins: {oom: {default: retries=3, unschedulable-timeout: 1s}}")
	for kind, message := range map[string]string{
		"memory only": "0/3 nodes are available: 3 Insufficient memory.",
		"mixed":       "0/5 nodes are available: 2 Insufficient memory, 3 Insufficient nvidia.com/gpu.",
	} {
		for _, plugin := range []string{"container", "oom-pod"} {
			t.Run(kind+"/"+plugin, func(t *testing.T) {
				step := flow.Map(flow.Task{}, 4)
				step.Node.GetArrayNode().SuccessCriteria = &core.ArrayNode_MinSuccessRatio{MinSuccessRatio: 0.75}
				e := s.launch(t, cluster.Run{Workflow: flow.Sequence(step), Plugin: plugin,
					Script: byNode(map[string]kubelet.Script{
						"n0-0-n3": func(pod *v1.Pod) *v1.PodStatus {
							if limit(pod.Spec.Containers[0]) == "100Mi" {
								return kubelet.OOMKilled(pod)
							}
							return waitsFor(v1.PodReasonUnschedulable, message)(pod)
						},
					})})
				e.succeeds()
			})
		}
	}
}

// A map keeps each element's start, counted from its own, in as many bits as array-node-config.max-delta-timestamp
// needs: 72.8 hours by default, and 15 seconds here. A later start panics propeller's round, as one attempt too many
// does.
func TestALateExtraAttemptDoesNotPanicTheMap(t *testing.T) {
	t.Parallel()
	s := newSite(t, bothPlugins,
		"propeller: {array-node-config: {max-delta-timestamp: 15s}, max-workflow-retries: 5, queue: {queue: {type: maxof, "+
			"base-delay: 10ms, max-delay: 200ms}}}")
	fit := flow.Task{Name: "fit", Memory: "2Gi", Retries: 4, Policy: "learn=fit"}
	s.teach(t, fit, peaksAt300Mi)
	tolerant := func() flow.Step {
		step := flow.Map(flow.Task{Policy: "retries=3,delay=17s"}, 4)
		step.Node.GetArrayNode().SuccessCriteria = &core.ArrayNode_MinSuccessRatio{MinSuccessRatio: 0.75}
		return step
	}
	runs := map[string]execution{}
	for _, plugin := range []string{"container", "oom-pod"} {
		for name, run := range map[string]cluster.Run{
			"free tries": {Workflow: shapes["element"](fit), Script: s.runsFor(t, 17*time.Second, kubelet.Needs("1500Mi"))},
			"delays": {
				Workflow: flow.Sequence(tolerant()), Script: byNode(map[string]kubelet.Script{"n0-0-n3": kubelet.Needs("300Mi")}),
			},
		} {
			run.Plugin = plugin
			runs[name+"/"+plugin] = s.launch(t, run)
		}
	}
	// The retry's timeout counts from its real start.
	slow := flow.Task{Policy: "retries=1", Timeout: 25 * time.Second}
	runs["in a subworkflow"] = s.launch(t, cluster.Run{
		Workflow: flow.Sequence(shapes["element"](slow).Step()), Script: s.runsFor(t, 20*time.Second, kubelet.Needs("200Mi")),
	})
	for name, e := range runs {
		end := e.end()
		assert.Equal(t, core.WorkflowExecution_SUCCEEDED.String(), end.GetPhase().String(), "%s: %.190s", name,
			end.GetError().GetMessage())
	}
}
