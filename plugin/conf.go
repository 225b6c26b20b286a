// Package plugin is what the author of a Flyte plugin is handed by flyte-oom: the OOM settings and
// state of the attempt that is about to start.
package plugin

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
)

// OnOOMConf is a task's merged policy and what its earlier attempts have shown.
//
// Only Sizes gives an attempt's size. Do not derive one from Factor and OOMCount: learning, a recovery, a
// resize and the cluster's bounds all lead to other sizes.
type OnOOMConf struct {
	// Factor multiplies the memory of a container that ran out.
	Factor float32
	// Limit is the ceiling for one container: the lowest of the policy's, the operator's and the
	// platform's. Zero means none.
	Limit resource.Quantity
	// Exceptions count as OOM beside the built-in ones.
	Exceptions []string
	// OOMCount is the number of earlier attempts that ran out of memory.
	OOMCount uint32
	// Sizes holds the memory of the containers that do not run as declared.
	Sizes map[ContainerID]Size
	// AllowBelowDeclared lets Sizes lower a container's memory. Only learn=fit sets it.
	AllowBelowDeclared bool
}

// ContainerID names a container across attempts, by its fields Group and Name. Group is the replica group
// in a job, such as "worker". Name is empty for the primary container, whose name can change with each
// attempt. So the zero value is the primary container of a task that is one pod.
type ContainerID = sizing.ContainerID

// WholePod is the Name in a ContainerID for the pod's own resources. They grow when a container with no
// limit of its own runs out of memory. No container can have this name.
const WholePod = sizing.WholePod

// Size is a container's memory in bytes, in the fields Request and Limit. Zero means not set. Its method
// Bytes gives the limit, or the request if there is no limit, and String writes that as a quantity.
type Size = sizing.Size

// SizeOf reads the memory in resource requirements.
func SizeOf(resources v1.ResourceRequirements) Size { return sizing.SizeOf(resources) }
