package e2e_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyte-oom/flyte-oom/admin"
	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/flow"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
	"github.com/flyte-oom/flyte-oom/idl"
)

var writing = flow.Task{Disk: "1Gi", Policy: "retries=3"}

func memoryAndDisk(pod *v1.Pod) string {
	first := pod.Spec.Containers[0]
	return limit(first) + "+" + first.Resources.Limits.StorageEphemeral().String()
}

// disks is the memory and the disk of each pod, as in "100Mi+1Gi".
func (e execution) disks() (sizes []string) {
	for _, pod := range e.pods() {
		sizes = append(sizes, memoryAndDisk(pod.Pod))
	}
	return sizes
}

func TestAFullDiskGrows(t *testing.T) {
	t.Parallel()
	s := newSite(t, "plugins: {oom: {max-disk: 32Gi}}")
	for name, c := range map[string]struct {
		script       kubelet.Script
		platformDisk string
		want         []string
		fails        string
	}{
		"alone": {script: kubelet.Writes("3Gi", kubelet.Succeeded), want: []string{"100Mi+1Gi", "100Mi+2Gi", "100Mi+4Gi"}},
		"and then memory": {
			script: kubelet.Writes("2Gi", kubelet.Needs("200Mi")), want: []string{"100Mi+1Gi", "100Mi+2Gi", "200Mi+2Gi"},
		},
		"after memory": {
			script: func(pod *v1.Pod) *v1.PodStatus {
				return []kubelet.Script{
					kubelet.OOMKilled, kubelet.OutOfDisk, kubelet.Preempted, kubelet.Succeeded,
				}[attemptOf(pod)](pod)
			},
			want: []string{"100Mi+1Gi", "200Mi+1Gi", "200Mi+2Gi", "200Mi+2Gi"},
		},
		"past the system's retries, up to max-disk": {
			script: kubelet.OutOfDisk, fails: "the operator's max-disk of 32Gi leaves no room",
			want: []string{"100Mi+1Gi", "100Mi+2Gi", "100Mi+4Gi", "100Mi+8Gi", "100Mi+16Gi", "100Mi+32Gi"},
		},
		"up to the platform's limit": {
			script: kubelet.OutOfDisk, platformDisk: "3Gi", fails: "the platform's ephemeral-storage limit of 3Gi",
			want: []string{"100Mi+1Gi", "100Mi+2Gi", "100Mi+3Gi", "100Mi+3Gi"},
		},
	} {
		for shape, workflow := range shapes {
			t.Run(name+" in a "+shape, func(t *testing.T) {
				e := s.launch(t, cluster.Run{Workflow: workflow(writing), Script: c.script, PlatformDisk: c.platformDisk})
				if c.fails == "" {
					e.succeeds()
				} else {
					assert.Contains(t, e.fails().GetMessage(), c.fails)
				}
				assert.Equal(t, c.want, e.disks())
			})
		}
	}
}

func TestAFullDiskIsNamed(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	e := s.launch(t, cluster.Run{
		Workflow: writing.Workflow(), Script: inTurn(kubelet.OutOfDisk, kubelet.Pending, kubelet.Succeeded),
	})
	second := e.pod(1)
	s.restart(t)
	e.report(second, kubelet.OutOfDisk)
	assert.Equal(t, []string{"100Mi+1Gi", "100Mi+2Gi", "100Mi+4Gi"}, e.succeeds().disks(), "it outlasts a restart")

	failed := e.events(core.TaskExecution_FAILED)[0]
	assert.Equal(t, "OutOfDisk", failed.GetError().GetCode())
	assert.Equal(t, core.ExecutionError_SYSTEM, failed.GetError().GetKind(), "stock spends a system retry too")
	report := reportIn(failed)
	assert.Equal(t, "ephemeral-storage", report.Resource)
	assert.Zero(t, report.OOMCount)
	assert.Equal(t, []idl.ContainerReport{{Request: "100Mi", Limit: "100Mi"}}, report.Containers)
	assert.Equal(t, []idl.ContainerReport{
		{Request: "1Gi", Limit: "1Gi", Evidence: "disk-limit", NextRequest: "2Gi", NextLimit: "2Gi"},
	}, report.Disk)

	for _, metric := range []string{"ooms", "growths", "rescued"} {
		assert.Regexp(t, metric+`_total\{.*resource="ephemeral-storage"\} 1\n`, s.metrics(t))
		assert.Regexp(t, metric+`_total\{.*resource="memory"\} 0\n`, s.metrics(t))
	}
	attempts := s.cli(t, "attempts", e.name)
	assert.Regexp(t, `n0 +task +2 +100Mi +2Gi +grown +OUT_OF_DISK`, attempts)
	assert.Contains(t, attempts, "Lost to kills: 0.000 GiB-hours")
	waste := s.cli(t, "report", "-o", "json")
	assert.Contains(t, waste, `"runs": 1`)
	assert.NotRegexp(t, `"(rescued|kills|failedForMemory)": [1-9]`, waste)
}

