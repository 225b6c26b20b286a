//go:build node

package e2e_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"

	"github.com/flyte-oom/flyte-oom/e2e/internal/flow"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
)

// inAPod has what a chart's other values would give: the guest reaches no flyteadmin and no bucket.
const inAPod = `
propeller:
  kube-config: /etc/flyte/kubeconfig
  limit-namespace: %[1]s
  rawoutput-prefix: file://flyte/raw
  enable-admin-launcher: false
  workflow-reeval-duration: 5s
admin: {endpoint: "dns:///127.0.0.1:1", insecure: true}
event: {type: log}
tasks: {task-plugins: {enabled-plugins: [container, sidecar], default-for-task-types: {container: container, sidecar: sidecar}}}
storage: {type: stow, container: flyte, stow: {kind: local, config: {path: /tmp}}}
webhook: {localCert: true, certDir: /tmp/certs, serviceName: %[1]s}
plugins: {oom: {default: retries=3, max-memory: 64Gi}}
`

// installation is our image in the guest, on a stand-in for Flyte's.
type installation struct {
	realSite
	image string
}

func install(t *testing.T) installation {
	guest, err := startGuest()
	require.NoError(t, err)
	s := installation{realSite{idleSite(t), guest}, "flytepropeller-oom:" + os.Getenv("VERSION")}
	ctx, cancel := context.WithTimeout(t.Context(), 15*time.Minute)
	defer cancel()
	require.NoError(t, guest.Import(ctx, "../dist/flytepropeller-oom.tar"), "make test-node builds the image")

	kubeconfig, err := guest.Kubeconfig("/var/run/account/token")
	require.NoError(t, err)

	name, create := metav1.ObjectMeta{Name: "flytepropeller"}, metav1.CreateOptions{}
	_, err = s.Kube.CoreV1().ConfigMaps(s.Namespace).Create(ctx, &v1.ConfigMap{ObjectMeta: name, Data: map[string]string{
		"kubeconfig": kubeconfig, "site.yaml": fmt.Sprintf(inAPod, s.Namespace),
	}}, create)
	require.NoError(t, err)
	_, err = s.Kube.CoreV1().ServiceAccounts(s.Namespace).Create(ctx, &v1.ServiceAccount{ObjectMeta: name}, create)
	require.NoError(t, err)
	_, err = s.Kube.RbacV1().ClusterRoles().Create(ctx, &rbacv1.ClusterRole{ObjectMeta: name, Rules: []rbacv1.PolicyRule{{
		Verbs: []string{"*"}, APIGroups: []string{"*"},
		Resources: []string{"pods", "events", "podtemplates", "secrets", "flyteworkflows", "flyteworkflows/finalizers",
			"mutatingwebhookconfigurations"},
	}}}, create)
	require.NoError(t, err)
	_, err = s.Kube.RbacV1().ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: name, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: name.Name},
		Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: s.Namespace, Name: name.Name}},
	}, create)
	require.NoError(t, err)
	s.Node.SetScript("", kubelet.Pending)
	return s
}

