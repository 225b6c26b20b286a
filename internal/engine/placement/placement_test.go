package placement_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/flyte-oom/flyte-oom/internal/engine/placement"
)

func TestReadRejection(t *testing.T) {
	for message, want := range map[string]placement.Rejection{
		"exceeded quota: q, requested: memory=2Gi, used: memory=0, limited: memory=1Gi": {
			Kind: placement.Quota, Most: 1 << 30, Asked: 2 << 30, OfRequest: true,
		},
		"exceeded quota: q, requested: limits.memory=1Gi, used: limits.memory=1Mi, limited: limits.memory=1Gi": {
			Kind: placement.Quota, ForNow: true,
		},
		"exceeded quota: q, requested: limits.cpu=500m,limits.memory=2Gi, used: limits.cpu=1,limits.memory=0, limited: " +
			"limits.cpu=1,limits.memory=1G": {
			Kind: placement.Quota, Most: 1e9, Asked: 2 << 30,
		},
		"exceeded quota: q, requested: limits.cpu=2, used: limits.cpu=0, limited: limits.cpu=1500m": {Kind: placement.Quota},
		"exceeded quota: q, requested: pods=1, used: pods=10, limited: pods=10": {
			Kind: placement.Quota, ForNow: true,
		},
		"[maximum memory usage per Container is 1536Mi, but limit is 2Gi, maximum cpu usage per ...": {
			Kind: placement.LimitRange, Most: 1536 << 20,
		},
		"status unknown for quota: q, resources: limits.memory": {
			Kind: placement.Quota, ForNow: true,
		},
		"minimum memory usage per Container is 1Gi, but request is 341Mi": {
			Kind: placement.LimitRange,
		},
		`admission webhook "warden-validating.common-webhooks.networking.gke.io" denied the request`: {
			Kind: placement.Admission,
		},
	} {
		want.Message = message
		assert.Equal(t, want, placement.ReadRejection(message))
	}
}

func TestWhichWaitsCountAgainstTheSize(t *testing.T) {
	const gpu = "containers: [{resources: {limits: {nvidia.com/gpu: 1}}}]"
	refused := func(message string) string {
		return `conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: "` + message + `"}]`
	}
	for name, c := range map[string]struct {
		spec, status string
		want         bool
	}{
		"too large":            {status: refused("0/3 nodes are available: 3 Insufficient memory."), want: true},
		"a pool at zero nodes": {status: refused("no nodes available to schedule pods"), want: true},
		"Fargate":              {spec: "schedulerName: fargate-scheduler", want: true},
		"a gate":               {spec: "schedulingGates: [{name: kueue.x-k8s.io/admission}]", want: false},
		"a gate just lifted": {
			status: `conditions: [{type: PodScheduled, status: "False", reason: SchedulingGated}]`, want: false,
		},
		"also short of a GPU": {
			spec: gpu, status: refused("3 Insufficient memory, 2 Insufficient nvidia.com/gpu."), want: false,
		},
		"a GPU pool at zero": {
			spec: gpu, status: refused("3 node(s) didn't match Pod's node affinity/selector."), want: false,
		},
		"a GPU but no memory": {spec: gpu, status: refused("3 Insufficient memory."), want: true},
		"a batch queue":       {spec: "schedulerName: volcano", status: refused("pod group is not ready"), want: false},
		"pulling its image":   {spec: "nodeName: a", want: false},
	} {
		pod := &v1.Pod{}
		require.NoError(t, yaml.UnmarshalStrict([]byte("{spec: {"+c.spec+"}, status: {"+c.status+"}}"), pod))
		assert.Equal(t, c.want, placement.ReadWait(pod).Unplaceable, name)
	}
}