func TestRecoverCarriesTheDisk(t *testing.T) {
	t.Parallel()
	s := newSite(t, "propeller: {node-config: {max-node-retries-system-failures: 1}}")
	for name, c := range map[string]struct {
		task flow.Task
		want []string
	}{
		"with a policy": {task: flow.Task{Disk: "1Gi", Policy: "retries=1"}, want: []string{"100Mi+8Gi"}},
		"with none":     {task: flow.Task{Disk: "4Gi"}, want: []string{"100Mi+8Gi"}},
	} {
		t.Run(name, func(t *testing.T) {
			first := s.launch(t, cluster.Run{Workflow: c.task.Workflow(), Script: kubelet.Writes("5Gi", kubelet.Succeeded)})
			first.fails()
			var recovery admin.Recovery
			require.NoError(t, json.Unmarshal([]byte(s.cli(t, "recover", first.name, "-o", "json")), &recovery))
			assert.Equal(t, c.want, execution{s, t, recovery.Execution}.succeeds().disks())
		})
	}
}

func TestTheClusterBoundsTheDisk(t *testing.T) {
	t.Parallel()
	most := v1.ResourceList{v1.ResourceEphemeralStorage: resource.MustParse("3Gi")}
	for name, c := range map[string]struct {
		bound func(*testing.T, site)
		says  string
	}{
		"a LimitRange": {says: "raise the LimitRange", bound: func(t *testing.T, s site) {
			_, err := s.Kube.CoreV1().LimitRanges(s.Namespace).Create(t.Context(), &v1.LimitRange{
				ObjectMeta: metav1.ObjectMeta{Name: "disk"},
				Spec:       v1.LimitRangeSpec{Limits: []v1.LimitRangeItem{{Type: v1.LimitTypeContainer, Max: most}}},
			}, metav1.CreateOptions{})
			require.NoError(t, err)
			s.awaitRefusal(t)
		}},
		"a quota": {says: "raise the ResourceQuota", bound: func(t *testing.T, s site) {
			s.limitPodsTo(t, v1.ResourceLimitsEphemeralStorage, "3Gi")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			c.bound(t, s)
			e := s.launch(t, cluster.Run{Workflow: writing.Workflow(), Script: kubelet.OutOfDisk})
			assert.Contains(t, e.fails().GetMessage(), "did not run 100Mi (disk 6Gi), so it grows no further")
			assert.Contains(t, e.fails().GetMessage(), c.says)
			assert.Equal(t, "OutOfDisk", e.fails().GetCode())
			assert.Equal(t, []string{"100Mi+1Gi", "100Mi+2Gi", "100Mi+3Gi", "100Mi+3Gi"}, e.disks())
		})
	}
	t.Run("nodes that are too small", func(t *testing.T) {
		noNode := func(pod *v1.Pod) *v1.PodStatus {
			status := unschedulable(pod)
			status.Conditions[0].Message = strings.Replace(status.Conditions[0].Message, "memory", "ephemeral-storage", 1)
			return status
		}
		s := newSite(t, impatient)
		e := s.launch(t,
			cluster.Run{Workflow: writing.Workflow(), Script: inTurn(kubelet.OutOfDisk, noNode, kubelet.OutOfDisk)})
		assert.Contains(t, e.fails().GetMessage(), "ask an operator to add larger nodes")
		assert.Regexp(t, "it waited .* for a node.*Insufficient ephemeral-storage", e.reasons())
		assert.Equal(t, "OutOfDisk", e.fails().GetCode())
	})
}

func TestOnlyTheGroupWithAFullDiskGrows(t *testing.T) {
	t.Parallel()
	s := trainingSite(t, oomJobPlugins)
	task := jobKinds[0].task(t, "retries=3", "NEVER")
	task.Disk = "1Gi"
	e := s.launch(t, cluster.Run{Workflow: task.Workflow(), Script: runsUntil(1)})
	e.report(e.member(0, "worker"), kubelet.OutOfDisk)
	sizes := map[string]string{}
	for _, pod := range e.succeeds().pods() {
		sizes[groupOf(pod.Pod)] = memoryAndDisk(pod.Pod)
	}
	assert.Equal(t, map[string]string{"master": "100Mi+1Gi", "worker": "100Mi+2Gi"}, sizes)
}
