package e2e_test

import (
	"cmp"
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/event"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/flow"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
	"github.com/flyte-oom/flyte-oom/idl"
)

const operatorLayers = `
plugins:
  oom:
    overrides:
      - {project: defaulted, default: {factor: 4}}
      - {project: capped, max-memory: 300Mi}
      - {project: locked, allow-user-policy: false, default: factor=4}
      - {project: closed, allow-user-policy: false}
`

func TestEachLayerTakesEffect(t *testing.T) {
	t.Parallel()
	s := newSite(t, operatorLayers)
	for name, c := range map[string]struct {
		project, task, node, execution string
		want                           string
		wantReason                     string
	}{
		"task":                {task: "factor=3", want: "300Mi", wantReason: "OOMKilled at 100Mi; retrying with 300Mi"},
		"operator":            {project: "defaulted", want: "400Mi"},
		"execution":           {execution: "factor=5", want: "500Mi"},
		"node":                {node: "align [oom: factor=6]", want: "600Mi"},
		"task over operator":  {project: "defaulted", task: "factor=3", want: "300Mi"},
		"node over task":      {task: "factor=3", node: "align [oom: factor=6]", want: "600Mi"},
		"execution over node": {node: "align [oom: factor=6]", execution: "factor=5", want: "500Mi"},
		"keys merge":          {project: "defaulted", execution: "limit=350Mi", want: "350Mi"},
		"switched off": {
			project: "defaulted", task: "enabled=false", want: "100Mi", wantReason: "task submitted to K8s",
		},
		"users locked out": {
			project: "locked", task: "factor=3", want: "400Mi", wantReason: "allow-user-policy is false",
		},
		"locked out of everything": {
			project: "closed", task: "factor=3", want: "100Mi", wantReason: "allow-user-policy is false",
		},
	} {
		t.Run(name, func(t *testing.T) {
			step := flow.Task{Retries: 1, Policy: c.task}.Step()
			step.Node.Metadata.Name = c.node
			e := s.launch(t, cluster.Run{
				Project: c.project, Workflow: flow.Sequence(step), Annotations: policy(c.execution),
				Script: inTurn(kubelet.OOMKilled, kubelet.Succeeded),
			}).succeeds()
			assert.Equal(t, []string{"100Mi", c.want}, e.sizes())
			assert.Contains(t, e.reasons(), cmp.Or(c.wantReason, "OOMKilled at 100Mi; retrying with "+c.want))
		})
	}
}

func TestEachCeilingIsReachedAndNamed(t *testing.T) {
	t.Parallel()
	s := newSite(t, operatorLayers)
	for name, c := range map[string]struct {
		project, platform, limit string
		want                     []string
	}{
		"policy": {
			limit: "300Mi", want: []string{"the policy's limit of 300Mi", "raise limit in the OOM policy of the execution"},
		},
		"operator": {
			project: "capped", limit: "1Ti", want: []string{"the operator's max-memory of 300Mi", "plugins.oom.max-memory"},
		},
		"platform": {
			platform: "300Mi", limit: "1Ti",
			want: []string{"the platform's memory limit of 300Mi", "task_resources.limits.memory"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			// Every user layer asks for the limit.
			step := flow.Task{Retries: 3, Policy: "limit=" + c.limit}.Step()
			step.Node.Metadata.Name = "[oom: limit=" + c.limit + "]"
			e := s.launch(t, cluster.Run{
				Project: c.project, PlatformLimit: c.platform, Workflow: flow.Sequence(step),
				Annotations: policy("limit=" + c.limit), Script: kubelet.OOMKilled,
			})
			failure := e.fails()
			assert.Equal(t, []string{"100Mi", "200Mi", "300Mi", "300Mi"}, e.sizes())
			assert.Equal(t, "OOMKilled", failure.GetCode())
			assert.Equal(t, core.ExecutionError_USER, failure.GetKind())
			for _, part := range append(c.want, "tried 100Mi, 200Mi, 300Mi") {
				assert.Contains(t, failure.GetMessage(), part)
			}
		})
	}

	t.Run("sizes from a recovery", func(t *testing.T) {
		e := s.launch(t, cluster.Run{
			Project: "capped", Workflow: flow.Task{Policy: "limit=1Ti"}.Workflow(), Script: kubelet.Succeeded,
			Annotations: map[string]string{idl.KilledAtKey: `{"task":{"n0":{"":"500Gi"}}}`},
		}).succeeds()
		assert.Equal(t, []string{"300Mi"}, e.sizes())
	})
}

