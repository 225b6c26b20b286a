// Package sizing holds the memory and disk sizes of containers, and their arithmetic. Package plugin exports its types.
package sizing

import (
	"cmp"
	"math/big"
	"strconv"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flyte-oom/flyte-oom/idl"
)

// ContainerID names a container across attempts. The zero value is the primary container of a task
// that is one pod.
type ContainerID struct {
	// Group is the replica group in a job, such as "worker".
	Group string
	// Name is empty for the primary container, whose name can change with each attempt.
	Name string
	// Resource is empty for memory.
	Resource Resource
}

// Of returns the ID for another resource of the same container.
func (id ContainerID) Of(resource Resource) ContainerID {
	id.Resource = resource
	return id
}

// WholePod is the Name in a ContainerID for the pod's own resources.
const WholePod = "(pod)"

// Size is a container's memory or disk in bytes. Zero means not set.
type Size struct {
	Request, Limit int64
}

// SizeOf reads the memory in resource requirements.
func SizeOf(resources v1.ResourceRequirements) Size { return Memory.SizeIn(resources) }

// Bytes is the limit, or the request if there is no limit.
func (s Size) Bytes() int64 {
	if s.Limit > 0 {
		return s.Limit
	}
	return s.Request
}

// String writes Bytes as a Kubernetes quantity.
func (s Size) String() string { return idl.FormatMemory(s.Bytes()) }

// Scale moves a size to bytes. Going up, the request keeps its share of the limit. Going down, it stays
// for as long as it fits, since a lower one invites eviction.
func Scale(size Size, bytes int64) Size {
	switch {
	case size.Limit == 0:
		return Size{Request: bytes}
	case size.Request == 0 || bytes <= size.Limit:
		return Size{Request: min(size.Request, bytes), Limit: bytes}
	default:
		request := ScaleBytes(size.Request, big.NewRat(bytes, size.Limit))
		return Size{Request: min(request, bytes), Limit: bytes}
	}
}

// Requested follows the API server, which fills in a missing request from the limit.
func Requested(size Size) int64 { return cmp.Or(size.Request, size.Limit) }

// AtMost cuts the request and the limit down to those of most.
func AtMost(size, most Size) Size {
	return Size{Request: min(size.Request, most.Request), Limit: min(size.Limit, most.Limit)}
}

// AtLeast lifts the request and the limit to those of least.
func AtLeast(size, least Size) Size {
	return Size{Request: max(size.Request, least.Request), Limit: max(size.Limit, least.Limit)}
}

// Quantity is bytes as Kubernetes takes them.
func Quantity(bytes int64) resource.Quantity { return *resource.NewQuantity(bytes, resource.BinarySI) }

// EnvLimit is the variable that tells a container the memory limit that it was launched with.
const EnvLimit = "FLYTE_OOM_MEMORY_LIMIT"

// LaunchLimit is its value in bytes, or zero.
func LaunchLimit(container *v1.Container) (bytes int64) {
	for _, variable := range container.Env {
		if variable.Name == EnvLimit {
			bytes, _ = strconv.ParseInt(variable.Value, 10, 64)
		}
	}
	return bytes
}
