package e2e_test

import (
	"context"
	"encoding/pem"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/flow"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
)

func TestAWallEndsATaskWithNoRetriesOfItsOwn(t *testing.T) {
	t.Parallel()
	task := flow.Task{Policy: "factor=4,retries=8"}
	for wall, c := range map[string]struct {
		build  func(*testing.T, site)
		script kubelet.Script
	}{
		"LimitRange": {build: func(t *testing.T, s site) {
			s.limitContainersTo(t, "100Mi")
		}, script: kubelet.OOMKilled},
		"ResourceQuota": {build: func(t *testing.T, s site) {
			s.limitPodsTo(t, v1.ResourceMemory, "100Mi")
		}, script: kubelet.OOMKilled},
		"the cluster refuses that pod": {build: func(t *testing.T, s site) {
			s.denyPodsAbove(t, "300Mi", metav1.StatusReasonForbidden)
		}, script: kubelet.OOMKilled},
		"not in our house": {build: func(t *testing.T, s site) {
			s.denyPodsAbove(t, "300Mi", metav1.StatusReasonInvalid)
		}, script: kubelet.OOMKilled},
		"it waited 1s for a node": {build: func(*testing.T, site) {}, script: func(pod *v1.Pod) *v1.PodStatus {
			if limit(pod.Spec.Containers[0]) == "100Mi" {
				return kubelet.OOMKilled(pod)
			}
			return unschedulable(pod)
		}},
	} {
		t.Run(wall, func(t *testing.T) {
			s := idleSite(t)
			c.build(t, s)
			s.restart(t, impatient)
			plain := s.launch(t, cluster.Run{Workflow: task.Workflow(), Script: c.script})
			assert.Equal(t, "OOMKilled", plain.fails().GetCode())
			assert.Len(t, plain.events(core.TaskExecution_FAILED), 2)

			element := s.launch(t, cluster.Run{Workflow: flow.Sequence(flow.Map(task, 1)), Script: c.script})
			for _, e := range []execution{plain, element} {
				message := e.fails().GetMessage()
				assert.Contains(t, message, "OOMKilled at 100Mi; the retry needs 400Mi")
				assert.Contains(t, message, wall)
			}
			left, err := s.Kube.CoreV1().Pods(s.Namespace).List(t.Context(),
				metav1.ListOptions{FieldSelector: "status.phase=Pending"})
			require.NoError(t, err)
			assert.Empty(t, left.Items)
		})
	}
}

func TestAQuotaThatIsFullForNowWaits(t *testing.T) {
	t.Parallel()
	s := idleSite(t)
	s.setQuota(t, v1.ResourceLimitsMemory, "1Gi", "800Mi")
	s.restart(t)
	e := s.launch(t, cluster.Run{
		Workflow: flow.Task{Retries: 1, Policy: "factor=4"}.Workflow(), Script: kubelet.Needs("400Mi"),
	})
	s.await(t, "the task to wait", func() bool { return len(e.events(core.TaskExecution_WAITING_FOR_RESOURCES)) > 0 })
	s.setQuota(t, v1.ResourceLimitsMemory, "1Gi", "0")
	assert.Equal(t, []string{"100Mi", "400Mi"}, e.succeeds().sizes())
}

func TestTheMostThatAWallAllowsIsTried(t *testing.T) {
	t.Parallel()
	for _, wall := range []v1.ResourceName{"LimitRange", v1.ResourceLimitsMemory} {
		s := newSite(t)
		if wall == "LimitRange" {
			s.limitContainersTo(t, "300Mi")
		} else {
			s.limitPodsTo(t, wall, "300Mi")
		}
		for shape, workflow := range shapes {
			task := flow.Task{Policy: "factor=4,retries=3"}
			e := s.launch(t, cluster.Run{Workflow: workflow(task), Script: kubelet.Needs("250Mi")})
			assert.Equal(t, []string{"100Mi", "300Mi"}, e.succeeds().sizes(), shape)

			e = s.launch(t, cluster.Run{Workflow: workflow(task), Script: kubelet.OOMKilled})
			assert.Contains(t, e.fails().GetMessage(), "OOMKilled at 100Mi, 300Mi; the retry needs 1200Mi", shape)
			assert.Equal(t, []string{"100Mi", "300Mi"}, e.sizes(), shape)
		}
	}
}

