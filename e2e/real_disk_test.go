//go:build node

package e2e_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/flyte-oom/flyte-oom/e2e/internal/flow"
)

func TestOnARealNodeAFullDiskGrows(t *testing.T) {
	s := newRealSite(t)
	// The kubelet measures a pod's disk only now and then, so the task stays until it has.
	const write = "dd if=/dev/zero of=/scratch/file bs=1M count=50 && sleep "
	withVolume := func(disk, script string, sizeLimit *resource.Quantity) flow.Task {
		primary := shell("primary", "100Mi", script)
		primary.Resources.Limits[v1.ResourceEphemeralStorage] = resource.MustParse(disk)
		primary.VolumeMounts = []v1.VolumeMount{{Name: "scratch", MountPath: "/scratch"}}
		spec := only(primary)
		spec.Volumes = []v1.Volume{
			{Name: "scratch", VolumeSource: v1.VolumeSource{EmptyDir: &v1.EmptyDirVolumeSource{SizeLimit: sizeLimit}}},
		}
		return podTask(t, "retries=3", spec)
	}
	// The two run side by side.
	growing := s.run(t, withVolume("20Mi", write+"60", nil))
	bounded := s.run(t, withVolume("1Gi", firstAttempt+"{ "+write+"600; }", ptr.To(resource.MustParse("20Mi"))))

	growing.pod(2) // The whole run may outlast one wait.
	assert.Equal(t, []string{"100Mi+1Gi", "100Mi+1Gi"}, bounded.succeeds().disks())
	assert.Contains(t, bounded.reasons(), "volume scratch passed its sizeLimit of 20Mi")
	assert.Equal(t, []string{"100Mi+20Mi", "100Mi+40Mi", "100Mi+80Mi"}, growing.succeeds().disks())
	assert.Contains(t, growing.reasons(), "Out of disk at 40Mi; retrying with 80Mi of disk")
}