func TestGrowthIsVisible(t *testing.T) {
	t.Parallel()
	s := newSite(t)

	t.Run("in the node status", func(t *testing.T) {
		e := s.launch(t, cluster.Run{
			Workflow: flow.Task{Retries: 3, Policy: "factor=2"}.Workflow(),
			Script:   inTurn(kubelet.OOMKilled, kubelet.OOMKilled, kubelet.Pending),
		})
		last := e.pod(2)
		assert.JSONEq(t,
			`{"v":1,"ooms":2,"attempt":1,"sizes":[{"request":"400Mi","limit":"400Mi"}],"tried":["100Mi","200Mi"]}`,
			e.record())
		assert.Equal(t, "2", env(last.Spec.Containers[0], "FLYTE_OOM_COUNT"))
		assert.Equal(t, "419430400", env(last.Spec.Containers[0], "FLYTE_OOM_MEMORY_LIMIT"))
		e.report(last, kubelet.Succeeded)
		e.succeeds()
	})

	t.Run("in the metrics", func(t *testing.T) {
		page, err := s.Metrics(t.Context())
		require.NoError(t, err)
		for _, line := range []string{
			`ooms_total{domain="development",evidence="oom-killed",instance_class="DEFAULT",mode="enforce",plugin="oom-pod",project="examples",resource="memory"} 2`,
			`growths_total{domain="development",instance_class="DEFAULT",mode="enforce",plugin="oom-pod",project="examples",resource="memory"} 2`,
			`rescued_total{domain="development",instance_class="DEFAULT",mode="enforce",plugin="oom-pod",project="examples",resource="memory"} 1`,
			`added_bytes_total{domain="development",instance_class="DEFAULT",mode="enforce",plugin="oom-pod",project="examples",resource="memory"} 3.145728e+08`,
		} {
			assert.Contains(t, page, "\nflyte_oom_"+line+"\n")
		}
	})

	t.Run("in every event", func(t *testing.T) {
		e := s.launch(t, cluster.Run{
			Workflow: flow.Task{Memory: "2Gi", Retries: 3, Policy: "factor=2"}.Workflow(), Script: kubelet.Needs("8Gi"),
		}).succeeds()
		for _, ev := range e.Admin.TaskEvents(e.name) {
			if ev.GetPhase() == core.TaskExecution_ABORTED {
				continue // Flyte makes these without the plugin.
			}
			attempt, report := ev.GetRetryAttempt(), reportIn(ev)
			assert.Equal(t, []string{"2Gi", "4Gi", "8Gi"}[attempt], report.Memory)
			assert.Equal(t, []string{"declared", "grown", "grown"}[attempt], report.Origin)
			if ev.GetPhase() == core.TaskExecution_FAILED {
				assert.Equal(t, attempt+1, report.OOMCount)
				assert.Equal(t, "grow", report.Action)
			} else {
				assert.Equal(t, attempt, report.OOMCount)
			}
		}
		assert.Len(t, e.events(core.TaskExecution_FAILED), 2)
		assert.Contains(t, e.reasons(), "OOMKilled at 2Gi; retrying with 4Gi")
		assert.Contains(t, e.reasons(), "Starting with 8Gi, grown after 2 OOMs")
	})

	t.Run("when retries run out", func(t *testing.T) {
		failure := s.launch(t, cluster.Run{
			Workflow: flow.Task{Retries: 1, Policy: "factor=2"}.Workflow(), Script: kubelet.OOMKilled,
		}).fails()
		assert.Equal(t, "RetriesExhausted|OOMKilled", failure.GetCode())
		assert.Contains(t, failure.GetMessage(), "More retries would have grown further, next to 400Mi")
	})

	t.Run("on a regular node after preemptions", func(t *testing.T) {
		e := s.launch(t, cluster.Run{
			Workflow: flow.Task{Retries: 2, Policy: "factor=2"}.Workflow(), Interruptible: true,
			Script: inTurn(kubelet.OOMKilled, kubelet.Preempted, kubelet.Preempted, kubelet.Preempted, kubelet.OOMKilled,
				kubelet.Succeeded),
		}).succeeds()
		var classes []event.TaskExecutionMetadata_InstanceClass
		for _, ev := range append(e.events(core.TaskExecution_FAILED), e.events(core.TaskExecution_SUCCEEDED)...) {
			classes = append(classes, ev.GetMetadata().GetInstanceClass())
			assert.Equal(t, ev.GetMetadata().GetInstanceClass().String(), reportIn(ev).InstanceClass)
		}
		const spot, regular = event.TaskExecutionMetadata_INTERRUPTIBLE, event.TaskExecutionMetadata_DEFAULT
		assert.Equal(t, []event.TaskExecutionMetadata_InstanceClass{spot, spot, spot, spot, regular, regular}, classes)
		assert.Equal(t, []string{"100Mi", "200Mi", "200Mi", "200Mi", "200Mi", "400Mi"}, e.sizes())
	})
}

