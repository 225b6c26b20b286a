package e2e_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func (s site) limitContainersTo(t *testing.T, size string) {
	_, err := s.Kube.CoreV1().LimitRanges(s.Namespace).Create(t.Context(), &v1.LimitRange{
		ObjectMeta: metav1.ObjectMeta{Name: "memory"},
		Spec:       v1.LimitRangeSpec{Limits: []v1.LimitRangeItem{{Type: v1.LimitTypeContainer, Max: memoryOf(size).Limits}}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	s.awaitRefusal(t)
}

// setQuota also does the work of the quota controller, which the local cluster lacks.
func (s site) setQuota(t *testing.T, name v1.ResourceName, hard, used string) {
	quotas := s.Kube.CoreV1().ResourceQuotas(s.Namespace)
	limit := v1.ResourceList{name: resource.MustParse(hard)}
	quota := &v1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "memory"}, Spec: v1.ResourceQuotaSpec{Hard: limit}}
	if _, err := quotas.Get(t.Context(), quota.Name, metav1.GetOptions{}); err != nil {
		_, err = quotas.Create(t.Context(), quota, metav1.CreateOptions{})
		require.NoError(t, err)
	}
	quota.Status = v1.ResourceQuotaStatus{Hard: limit, Used: v1.ResourceList{name: resource.MustParse(used)}}
	_, err := quotas.UpdateStatus(t.Context(), quota, metav1.UpdateOptions{})
	require.NoError(t, err)
}

// limitPodsTo makes a quota that is empty whenever a pod arrives, as the quota controller would have it
// for tasks that run one at a time.
func (s site) limitPodsTo(t *testing.T, name v1.ResourceName, hard string) {
	s.setQuota(t, name, hard, "0")
	s.awaitRefusal(t)
	var emptying sync.WaitGroup
	t.Cleanup(emptying.Wait)
	emptying.Go(func() {
		patch := fmt.Appendf(nil, `{"status":{"used":{%q:"0"}}}`, name)
		for ; t.Context().Err() == nil; time.Sleep(100 * time.Millisecond) {
			_, _ = s.Kube.CoreV1().ResourceQuotas(s.Namespace).Patch(t.Context(), "memory", types.MergePatchType, patch,
				metav1.PatchOptions{}, "status")
		}
	})
}

// denyPodsAbove refuses them as an admission webhook would, in words that name no size.
func (s site) denyPodsAbove(t *testing.T, size string, reason metav1.StatusReason) {
	admission, name := s.Kube.AdmissionregistrationV1(), metav1.ObjectMeta{Name: s.Namespace}
	_, err := admission.ValidatingAdmissionPolicies().Create(t.Context(),
		&admissionv1.ValidatingAdmissionPolicy{ObjectMeta: name, Spec: admissionv1.ValidatingAdmissionPolicySpec{
			MatchConstraints: &admissionv1.MatchResources{
				NamespaceSelector: s.selector(),
				ResourceRules:     []admissionv1.NamedRuleWithOperations{{RuleWithOperations: podCreation}},
			},
			Validations: []admissionv1.Validation{
				{
					Expression: fmt.Sprintf(
						"!quantity(object.spec.containers[0].resources.limits.memory).isGreaterThan(quantity('%s'))",
						size,
					),
					Message: "not in our house",
					Reason:  &reason,
				},
			},
		}}, metav1.CreateOptions{})
	require.NoError(t, err)
	_, err = admission.ValidatingAdmissionPolicyBindings().Create(t.Context(),
		&admissionv1.ValidatingAdmissionPolicyBinding{
			ObjectMeta: name, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
				PolicyName: name.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
			},
		}, metav1.CreateOptions{})
	require.NoError(t, err)
	s.awaitRefusal(t)
}

var podCreation = admissionv1.RuleWithOperations{
	Operations: []admissionv1.OperationType{admissionv1.Create},
	Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
}

func (s site) selector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{v1.LabelMetadataName: s.Namespace}}
}

func (s site) dryRun(t *testing.T, size string) (*v1.Pod, error) {
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "probe"},
		Spec:       v1.PodSpec{Containers: []v1.Container{{Name: "c", Image: "c", Resources: memoryOf(size)}}},
	}
	pod.Spec.Containers[0].Resources.Limits[v1.ResourceEphemeralStorage] = resource.MustParse(size)
	return s.Kube.CoreV1().Pods(s.Namespace).Create(t.Context(), pod,
		metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
}

// awaitRefusal waits until the API server's admission has seen a new bound.
func (s site) awaitRefusal(t *testing.T) {
	require.Eventually(t, func() bool {
		_, err := s.dryRun(t, "1Ti")
		return err != nil && !strings.Contains(err.Error(), "status unknown")
	}, patience, 50*time.Millisecond)
}

// impatient ends the wait of any pod that the plugin has made larger, also of one that a busy host is slow to
// start. Use it only while no such pod is meant to start.
const impatient = "plugins: {oom: {unschedulable-timeout: 1s}}"

func unschedulable(*v1.Pod) *v1.PodStatus {
	return &v1.PodStatus{Phase: v1.PodPending, Conditions: []v1.PodCondition{{
		Type: v1.PodScheduled, Status: v1.ConditionFalse, Reason: v1.PodReasonUnschedulable, LastTransitionTime: metav1.Now(),
		Message: "0/3 nodes are available: 3 Insufficient memory.",
	}}}
}
