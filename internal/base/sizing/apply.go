package sizing

import (
	"cmp"
	"iter"
	"math"

	v1 "k8s.io/api/core/v1"
)

// Change gives containers other sizes than they declare. Making it twice gives the same result as once.
type Change struct {
	Sizes Sizes
	// Ceilings with zero bytes are none.
	Ceilings Ceilings
	// MayLower allows less memory than is declared.
	MayLower bool
}

// Size returns what a container gets. Its request never passes its limit.
func (c Change) Size(id ContainerID, declared Size) Size {
	wanted, found := c.Sizes[id]
	if !found {
		return declared
	}
	size := Size{
		Request: c.clamp(id.Resource, wanted.Request, declared.Request),
		Limit:   c.clamp(id.Resource, wanted.Limit, declared.Limit),
	}
	if size.Limit > 0 {
		size.Limit = max(size.Limit, size.Request)
	}
	return size
}

func (c Change) clamp(resource Resource, wanted, declared int64) int64 {
	if wanted <= 0 || (wanted < declared && (!c.MayLower || resource != Memory)) {
		return declared
	}
	return min(wanted, max(cmp.Or(c.Ceilings.Of(resource).Bytes, math.MaxInt64), declared))
}

// Resources returns a changed copy.
func (c Change) Resources(id ContainerID, declared v1.ResourceRequirements) v1.ResourceRequirements {
	changed := *declared.DeepCopy()
	id.Resource.Set(&changed, c.Size(id, id.Resource.SizeIn(changed)))
	return changed
}

// PodSpec changes a pod that has not been created yet. Its own resources rise by as much as its containers do.
func (c Change) PodSpec(group, primary string, spec *v1.PodSpec) {
	var added Size
	for id, container := range Containers(group, primary, spec) {
		before := SizeOf(container.Resources)
		for _, resource := range Resources {
			if _, found := c.Sizes[id.Of(resource)]; found {
				container.Resources = c.Resources(id.Of(resource), container.Resources)
			}
		}
		after := SizeOf(container.Resources)
		added.Request = add(added.Request, Requested(after)-Requested(before))
		added.Limit = add(added.Limit, after.Bytes()-before.Bytes())
	}
	if spec.Resources == nil {
		return
	}
	spec.Resources = spec.Resources.DeepCopy()
	size := SizeOf(*spec.Resources)
	wanted := c.Size(ContainerID{Group: group, Name: WholePod}, size)
	if size.Request > 0 {
		size.Request = max(add(size.Request, added.Request), wanted.Request)
	}
	if size.Limit > 0 {
		size.Limit = max(add(size.Limit, max(added.Limit, added.Request)), wanted.Limit)
	}
	Set(spec.Resources, size)
}

// Containers yields a pod's containers, then its init containers.
func Containers(group, primary string, spec *v1.PodSpec) iter.Seq2[ContainerID, *v1.Container] {
	return func(yield func(ContainerID, *v1.Container) bool) {
		for _, list := range [...][]v1.Container{spec.Containers, spec.InitContainers} {
			for i := range list {
				id := ContainerID{Group: group, Name: list[i].Name}
				if id.Name == primary {
					id.Name = ""
				}
				if !yield(id, &list[i]) {
					return
				}
			}
		}
	}
}

// add saturates, and ignores a negative amount.
func add(total, amount int64) int64 {
	return total + min(max(amount, 0), math.MaxInt64-total)
}

// Set changes a container's memory.
func Set(resources *v1.ResourceRequirements, size Size) { Memory.Set(resources, size) }
