package e2e_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/flow"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
	"github.com/flyte-oom/flyte-oom/idl"
)

// running is an execution whose first pod runs until the test ends it. The test plays the kubelet.
type running struct{ execution }

func (s site) start(t *testing.T, workflow flow.Workflow) running {
	r := running{s.launch(t, cluster.Run{Workflow: workflow, Script: inTurn(kubelet.Running, kubelet.Succeeded)})}
	s.await(t, "the pod to run", func() bool { return r.now().Status.Phase == v1.PodRunning })
	return r
}

func (r running) now() *v1.Pod {
	pod, err := r.Kube.CoreV1().Pods(r.Namespace).Get(r.t.Context(), r.pod(0).Name, metav1.GetOptions{})
	require.NoError(r.t, err)
	return pod
}

func (r running) asks() string { return limit(r.now().Spec.Containers[0]) }

func (r running) holds(mebibytes, cached int64) {
	r.Node.Metrics.Set(r.pod(0), r.pod(0).Spec.Containers[0].Name, mebibytes*idl.Mi, cached*idl.Mi)
}

// growsTo waits for the resize and grants it.
func (r running) growsTo(size string) {
	r.await(r.t, "a resize to "+size, func() bool { return r.asks() == size })
	r.report(r.now(), kubelet.Running)
}

func (r running) isTold(text string) {
	r.await(r.t, text, func() bool { return strings.Contains(r.reasons(), text) })
}

// staysAt gives propeller several samples and rounds.
func (r running) staysAt(size string) {
	time.Sleep(4 * time.Second)
	assert.Equal(r.t, size, r.asks())
}

func resizingSite(t *testing.T, configs ...string) (site, []string) {
	s := idleSite(t)
	configs = append(configs, usePrometheus(s.prometheus(t).URL))
	s.restart(t, configs...)
	return s, configs
}

func TestResizeInPlace(t *testing.T) {
	t.Parallel()
	s, _ := resizingSite(t)
	task := flow.Task{Memory: "200Mi", Retries: 1, Policy: "resize=true,limit=1Gi"}

	t.Run("up to the ceiling, in one attempt", func(t *testing.T) {
		burstable := flow.Task{Memory: "200Mi", Request: "100Mi", Policy: "resize=true,limit=500Mi"}
		r := s.start(t, burstable.Workflow())
		r.holds(180, 0)
		r.growsTo("400Mi")
		r.holds(390, 0)
		r.growsTo("500Mi")
		assert.Equal(t, "250Mi", r.now().Spec.Containers[0].Resources.Requests.Memory().String())
		r.holds(490, 0)
		r.isTold("limit of 500Mi leaves no room to resize it")
		r.report(r.now(), kubelet.Succeeded)
		assert.Len(t, r.succeeds().pods(), 1)
		assert.Equal(t, 1, strings.Count(r.reasons(), "resizing it in place to 400Mi"))
		assert.Regexp(t, `200Mi resized to 500Mi +SUCCEEDED`, s.cli(t, "attempts", r.name))
		assert.Regexp(t, `resizes_total\S*result="asked"\S* 2`, s.metrics(t))
	})
	for name, shape := range shapes {
		t.Run("a kill is retried from the real size: "+name, func(t *testing.T) {
			r := s.start(t, shape(task))
			r.holds(180, 0)
			r.growsTo("400Mi")
			r.report(r.now(), kubelet.OOMKilled)
			assert.Equal(t, []string{"200Mi", "800Mi"}, r.succeeds().sizes())
		})
		t.Run("a later attempt starts no smaller: "+name, func(t *testing.T) {
			r := s.start(t, shape(task))
			r.holds(180, 0)
			r.growsTo("400Mi")
			r.report(r.now(), kubelet.Preempted)
			assert.Equal(t, []string{"200Mi", "400Mi"}, r.succeeds().sizes())
		})
	}
	t.Run("even if the pod was deleted", func(t *testing.T) {
		r := s.start(t, task.Workflow())
		r.holds(180, 0)
		r.growsTo("400Mi")
		r.staysAt("400Mi")
		require.NoError(t, s.Kube.CoreV1().Pods(s.Namespace).Delete(t.Context(), r.pod(0).Name, metav1.DeleteOptions{}))
		assert.Equal(t, []string{"200Mi", "400Mi"}, r.succeeds().sizes())
	})
	t.Run("what the node cannot hold is taken back", func(t *testing.T) {
		r := s.start(t, task.Workflow())
		r.holds(180, 0)
		r.await(t, "the resize", func() bool { return r.asks() == "400Mi" })
		for _, c := range []struct{ reason, told, asks string }{
			{reason: v1.PodReasonDeferred, told: "deferred", asks: "400Mi"},
			{reason: v1.PodReasonInfeasible, told: "taken back", asks: "200Mi"},
		} {
			status := kubelet.Running(r.pod(0))
			status.Conditions = []v1.PodCondition{
				{Type: v1.PodResizePending, Status: v1.ConditionTrue, Reason: c.reason, ObservedGeneration: 2},
			}
			require.NoError(t, s.Node.SetStatus(t.Context(), r.now(), status))
			r.isTold(c.told)
			r.staysAt(c.asks)
		}
		r.report(r.now(), kubelet.OOMKilled)
		assert.Equal(t, []string{"200Mi", "400Mi"}, r.succeeds().sizes())
	})
	t.Run("not for page cache, nor within what was learnt", func(t *testing.T) {
		cache := s.start(t, task.Workflow())
		cache.holds(20, 175)
		learning := flow.Task{Name: "learning", Memory: "2Gi", Retries: 1, Policy: "resize=true,learn=fit"}
		s.teach(t, learning, peaksAt300Mi)
		r := s.start(t, learning.Workflow())
		r.holds(300, 0)
		r.staysAt("341Mi")
		assert.Equal(t, "200Mi", cache.asks())
		r.holds(320, 0)
		r.growsTo("682Mi")
	})
}

