package diagnose

import (
	"regexp"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
)

// The kubelet's words for the three limits on a pod's disk, and the system's for a full file system.
var (
	podDiskPattern = regexp.MustCompile(
		`ephemeral local storage usage exceeds the total limit of containers ` + amount,
	)
	containerDiskPattern = regexp.MustCompile(`Container\s+"?([a-z0-9-]+)"?\s+exceeded its local ephemeral storage limit`)
	volumePattern        = regexp.MustCompile(`Usage of EmptyDir volume "([a-z0-9-]+)" exceeds the limit "` + amount)
	noSpacePattern       = regexp.MustCompile(`(?i)no space left on device`)
	filePattern          = regexp.MustCompile(`(?:^|[\s'"<])(/[^\s'":>]+)`)
)

// diskLimitKills finds the container whose disk limit has to rise.
func diskLimitKills(attempt Attempt) (kills []Kill) {
	message := attempt.Pod.Status.Message
	total, named := podDiskPattern.FindStringSubmatch(message), containerDiskPattern.FindStringSubmatch(message)
	for id, container := range sizing.Containers(attempt.Group, attempt.Primary, &attempt.Pod.Spec) {
		kill := Kill{
			ID: id.Of(sizing.Disk), Name: container.Name, Size: sizing.Disk.SizeIn(container.Resources), Evidence: DiskLimit,
		}
		switch {
		case total != nil && id.Name == "":
			// A multiple of the primary container's own limit would hardly raise a total that others make up, and would not
			// raise one that an init container sets.
			if bytes := idl.MemoryBytes(total[1]); kill.Size.Limit < bytes/2 || sumOfDiskLimits(attempt.Pod) < bytes {
				kill.Usage = bytes
			}
			kills = append(kills, kill)
		case named != nil && named[1] == container.Name:
			kills = append(kills, kill)
		}
	}
	return kills
}

func sumOfDiskLimits(pod *v1.Pod) (sum int64) {
	for _, container := range sizing.Containers("", "", &pod.Spec) {
		if !blocksStart(pod, container.Name) {
			sum += sizing.Disk.SizeIn(container.Resources).Limit
		}
	}
	return sum
}

// diskEvictionHint says what would help after an eviction that more ephemeral-storage does not prevent.
func diskEvictionHint(pod *v1.Pod) string {
	if match := volumePattern.FindStringSubmatch(pod.Status.Message); match != nil {
		return "the emptyDir volume " + match[1] + " passed its sizeLimit of " + match[2] +
			", which does not grow; raise it in the task's pod template"
	}
	if evictionFor(pod, "inodes") != "" {
		return "the node ran out of inodes, which a pod cannot request; write fewer files, or use nodes with larger disks"
	}
	return ""
}

// noSpaceHint says what is full after ENOSPC. A limit never causes that error: the kubelet evicts instead.
func (t trace) noSpaceHint() string {
	var path string
	found := false
	for line := range strings.Lines(t.report) {
		if line = clip(line); noSpacePattern.MatchString(line) {
			found = true
			if match := filePattern.FindStringSubmatch(line); match != nil {
				path = match[1]
			}
		}
	}
	if !found {
		return ""
	}
	if strings.HasPrefix(path, "/torch_") { // PyTorch gives the name of a shared memory object.
		path = "/dev/shm" + path
	}
	const full = "no space is left "
	switch volume := t.volumeAt(path); {
	case volume.EmptyDir != nil && volume.EmptyDir.Medium == v1.StorageMediumMemory:
		return full + "in the volume " + plain(volume.Name) + ", which is in memory; raise its sizeLimit or the task's memory"
	case volume.Name != "" && volume.EmptyDir == nil:
		return full + "in the volume " + plain(volume.Name) + "; enlarge it"
	case strings.HasPrefix(path, "/dev/shm/"):
		return full + "in /dev/shm; mount an emptyDir with medium Memory there, as flytekit's shared_memory does"
	default:
		return full + "on a device, which a higher limit does not cure; if that is the node's disk, request more " +
			"ephemeral-storage to get a node with room"
	}
}

// volumeAt returns the volume that holds a path, or an empty one.
func (t trace) volumeAt(path string) v1.Volume {
	var nearest v1.VolumeMount
	for _, mount := range t.container.VolumeMounts {
		holds := strings.HasPrefix(path+"/", strings.TrimSuffix(mount.MountPath, "/")+"/")
		if holds && len(mount.MountPath) > len(nearest.MountPath) {
			nearest = mount
		}
	}
	for _, volume := range t.pod.Spec.Volumes {
		if volume.Name == nearest.Name {
			return volume
		}
	}
	return v1.Volume{}
}