func TestBadPolicyFailsTheTaskBeforeAnyPod(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for layer, run := range map[string]cluster.Run{
		"task layer":      {Workflow: flow.Task{Retries: 3, Policy: "limit=16GB"}.Workflow()},
		"execution layer": {Workflow: flow.Task{Retries: 3}.Workflow(), Annotations: policy("limit=16GB")},
	} {
		e := s.launch(t, run)
		failure := e.fails()
		assert.Equal(t, "BadOOMPolicy", failure.GetCode())
		assert.Contains(t, failure.GetMessage(), layer)
		assert.Contains(t, failure.GetMessage(), `limit="16GB": not a Kubernetes memory unit; did you mean 16Gi?`)
		assert.Empty(t, e.pods())
	}
}

func TestBadConfigStopsPropeller(t *testing.T) {
	t.Parallel()
	for key, section := range map[string]string{
		"plugins.oom.max-memory":                  "{max-memory: 16GB}",
		"plugins.oom.max-memroy":                  "{max-memroy: 16Gi}",
		"plugins.oom.overrides[0].default.factor": "{overrides: [{project: a, default: {factor: 1}}]}",
	} {
		s := idleSite(t)
		_ = s.StartPropeller(patient(t), "plugins: {oom: "+section+"}") // It may serve metrics for a moment.
		s.await(t, "propeller to exit", s.Propeller.Exited)
		assert.Contains(t, s.Propeller.Log(), key)
	}
}

func TestGrowthWithObjectEventsAndFinalizers(t *testing.T) {
	t.Parallel()
	s := newSite(t, "plugins: {k8s: {send-object-events: true, inject-finalizer: true, "+
		"delete-resource-on-finalize: true}}")
	e := s.launch(t, cluster.Run{Workflow: growing.Workflow(), Script: kubelet.Needs("200Mi")}).succeeds()
	assert.Equal(t, []string{"100Mi", "200Mi"}, e.sizes())
	assert.Contains(t, e.reasons(), "OOMKilled at 100Mi; retrying with 200Mi")
	left, err := s.Kube.CoreV1().Pods(s.Namespace).List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	assert.Empty(t, left.Items)
}