// start runs the commands one after another, as the chart does, in a pod that lives until the test ends.
func (s installation) start(t *testing.T, name string, commands ...string) {
	var containers []v1.Container
	for i, command := range commands {
		containers = append(containers, v1.Container{
			Name: fmt.Sprint("step", i), Image: s.image, ImagePullPolicy: v1.PullNever,
			Command: append(strings.Fields(command), "--config", "/etc/flyte/*.yaml"),
			Env: []v1.EnvVar{
				{Name: "POD_NAME", Value: name}, {Name: "POD_NAMESPACE", Value: s.Namespace},
				{Name: "AWS_EC2_METADATA_DISABLED", Value: "true"},
			},
			Resources:       shell("", "200Mi", "").Resources,
			SecurityContext: &v1.SecurityContext{RunAsNonRoot: ptr.To(true), ReadOnlyRootFilesystem: ptr.To(true)},
			VolumeMounts: []v1.VolumeMount{
				{Name: "config", MountPath: "/etc/flyte"}, {Name: "token", MountPath: "/var/run/account"},
				{Name: "tmp", MountPath: "/tmp"},
			},
		})
	}
	last := len(containers) - 1
	containers[last].Name = "primary"
	token := v1.VolumeProjection{ServiceAccountToken: &v1.ServiceAccountTokenProjection{Path: "token"}}
	pods := s.Kube.CoreV1().Pods(s.Namespace)
	_, err := pods.Create(t.Context(), &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1.PodSpec{
		ServiceAccountName: "flytepropeller", HostNetwork: true, RestartPolicy: v1.RestartPolicyNever,
		InitContainers: containers[:last], Containers: containers[last:],
		Volumes: []v1.Volume{
			{
				Name: "config", VolumeSource: v1.VolumeSource{
					ConfigMap: &v1.ConfigMapVolumeSource{LocalObjectReference: v1.LocalObjectReference{Name: "flytepropeller"}},
				},
			},
			{
				Name: "token", VolumeSource: v1.VolumeSource{
					Projected: &v1.ProjectedVolumeSource{Sources: []v1.VolumeProjection{token}},
				},
			},
			{Name: "tmp"},
		},
	}}, metav1.CreateOptions{})
	require.NoError(t, err)
	t.Cleanup(func() {
		ctx := context.WithoutCancel(t.Context())
		if pod, err := pods.Get(ctx, name, metav1.GetOptions{}); err == nil && t.Failed() {
			for _, container := range containers {
				logs, _ := s.guest.Logs(ctx, s.Namespace, name, container.Name)
				t.Log(container.Name, logs[max(len(logs)-3000, 0):])
			}
			t.Logf("%+v", pod.Status)
		}
		require.NoError(t, pods.Delete(ctx, name, metav1.DeleteOptions{GracePeriodSeconds: ptr.To[int64](1)}))
		// The next pod needs its ports.
		assert.Eventually(t, func() bool {
			_, err := pods.Get(ctx, name, metav1.GetOptions{})
			return err != nil
		}, patience, time.Second)
	})
}

// until fails if the pod ends first.
func (s installation) until(t *testing.T, name string, done func() bool) {
	require.NoError(t, wait.PollUntilContextTimeout(t.Context(), time.Second, 3*patience, true,
		func(ctx context.Context) (bool, error) {
			pod, err := s.Kube.CoreV1().Pods(s.Namespace).Get(ctx, name, metav1.GetOptions{})
			if err == nil && (pod.Status.Phase == v1.PodFailed || pod.Status.Phase == v1.PodSucceeded) {
				err = fmt.Errorf("%s has ended", name)
			}
			return done(), err
		}))
}

func TestOnARealNodeTheImageRuns(t *testing.T) {
	s := install(t)

	t.Run("propeller grows a task that has no retries", func(t *testing.T) {
		s.start(t, "propeller", "flytepropeller")
		e := s.run(t, flow.Task{Command: []string{"hog", "150"}})
		s.until(t, "propeller", func() bool { return e.workflow().Status.IsTerminated() })
		assert.Equal(t, "Succeeded", e.workflow().Status.Phase.String(), e.workflow().Status.Message)
		assert.Equal(t, []string{"100Mi", "200Mi"}, e.sizes())
		logs, err := s.guest.Logs(t.Context(), s.Namespace, "propeller", "primary")
		require.NoError(t, err)
		assert.Contains(t, logs, "flyte-oom "+os.Getenv("VERSION")+`: mode enforce, default policy "retries=3", ceiling 64Gi`)
	})
	t.Run("the webhook registers itself", func(t *testing.T) {
		s.start(t, "webhook", "flytepropeller webhook init-certs", "flytepropeller webhook")
		webhooks := s.Kube.AdmissionregistrationV1().MutatingWebhookConfigurations()
		s.until(t, "webhook", func() bool { return webhooks.Delete(t.Context(), s.Namespace, metav1.DeleteOptions{}) == nil })
	})
	t.Run("the base's programs are there, as admin.command needs", func(t *testing.T) {
		s.start(t, "shell", "sh -c pause")
		s.until(t, "shell", func() bool {
			pod, err := s.Kube.CoreV1().Pods(s.Namespace).Get(t.Context(), "shell", metav1.GetOptions{})
			return err == nil && pod.Status.Phase == v1.PodRunning
		})
	})
}