func TestOnlyAWaitForMemoryIsTimed(t *testing.T) {
	t.Parallel()
	s := newSite(t, "plugins: {oom: {unschedulable-timeout: 3s}}")
	e := s.launch(t, cluster.Run{
		Workflow: flow.Task{Policy: "retries=3"}.Workflow(),
		Script:   inTurn(kubelet.OOMKilled, waitsFor(v1.PodReasonSchedulingGated, "gated")),
	})
	// Each wait outlasts the timeout, and the condition keeps the gate's old timestamp throughout.
	for _, next := range []kubelet.Script{
		waitsFor(v1.PodReasonUnschedulable, "3 Insufficient memory, 2 Insufficient nvidia.com/gpu."),
		waitsFor(v1.PodReasonUnschedulable, "no nodes available to schedule pods"),
	} {
		e.pod(1)
		time.Sleep(4 * time.Second)
		require.Nil(t, s.Admin.End(e.name))
		e.report(e.pod(1), next)
	}
	refused := time.Now()
	assert.Contains(t, e.fails().GetMessage(),
		"it waited 3s for a node (plugins.oom.unschedulable-timeout): no nodes available")
	assert.Greater(t, time.Since(refused), 2900*time.Millisecond)
	assert.Contains(
		t,
		e.reasons(),
		"the retry needs 200Mi, and is waiting for a node. If the cluster can never run that size",
	)
}

func waitsFor(reason, message string) kubelet.Script {
	return func(pod *v1.Pod) *v1.PodStatus {
		status := unschedulable(pod)
		condition := &status.Conditions[0]
		condition.Reason, condition.Message, condition.LastTransitionTime = reason, message,
			metav1.NewTime(pod.CreationTimestamp.Add(-time.Hour))
		return status
	}
}

func TestAnInjectedContainerIsLeftToFlyte(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.inject(t, v1.Container{Name: "istio-proxy", Image: "example/proxy:1", Resources: memoryOf("64Mi")})
	e := s.launch(t, cluster.Run{
		Workflow: flow.Task{Retries: 1, Policy: "retries=3"}.Workflow(), Script: killed("istio-proxy"),
	})
	assert.Equal(t, "RetriesExhausted|OOMKilled", e.fails().GetCode())
	assert.Equal(t, []string{"100Mi", "100Mi"}, e.sizes(), "only the task's own retry is spent")
	assert.Contains(t, e.reasons(),
		"container istio-proxy ran out of memory, but a webhook or an operator added it to the pod, so flyte-oom cannot "+
			"size it")
}

// inject starts a mutating webhook that adds a container to each of the site's pods.
func (s site) inject(t *testing.T, container v1.Container) {
	server := httptest.NewTLSServer(&admission.Webhook{Handler: admission.HandlerFunc(func(context.Context,
		admission.Request) admission.Response {
		return admission.Patched("", webhook.JSONPatchOp{Operation: "add", Path: "/spec/containers/-", Value: container})
	})})
	t.Cleanup(server.Close)
	_, err := s.Kube.AdmissionregistrationV1().MutatingWebhookConfigurations().Create(t.Context(),
		&admissionv1.MutatingWebhookConfiguration{
			ObjectMeta: metav1.ObjectMeta{Name: s.Namespace},
			Webhooks: []admissionv1.MutatingWebhook{{
				Name: "inject.example.com", AdmissionReviewVersions: []string{"v1"},
				SideEffects: ptr.To(admissionv1.SideEffectClassNone),
				ClientConfig: admissionv1.WebhookClientConfig{
					URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
				},
				NamespaceSelector: s.selector(), Rules: []admissionv1.RuleWithOperations{podCreation},
			}},
		}, metav1.CreateOptions{})
	require.NoError(t, err)
	require.Eventually(t, func() bool {
		pod, err := s.dryRun(t, "1Mi")
		return err == nil && len(pod.Spec.Containers) == 2
	}, patience, 50*time.Millisecond)
}
