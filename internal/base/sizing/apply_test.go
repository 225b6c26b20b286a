package sizing

import (
	"testing"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
)

func requirements(size Size) (resources v1.ResourceRequirements) {
	Set(&resources, size)
	return resources
}

func TestAPodsOwnResourcesRiseWithItsContainers(t *testing.T) {
	both := func(mebibytes int64) Size {
		return Size{Request: mebibytes << 20, Limit: mebibytes << 20}
	}
	spec := func(main, fetch, pod Size) *v1.PodSpec {
		podLevel := requirements(pod)
		return &v1.PodSpec{
			Resources:      &podLevel,
			InitContainers: []v1.Container{{Name: "fetch", Resources: requirements(fetch)}},
			Containers: []v1.Container{
				{Name: "proxy", Resources: requirements(both(64))}, {Name: "main", Resources: requirements(main)},
			},
		}
	}
	change := Change{Sizes: Sizes{
		{Group: "worker"}:                both(400),
		{Group: "worker", Name: "fetch"}: both(20),
		{Group: "master", Name: "proxy"}: both(999),
	}}
	got := spec(both(100), both(10), Size{Request: 200 << 20, Limit: 300 << 20})
	change.PodSpec("worker", "main", got)
	assert.Equal(t, spec(both(400), both(20), Size{Request: 510 << 20, Limit: 610 << 20}), got)
}
