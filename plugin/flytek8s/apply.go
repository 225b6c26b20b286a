package flytek8s

import (
	"iter"

	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/memory"
	"github.com/flyte-oom/flyte-oom/plugin"
)

// ApplyToResources returns a copy of declared with the memory that conf holds for the container.
//
// No value is raised past conf.Limit, none falls below the declared one unless conf allows that, and
// the request never passes the limit. Applying twice gives the same result as once.
func ApplyToResources(conf plugin.OnOOMConf, id plugin.ContainerID, declared v1.ResourceRequirements) v1.ResourceRequirements {
	return changeOf(conf).Resources(id, declared)
}

// ApplyToPodSpec resizes the containers of a pod that has not been created yet. group is the pod's
// replica group, or empty, and primary is the name of its primary container.
//
// Pod-level resources rise by as much as the containers do, or to the size that conf holds for plugin.WholePod.
// Volumes are left alone.
func ApplyToPodSpec(conf plugin.OnOOMConf, group, primary string, spec *v1.PodSpec) {
	changeOf(conf).PodSpec(group, primary, spec)
}

// Containers yields a pod's containers, then its init containers, with the IDs that an OnOOMConf uses.
func Containers(group, primary string, spec *v1.PodSpec) iter.Seq2[plugin.ContainerID, *v1.Container] {
	return memory.Containers(group, primary, spec)
}

func changeOf(conf plugin.OnOOMConf) memory.Change {
	return memory.Change{Sizes: conf.Sizes, Ceiling: idl.QuantityBytes(conf.Limit.DeepCopy()), MayLower: conf.AllowBelowDeclared}
}
