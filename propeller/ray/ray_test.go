package ray

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	stock "github.com/flyteorg/flyte/flyteplugins/go/tasks/plugins/k8s/ray"
	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/utils/ptr"

	"github.com/flyte-oom/flyte-oom/propeller"
)

var _ interface {
	propeller.Blamer
	propeller.Witness
	propeller.Restater
	propeller.Abstainer
	propeller.Namer
} = rayJob{}

func TestAnErrorBlamesTheNodeThatRanOut(t *testing.T) {
	groupAt := func(ip string) string { return map[string]string{"10.0.0.1": "caller", "fd00::2": "workers"}[ip] }
	paths, _ := filepath.Glob("testdata/memory-monitor*.txt")
	require.Len(t, paths, 4)
	for _, path := range paths {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, head, rayJob{}.Blame(string(content), groupAt), path)
		message := strings.NewReplacer("IP: 127.0.0.1", "IP: fd00::2", "ip=127.0.0.1", "ip=10.0.0.1").Replace(string(content))
		assert.Equal(t, "workers", rayJob{}.Blame(message, groupAt), path)
	}
	assert.Equal(t, "workers",
		rayJob{}.Blame("ray::outer() (pid=1, ip=10.0.0.1)\nray::inner() (pid=2, ip=fd00::2)\nMemoryError", groupAt))
	assert.Equal(t, head, rayJob{}.Blame("MemoryError", groupAt))
}

func TestStartParametersFollowOrAreSaidToBeFixed(t *testing.T) {
	cluster := &rayv1.RayClusterSpec{
		HeadGroupSpec: rayv1.HeadGroupSpec{
			RayStartParams: map[string]string{"memory": "$MEMORY", "object-store-memory": "1048576"},
		},
		WorkerGroupSpecs: []rayv1.WorkerGroupSpec{
			{GroupName: "workers", Replicas: ptr.To[int32](3), MinReplicas: ptr.To[int32](1)},
		},
		EnableInTreeAutoscaling: ptr.To(true),
	}
	job := &rayv1.RayJob{Spec: rayv1.RayJobSpec{RayClusterSpec: cluster}}
	assert.Empty(t, rayJob{}.Restate(job, "workers", 100, 300))
	assert.Equal(t, "the start parameter memory of headgroup stays fixed, since it is no plain number of bytes",
		rayJob{}.Restate(job, head, 100, 300))
	assert.Equal(t, map[string]string{"memory": "$MEMORY", "object-store-memory": "3145728"},
		cluster.HeadGroupSpec.RayStartParams)
	assert.Equal(t, 2, rayJob{}.ReplicaGroups(job)[1].Optional)
}

func TestARemoteClusterIsLeftToFlyte(t *testing.T) {
	assert.Empty(t, rayJob{}.Abstain())
	stock.GetConfig().RemoteClusterConfig.Enabled = true
	t.Cleanup(func() { stock.GetConfig().RemoteClusterConfig.Enabled = false })
	assert.Contains(t, rayJob{}.Abstain(), "remoteClusterConfig")
}
