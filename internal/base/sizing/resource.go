package sizing

import (
	"cmp"

	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/idl"
)

// Resource is what a size is of.
type Resource string

// The resources that grow.
const (
	Memory Resource = ""
	Disk   Resource = Resource(v1.ResourceEphemeralStorage)
)

// Resources lists them.
var Resources = [...]Resource{Memory, Disk}

// Name is Kubernetes' name for the resource.
func (r Resource) Name() v1.ResourceName { return cmp.Or(v1.ResourceName(r), v1.ResourceMemory) }

// Word is "memory" or "disk".
func (r Resource) Word() string {
	if r == Disk {
		return "disk"
	}
	return "memory"
}

// SizeIn reads the resource in a container's requirements.
func (r Resource) SizeIn(resources v1.ResourceRequirements) Size {
	return Size{
		Request: idl.QuantityBytes(resources.Requests[r.Name()]),
		Limit:   idl.QuantityBytes(resources.Limits[r.Name()]),
	}
}

// Set changes the request and the limit. It skips a zero, and keeps the spelling of a value that stays.
func (r Resource) Set(resources *v1.ResourceRequirements, size Size) {
	set := func(list *v1.ResourceList, bytes int64) {
		if bytes == 0 || bytes == idl.QuantityBytes((*list)[r.Name()]) {
			return
		}
		if *list == nil {
			*list = v1.ResourceList{}
		}
		(*list)[r.Name()] = Quantity(bytes)
	}
	set(&resources.Requests, size.Request)
	set(&resources.Limits, size.Limit)
}
