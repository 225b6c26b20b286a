// Package plugin is what the author of a Flyte plugin is handed by flyte-oom: the OOM settings and
// state of the attempt that is about to start.
package plugin

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flyte-oom/flyte-oom/idl"
)

// OnOOMConf is a task's merged policy and what its earlier attempts have shown.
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
	// Sizes holds the containers that do not run as declared.
	Sizes map[ContainerID]Size
	// AllowBelowDeclared lets Sizes lower a container's memory. Only learn=fit sets it.
	AllowBelowDeclared bool
}

// ContainerID names a container across attempts. The zero value is the primary container of a task
// that is one pod.
type ContainerID struct {
	// Group is the replica group in a job, such as "worker".
	Group string
	// Name is empty for the primary container, whose name can change with each attempt.
	Name string
}

// WholePod is the Name in a ContainerID for the pod's own resources. They grow when a container with no
// limit of its own runs out of memory. No container can have this name.
const WholePod = "(pod)"

// Size is a container's memory in bytes. Zero means not set.
type Size struct {
	Request, Limit int64
}

// SizeOf reads the memory in resource requirements.
func SizeOf(resources v1.ResourceRequirements) Size {
	return Size{
		Request: idl.QuantityBytes(resources.Requests[v1.ResourceMemory]),
		Limit:   idl.QuantityBytes(resources.Limits[v1.ResourceMemory]),
	}
}

// Bytes is the limit, or the request if there is no limit.
func (s Size) Bytes() int64 {
	if s.Limit > 0 {
		return s.Limit
	}
	return s.Request
}

// String writes Bytes as a Kubernetes quantity.
func (s Size) String() string { return idl.FormatMemory(s.Bytes()) }