func TestAResizeThatAQuotaRefusesChangesNothing(t *testing.T) {
	t.Parallel()
	s, _ := resizingSite(t)
	r := s.start(t, flow.Task{Memory: "200Mi", Policy: "resize=true,retries=1"}.Workflow())
	s.setQuota(t, v1.ResourceLimitsMemory, "300Mi", "200Mi")
	r.holds(180, 0)
	r.isTold("The cluster refused the resize")
	r.staysAt("200Mi")
	assert.Equal(t, 1, strings.Count(r.reasons(), "exceeded quota"), r.reasons())
	s.setQuota(t, v1.ResourceLimitsMemory, "1Gi", "0")
	r.report(r.pod(0), kubelet.OOMKilled)
	assert.Equal(t, []string{"200Mi", "400Mi"}, r.succeeds().sizes())
}

func TestOneSampleIsOneStepAcrossARestart(t *testing.T) {
	t.Parallel()
	s, configs := resizingSite(t)
	// With this factor, the sample is near the new limit too.
	r := s.start(t, flow.Task{Memory: "1000Mi", Policy: "resize=true,factor=1.1"}.Workflow())
	r.holds(990, 0)
	r.await(t, "the resize", func() bool { return r.asks() == "1100Mi" })
	s.restart(t, configs...)
	r.staysAt("1100Mi")
	r.growsTo("1100Mi")
	s.restart(t, configs...)
	r.staysAt("1100Mi")
	r.holds(1050, 0)
	r.growsTo("1210Mi")
}

func TestResizeSaysWhatItDoesNotDo(t *testing.T) {
	t.Parallel()
	workflow := flow.Task{Memory: "200Mi", Policy: "resize=true"}.Workflow()
	s, _ := resizingSite(t, "plugins: {oom: {mode: observe}}")
	r := s.start(t, workflow)
	r.holds(180, 0)
	r.isTold("If enforced: The task is near its limit of 200Mi; resizing it in place to 400Mi")
	assert.Equal(t, "200Mi", r.asks())

	s.restart(t)
	s.start(t, workflow).isTold("resize needs plugins.oom.prometheus")

	gone := s.prometheus(t)
	gone.Kill()
	s.restart(t, usePrometheus(gone.URL))
	r = s.start(t, workflow)
	r.isTold("Prometheus does not answer")
	r.report(r.now(), kubelet.Succeeded)
	assert.Contains(t, reportIn(r.succeeds().events(core.TaskExecution_SUCCEEDED)[0]).Notes[0],
		"Prometheus does not answer")
}

func TestTheManifestLetsPropellerResizeAndReadMetrics(t *testing.T) {
	t.Parallel()
	content, err := os.ReadFile("../deploy/rbac.yaml")
	require.NoError(t, err)
	roleText, bindingText, _ := strings.Cut(string(content), "\n---\n")
	role, binding := &rbacv1.ClusterRole{}, &rbacv1.ClusterRoleBinding{}
	require.NoError(t, yaml.UnmarshalStrict([]byte(roleText), role))
	require.NoError(t, yaml.UnmarshalStrict([]byte(bindingText), binding))
	allowed := func() (count int) {
		for _, account := range []string{"flytepropeller", "flyte-flyte-binary"} {
			for _, call := range []authorizationv1.ResourceAttributes{
				{Namespace: "any", Verb: "patch", Resource: "pods", Subresource: "resize"},
				{Verb: "list", Group: "metrics.k8s.io", Resource: "pods"},
			} {
				review, err := local.Kube.AuthorizationV1().SubjectAccessReviews().Create(t.Context(),
					&authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
						User: "system:serviceaccount:flyte:" + account, ResourceAttributes: &call,
					}}, metav1.CreateOptions{})
				if err == nil && review.Status.Allowed {
					count++
				}
			}
		}
		return count
	}
	require.Zero(t, allowed())
	_, err = local.Kube.RbacV1().ClusterRoles().Create(t.Context(), role, metav1.CreateOptions{})
	require.NoError(t, err)
	_, err = local.Kube.RbacV1().ClusterRoleBindings().Create(t.Context(), binding, metav1.CreateOptions{})
	require.NoError(t, err)
	assert.Eventually(t, func() bool { return allowed() == 4 }, patience, 50*time.Millisecond)
}
