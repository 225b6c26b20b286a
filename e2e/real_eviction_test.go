//go:build node

package e2e_test

import (
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
	"github.com/flyte-oom/flyte-oom/idl"
)

// Such a task exits with 241 on SIGTERM, so Flyte blames the eviction on it, and gives it no system retry.
func TestOnARealNodeAnEvictedFastRegisteredTaskGrows(t *testing.T) {
	s := newRealSite(t, shipped)
	code := filepath.Join(s.Path(""), "code.tar.gz")
	workflows := packageIn(t, "testdata", "evicted", code)
	for _, workflow := range workflows {
		for _, task := range s.inGuest(t, workflow).Tasks {
			args := task.GetContainer().GetArgs()
			require.Equal(t, "pyflyte-fast-execute", args[0])
			args[slices.Index(args, "--additional-distribution")+1] = code
		}
	}
	run := func(t *testing.T, workflow string) execution {
		e := s.launch(t, cluster.Run{Workflow: workflows[workflow], Script: kubelet.Pending})
		require.Eventually(t, func() bool { return len(e.pods()) > 1 || s.Admin.End(e.name) != nil }, 3*patience, time.Second)
		require.Len(t, e.succeeds().pods(), 2, e.reasons())
		for _, pod := range e.podsNow() {
			if pod.Name == e.pod(0).Name {
				recorded, err := yaml.Marshal(pod.Status)
				require.NoError(t, err)
				t.Logf("the evicted pod:\n%s", recorded)
			}
		}
		return e
	}
	t.Run("for disk", func(t *testing.T) {
		assert.Equal(t, []string{"600Mi+20Mi", "600Mi+40Mi"}, run(t, "evicted.disk").disks())
	})
	t.Run("for memory", func(t *testing.T) {
		e := run(t, "evicted.memory")
		assert.Contains(t, e.reasons(), "Evicted while using")
		assert.Greater(t, idl.MemoryBytes(request(e.pod(1))), 600*idl.Mi)
		require.NoError(t, s.guest.AwaitCondition(patient(t), v1.NodeMemoryPressure, v1.ConditionFalse))
	})
}
