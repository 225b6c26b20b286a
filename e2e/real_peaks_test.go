//go:build node

package e2e_test

import (
	"strings"
	"testing"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/usage"
)

// measured runs under the Python package's measurement. It skips the package's __init__, so that flytekit's
// own memory stays out of the sum. The kubelet samples a container about every 15 seconds.
const measured = `
import importlib.util, os, sys, time
sys.modules["flyte_oom"] = importlib.util.module_from_spec(importlib.util.find_spec("flyte_oom"))
from flyte_oom._report import peak_report
peak_report().wanted = True
def fill(path, mebibytes):
    with open(path, "wb") as file:
        for _ in range(mebibytes):
            file.write(b"x" * 2**20)
            os.fdatasync(file.fileno())
WORK
time.sleep(40)
`

func (s realSite) prometheus(t *testing.T) string {
	prometheus, err := s.guest.StartPrometheus(patient(t))
	require.NoError(t, err)
	t.Cleanup(prometheus.Kill)
	return prometheus.URL
}

func TestOnARealNodePeaksAreWhatCannotBeReclaimed(t *testing.T) {
	s := newRealSite(t)
	config := usage.NewConfig()
	config.Address, config.ShortestRun = s.prometheus(t), 10*time.Second
	client, err := usage.NewClient(config)
	require.NoError(t, err)

	cases := []struct {
		name, work string
		// mebibytes is what the work holds. The interpreter's own memory counts towards the error.
		mebibytes float64
		e         execution
	}{
		{
			name:      "page cache",
			mebibytes: 100,
			work:      `held = b"x" * (100 << 20); fill("/scratch/f", 150); [sum(map(len, iter(lambda f=open("/scratch/f", "rb"): f.read(2**20), b""))) for _ in range(3)]`,
		},
		{name: "/dev/shm", mebibytes: 150, work: `fill("/dev/shm/f", 150)`},
		{
			name:      "eight forks",
			mebibytes: 150,
			work:      `held = b"x" * (150 << 20); [os.fork() or (time.sleep(40), os._exit(0)) for _ in range(8)]`,
		},
	}
	began := time.Now()
	for i, c := range cases {
		spec := s.guest.PythonPod(s.Site, "primary")
		primary := &spec.Containers[0]
		primary.Command, primary.Resources = []string{"python", "-c", strings.Replace(measured, "WORK", c.work, 1)},
			shell("", "400Mi", "").Resources
		primary.VolumeMounts = append(primary.VolumeMounts, v1.VolumeMount{Name: "shm", MountPath: "/dev/shm"},
			v1.VolumeMount{Name: "scratch", MountPath: "/scratch"})
		spec.Volumes = append(spec.Volumes, v1.Volume{Name: "scratch"},
			v1.Volume{
				Name: "shm", VolumeSource: v1.VolumeSource{EmptyDir: &v1.EmptyDirVolumeSource{Medium: v1.StorageMediumMemory}},
			})
		cases[i].e = s.run(t, podTask(t, "learn=raise", spec))
	}
	for _, c := range cases {
		reported := idl.MemoryBytes(reportIn(c.e.succeeds().events(core.TaskExecution_SUCCEEDED)[0]).Peak) / idl.Mi
		container := usage.Container{Namespace: s.Namespace, Pod: c.e.pod(0).Name, Name: "primary"}
		peaks, err := client.Peaks(t.Context(), []usage.PodPeriod{{Name: container.Pod, From: began, To: time.Now()}})
		require.NoError(t, err)
		sampled := peaks[container].Bytes / idl.Mi
		t.Logf("%s: holds %vMi; Python reports %dMi, and Prometheus %dMi", c.name, c.mebibytes, reported, sampled)
		assert.InDelta(t, c.mebibytes, reported, 0.15*c.mebibytes+16, c.name)
		assert.InDelta(t, c.mebibytes, sampled, 0.15*c.mebibytes+16, c.name)
	}
}
