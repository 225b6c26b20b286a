package flytek8s

import (
	"iter"
	"math"

	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/plugin"
)

// ApplyToResources returns a copy of declared with the memory that conf holds for the container.
//
// No value is raised past conf.Limit, none falls below the declared one unless conf allows that, and
// the request never passes the limit. Applying twice gives the same result as once.
func ApplyToResources(conf plugin.OnOOMConf, id plugin.ContainerID, declared v1.ResourceRequirements) v1.ResourceRequirements {
	applied := *declared.DeepCopy()
	wanted, found := conf.Sizes[id]
	if !found {
		return applied
	}
	ceiling := idl.QuantityBytes(conf.Limit.DeepCopy())
	if ceiling == 0 {
		ceiling = math.MaxInt64
	}
	clamp := func(wanted, declared int64) int64 {
		if wanted <= 0 || (wanted < declared && !conf.AllowBelowDeclared) {
			return declared
		}
		return min(wanted, max(ceiling, declared))
	}
	before := plugin.SizeOf(applied)
	after := plugin.Size{Request: clamp(wanted.Request, before.Request), Limit: clamp(wanted.Limit, before.Limit)}
	if after.Limit > 0 && after.Request > after.Limit {
		after.Limit = after.Request
	}
	setMemory(&applied, before, after)
	return applied
}

// ApplyToPodSpec resizes the containers of a pod that has not been created yet. group is the pod's
// replica group, or empty, and primary is the name of its primary container.
//
// Pod-level resources rise by as much as the containers do, or to the size that conf holds for plugin.WholePod.
// Volumes are left alone.
func ApplyToPodSpec(conf plugin.OnOOMConf, group, primary string, spec *v1.PodSpec) {
	var added plugin.Size
	for id, container := range Containers(group, primary, spec) {
		if _, found := conf.Sizes[id]; !found {
			continue
		}
		before := plugin.SizeOf(container.Resources)
		container.Resources = ApplyToResources(conf, id, container.Resources)
		after := plugin.SizeOf(container.Resources)
		added.Request = add(added.Request, requested(after)-requested(before))
		added.Limit = add(added.Limit, after.Bytes()-before.Bytes())
	}
	if spec.Resources == nil {
		return
	}
	resources := spec.Resources.DeepCopy()
	before := plugin.SizeOf(*resources)
	wanted := plugin.SizeOf(ApplyToResources(conf, plugin.ContainerID{Group: group, Name: plugin.WholePod}, *resources))
	after := before
	if before.Request > 0 {
		after.Request = max(add(before.Request, added.Request), wanted.Request)
	}
	if before.Limit > 0 {
		after.Limit = max(add(before.Limit, max(added.Limit, added.Request)), wanted.Limit)
	}
	setMemory(resources, before, after)
	spec.Resources = resources
}

// Containers yields a pod's containers, then its init containers, with the IDs that an OnOOMConf uses.
func Containers(group, primary string, spec *v1.PodSpec) iter.Seq2[plugin.ContainerID, *v1.Container] {
	return func(yield func(plugin.ContainerID, *v1.Container) bool) {
		for _, list := range [...][]v1.Container{spec.Containers, spec.InitContainers} {
			for i := range list {
				id := plugin.ContainerID{Group: group, Name: list[i].Name}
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

// requested follows the API server, which fills in a missing request from the limit.
func requested(size plugin.Size) int64 {
	if size.Request > 0 {
		return size.Request
	}
	return size.Limit
}

// add saturates, and ignores a negative amount.
func add(total, amount int64) int64 {
	return total + min(max(amount, 0), math.MaxInt64-total)
}

func setMemory(resources *v1.ResourceRequirements, before, after plugin.Size) {
	set := func(list *v1.ResourceList, before, after int64) {
		if after == before {
			return
		}
		if *list == nil {
			*list = v1.ResourceList{}
		}
		(*list)[v1.ResourceMemory] = quantity(after)
	}
	set(&resources.Requests, before.Request, after.Request)
	set(&resources.Limits, before.Limit, after.Limit)
}
