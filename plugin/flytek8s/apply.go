package flytek8s

import (
	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/plugin"
)

// ApplyToResources returns a copy of declared with the memory that conf holds for the container.
//
// No value is raised past conf.Limit, none falls below the declared one unless conf allows that, and
// the request never passes the limit. Applying twice gives the same result as once.
func ApplyToResources(conf plugin.OnOOMConf, id plugin.ContainerID,
	declared v1.ResourceRequirements) v1.ResourceRequirements {
	change := sizing.Change{Sizes: conf.Sizes, MayLower: conf.AllowBelowDeclared}
	change.Ceilings.Memory.Bytes = idl.QuantityBytes(conf.Limit.DeepCopy())
	return change.Resources(id, declared)
}
