//go:build node

package e2e_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
)

func TestOnARealNodeAPodGrowsInPlace(t *testing.T) {
	s := newRealSite(t)
	s.restart(t, fmt.Sprintf("plugins: {oom: {prometheus: {address: %q, interval: 2s}}}", s.prometheus(t)))
	run := func(policy string, container v1.Container) running {
		spec := only(container)
		spec.Containers[0].VolumeMounts, spec.Volumes = []v1.VolumeMount{{Name: "scratch", MountPath: "/scratch"}},
			[]v1.Volume{{Name: "scratch"}}
		return running{s.run(t, podTask(t, policy, spec))}
	}
	// The kubelet samples about every 15 seconds, so this takes 45 over the last 15% of each limit.
	const climb = "hog 170 600 & hog 30 600 1500 & sleep 50; hog 140 600 & hog 60 600 750 & sleep 50; hog 200 2"

	climbs, withoutKey := run("resize=true", shell("primary", "200Mi", climb)),
		run("factor=2", shell("primary", "200Mi", climb))
	readsFiles := run("resize=true", shell("primary", "200Mi",
		"dd if=/dev/zero of=/scratch/f bs=1M count=185 conv=fsync; for i in 1 2 3; do cat /scratch/f >/dev/null; done; "+
			"sleep 45"))
	jumps := run("resize=true,retries=1", shell("primary", "100Mi", "hog 150"))

	assert.Equal(t, []string{"100Mi", "200Mi"}, jumps.succeeds().sizes())
	assert.Contains(t, withoutKey.fails().GetMessage(), "OOMKilled at 200Mi")
	assert.Len(t, readsFiles.succeeds().pods(), 1)
	assert.Equal(t, "200Mi", readsFiles.asks())

	beyondNode := shell("primary", "400Mi", "hog 370 45")
	tooLarge := run("resize=true,factor=10", beyondNode)
	assert.Len(t, climbs.succeeds().pods(), 1, climbs.reasons())
	assert.Equal(t, "800Mi", climbs.asks())
	assert.Zero(t, climbs.now().Status.ContainerStatuses[0].RestartCount)
	assert.Contains(t, s.cli(t, "attempts", climbs.name), "200Mi resized to 800Mi")

	assert.Len(t, tooLarge.succeeds().pods(), 1)
	assert.Contains(t, tooLarge.reasons(), "can never hold the resize")
	assert.Equal(t, "400Mi", tooLarge.asks())
}

// followsItsLimit fills 90% of its 400Mi, and succeeds if it then sees 800Mi.
const followsItsLimit = `
import os, time
from flyte_oom import current_attempt
assert current_attempt().memory_limit == 400 << 20
anonymous = next(int(line.split()[1]) for line in open("/sys/fs/cgroup/memory.stat") if line.startswith("anon "))
held = b"x" * ((360 << 20) - anonymous)
deadline = time.monotonic() + 90
while current_attempt().memory_limit == 400 << 20 and time.monotonic() < deadline:
    time.sleep(1)
assert current_attempt().memory_limit == 800 << 20, current_attempt()
assert int(os.environ["FLYTE_OOM_MEMORY_LIMIT"]) == 400 << 20
`

func TestOnARealNodeATaskSeesItsNewLimit(t *testing.T) {
	s := newRealSite(t)
	s.restart(t, fmt.Sprintf("plugins: {oom: {prometheus: {address: %q, interval: 2s}}}", s.prometheus(t)))
	spec := s.guest.PythonPod(s.Site, "primary")
	spec.Containers[0].Command, spec.Containers[0].Resources = []string{"python", "-c", followsItsLimit},
		shell("", "400Mi", "").Resources
	assert.Len(t, s.run(t, podTask(t, "resize=true", spec)).succeeds().pods(), 1)
}
