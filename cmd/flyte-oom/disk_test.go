package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestExplainSaysWhatAFullDiskNeeds(t *testing.T) {
	cases := loadCases(t, "disk.yaml")
	const mounts = `"image":"example/task:1","volumeMounts":[{"name":"data","mountPath":"/tmp"}]`
	for name, c := range map[string]struct {
		// from is a case in disk.yaml, and edits has pairs of old and new text in its pod.
		from         string
		edits, flags []string
		action, says string
		disk         []map[string]string
	}{
		"the pod's total": {
			from: "disk-pod-total", action: "grow", says: "Out of disk at 256Mi; retrying with 512Mi of disk",
			disk: []map[string]string{{"name": "main", "request": "512Mi", "limit": "512Mi"}},
		},
		"a sidecar's own limit": {
			from: "disk-container-limit", action: "grow", says: "container shipper: Out of disk at 20Mi",
			disk: []map[string]string{{"name": "shipper", "request": "40Mi", "limit": "40Mi"}},
		},
		"a total that is mostly the task's": {
			from: "disk-container-limit", action: "grow",
			edits: []string{
				`Container shipper exceeded its local ephemeral storage limit \"20Mi\"`,
				"Pod ephemeral local storage usage exceeds the total limit of containers 10260Mi",
			},
			disk: []map[string]string{{"name": "main", "request": "20Gi", "limit": "20Gi"}},
		},
		"a total that is a sidecar's": {
			from: "disk-only-the-sidecar-has-a-limit", action: "grow",
			disk: []map[string]string{{"name": "main", "limit": "10Gi"}},
		},
		"a sidecar's limit that is at the ceiling": {
			from: "disk-container-limit", flags: []string{"--max-disk", "100Gi"}, action: "grow",
			edits: []string{
				`Container shipper exceeded its local ephemeral storage limit \"20Mi\"`,
				"Pod ephemeral local storage usage exceeds the total limit of containers 110Gi", `"20Mi"`, `"100Gi"`,
			},
			disk: []map[string]string{{"name": "main", "request": "20Gi", "limit": "100Gi"}},
		},
		"an init container's limit, which is the pod's": {
			from: "disk-pod-total", action: "grow",
			edits: []string{
				"containers 256Mi", "containers 500Mi", `"restartPolicy"`,
				`"initContainers":[{"name":"fetch","resources":{"limits":{"ephemeral-storage":"500Mi"}}}],"restartPolicy"`,
			},
			disk: []map[string]string{{"name": "main", "request": "512Mi", "limit": "1000Mi"}},
		},
		"a large use on a full node": {
			from: "disk-node-low-heavy-user", action: "grow", says: "Evicted while using 7200Mi of disk",
			disk: []map[string]string{{"name": "main", "request": "7200Mi"}},
		},
		"a step that the ceiling cuts": {
			from: "disk-pod-total", flags: []string{"--max-disk", "300Mi"}, action: "grow",
			disk: []map[string]string{{"name": "main", "request": "300Mi", "limit": "300Mi"}},
		},
		"at the ceiling": {
			from: "disk-pod-total", flags: []string{"--max-disk", "256Mi"}, action: "stop",
			says: "raise plugins.oom.max-disk",
		},
		"a ceiling for memory": {
			from: "disk-pod-total", flags: []string{"--max-memory", "100Mi"}, action: "grow",
			disk: []map[string]string{{"name": "main", "request": "512Mi", "limit": "512Mi"}},
		},
		"a volume's sizeLimit": {
			from: "disk-emptydir-size-limit", action: "keep", says: "volume scratch passed its sizeLimit of 1Gi",
		},
		"process IDs": {
			from: "disk-node-low-on-inodes", edits: []string{"inodes", "pids"}, action: "keep", says: "short of process IDs",
		},
		"inodes":        {from: "disk-node-low-on-inodes", action: "keep", says: "write fewer files"},
		"shared memory": {from: "disk-enospc-shared-memory", action: "keep", says: "no space is left in /dev/shm"},
		"a full device": {from: "disk-enospc-in-the-task", action: "keep", says: "if that is the node's disk"},
		"a full claim": {
			from: "disk-enospc-in-the-task", action: "keep", says: "in the volume data; enlarge it",
			edits: []string{
				`"image":"example/task:1"`, mounts,
				`"restartPolicy"`, `"volumes":[{"name":"data","persistentVolumeClaim":{"claimName":"c"}}],"restartPolicy"`,
			},
		},
		"a full volume in memory": {
			from: "disk-enospc-in-the-task", action: "keep", says: "the volume data, which is in memory",
			edits: []string{
				`"image":"example/task:1"`, mounts,
				`"restartPolicy"`, `"volumes":[{"name":"data","emptyDir":{"medium":"Memory"}}],"restartPolicy"`,
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			i := slices.IndexFunc(cases, func(known failureCase) bool { return known.Name == c.from })
			require.GreaterOrEqual(t, i, 0)
			args := append([]string{"explain", "--pod", "-", "--policy", "retries=3", "-o", "json"}, c.flags...)
			if cases[i].Error != nil {
				args = append(args, "--error", file(t, string(cases[i].Error)))
			}
			var got decision
			cli(t, strings.NewReplacer(c.edits...).Replace(string(cases[i].Pod)), args...).decode(t, &got)
			assert.Equal(t, c.action, got.Action)
			assert.Contains(t, got.Reason, c.says)
			assert.Equal(t, append([]map[string]string{}, c.disk...), got.Disk)
			assert.Empty(t, got.Containers)
		})
	}
}
