package e2e_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	daskv1 "github.com/dask/dask-kubernetes/v2023/dask_kubernetes/operator/go_client/pkg/apis/kubernetes.dask.org/v1"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/structpb"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/flow"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
)

// The tests of Ray and Dask run under the operator's default alone.
const clusterPlugins = `{tasks: {task-plugins: {enabled-plugins: [ray, dask]}}, plugins: {oom: {default: retries=3}}}`

// clusterClient knows both kinds, whose real CRDs it installs.
var clusterClient = sync.OnceValues(func() (client.Client, error) {
	options := envtest.CRDInstallOptions{ErrorIfPathMissing: true, MaxTime: patience}
	for module, paths := range map[string][]string{
		"github.com/ray-project/kuberay/ray-operator": {"config/crd/bases/ray.io_rayjobs.yaml",
			"config/crd/bases/ray.io_rayclusters.yaml"},
		"github.com/dask/dask-kubernetes/v2023": {"dask_kubernetes/operator/deployment/helm/dask-kubernetes-operator/crds/daskjob.yaml"},
	} {
		dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", module).Output()
		if err != nil {
			return nil, err
		}
		for _, path := range paths {
			options.Paths = append(options.Paths, filepath.Join(strings.TrimSpace(string(dir)), path))
		}
	}
	if _, err := envtest.InstallCRDs(local.Config, options); err != nil {
		return nil, err
	}
	known := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(scheme.AddToScheme, rayv1.AddToScheme, daskv1.AddToScheme)
	if err := builder.AddToScheme(known); err != nil {
		return nil, err
	}
	return client.New(local.Config, client.Options{Scheme: known})
})

func clusterTask(t *testing.T, taskType string, custom map[string]any) flow.Task {
	encoded, err := structpb.NewStruct(custom)
	require.NoError(t, err)
	return flow.Task{Type: taskType, Memory: "1Gi", Edit: func(template *core.TaskTemplate) { template.Custom = encoded }}
}

var addresses atomic.Int32

// runsWithAnAddress is a Script.
func runsWithAnAddress(pod *v1.Pod) *v1.PodStatus {
	status, number := kubelet.Running(pod), addresses.Add(1)
	status.PodIP = fmt.Sprintf("10.0.%d.%d", number/250, number%250+1)
	status.PodIPs = []v1.PodIP{{IP: status.PodIP}}
	return status
}

func memberOf(pod *v1.Pod) string {
	return pod.Labels["ray.io/group"] + pod.Labels["dask.org/component"] + pod.Labels["spark-role"]
}

var attemptInName = regexp.MustCompile(`-n0-(\d+)-`)

func attemptOfMember(pod *v1.Pod) int {
	attempt, _ := strconv.Atoi(attemptInName.FindStringSubmatch(pod.Name)[1])
	return attempt
}

// running waits until so many pods of a group run.
func (e execution) running(attempt int, group string, count int) (pods []v1.Pod) {
	e.t.Helper()
	e.await(e.t, fmt.Sprintf("%d pods of %s in attempt %d", count, group, attempt), func() bool {
		require.Nil(e.t, e.Admin.End(e.name))
		pods = slices.DeleteFunc(e.podsNow(), func(pod v1.Pod) bool {
			return attemptOfMember(&pod) != attempt || memberOf(&pod) != group || pod.Status.Phase != v1.PodRunning
		})
		return len(pods) >= count
	})
	return pods
}

// limits has each attempt's, as "group=size group=size".
func (e execution) limits() (all []string) {
	var attempts [][]string
	for _, pod := range e.pods() {
		for len(attempts) <= attemptOfMember(pod.Pod) {
			attempts = append(attempts, nil)
		}
		sizes := &attempts[attemptOfMember(pod.Pod)]
		*sizes = append(*sizes, memberOf(pod.Pod)+"="+limit(pod.Spec.Containers[0]))
	}
	for _, sizes := range attempts {
		all = append(all, strings.Join(slices.Compact(slices.Sorted(slices.Values(sizes))), " "))
	}
	return all
}

// leaveError writes an attempt's error file, as flytekit does before it exits 0.
func (e execution) leaveError(pod *v1.Pod, message string) {
	e.writeOutput(pod, "error.pb", &core.ErrorDocument{Error: &core.ContainerError{
		Code: "USER:RuntimeError", Kind: core.ContainerError_NON_RECOVERABLE, Origin: core.ExecutionError_USER,
		Message: message,
	}})
}

func recorded(t testing.TB, kind, name string) string {
	content, err := os.ReadFile(filepath.Join("..", "propeller", kind, "testdata", name+".txt"))
	require.NoError(t, err)
	return string(content)
}

func TestWithNoPolicyRayAndDaskJobsEqualStock(t *testing.T) {
	t.Parallel()
	kube, err := clusterClient()
	require.NoError(t, err)
	jobs := func(mode string) []string {
		s := newSite(t, "tasks: {task-plugins: {enabled-plugins: [ray, dask]}}", "plugins: {oom: {mode: "+mode+"}}")
		var ray rayv1.RayJob
		var dask daskv1.DaskJob
		rayRun := s.launch(t, cluster.Run{Name: "onray", Workflow: rayTask(t).Workflow()})
		daskRun := s.launch(t, cluster.Run{Name: "ondask", Workflow: daskTask(t, 2).Workflow()})
		s.await(t, "the jobs", func() bool {
			return kube.Get(t.Context(), client.ObjectKey{Namespace: s.Namespace, Name: "onray-n0-0"}, &ray) == nil &&
				kube.Get(t.Context(), client.ObjectKey{Namespace: s.Namespace, Name: "ondask-n0-0"}, &dask) == nil
		})
		return []string{
			rayRun.comparable([]any{ray.Labels, ray.Annotations, ray.Finalizers, ray.Spec}),
			daskRun.comparable([]any{dask.Labels, dask.Annotations, dask.Finalizers, dask.Spec}),
		}
	}
	assert.Equal(t, jobs("disabled"), jobs("enforce"))
}
