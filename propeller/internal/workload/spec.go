package workload

import (
	"iter"
	"maps"

	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-oom/flyte-oom/internal/decision/facts"
	"github.com/flyte-oom/flyte-oom/internal/decision/plan"
	"github.com/flyte-oom/flyte-oom/internal/decision/stamp"
	"github.com/flyte-oom/flyte-oom/plugin"
	"github.com/flyte-oom/flyte-oom/plugin/flytek8s"
)

// Group has the fields of propeller.ReplicaGroup. A task that is one pod is one group with no name.
type Group struct {
	Name         string
	Replicas     int
	Template     *v1.PodSpec
	Primary      string
	OnlyLaunches bool
}

// Containers yields pointers into the template.
func (g Group) Containers() iter.Seq2[plugin.ContainerID, *v1.Container] {
	return flytek8s.Containers(g.Name, g.Primary, g.Template)
}

// Spec is what a workload asks for.
type Spec struct {
	// Object is nil if the workload is gone.
	Object client.Object
	Groups []Group

	began facts.Sizes
}

// Sizes returns the memory of each container that we can size.
func (s Spec) Sizes() facts.Sizes { return s.collect(stamp.Sizes) }

// Declared returns the memory of each container in an object that was just built.
func (s Spec) Declared() facts.Sizes { return s.collect(stamp.Declared) }

func (s Spec) collect(sizesOf func(group, primary string, spec *v1.PodSpec) facts.Sizes) facts.Sizes {
	sizes := facts.Sizes{}
	for _, group := range s.Groups {
		maps.Copy(sizes, sizesOf(group.Name, group.Primary, group.Template))
	}
	return sizes
}

// Stamp returns what Apply wrote. An object that stock Flyte launched counts as declared.
func (s Spec) Stamp() facts.Stamp { return stamp.Read(s.Primary()) }

// Launched returns the sizes and the stamp.
func (s Spec) Launched() facts.Launched {
	return facts.Launched{Stamp: s.Stamp(), Sizes: s.Sizes(), Began: s.began}
}

// ResizedFrom is the primary container's limit at launch if it has grown in place, or zero.
func (s Spec) ResizedFrom() int64 { return s.began[facts.Primary].Limit }

// Primary returns the primary container of the first group, or an empty one.
func (s Spec) Primary() *v1.Container {
	for _, group := range s.Groups {
		for id, container := range group.Containers() {
			if id.Name == "" {
				return container
			}
		}
	}
	return &v1.Container{}
}

// Apply sizes and stamps an object that has not been created yet.
func (s Spec) Apply(p plan.Plan) {
	for _, group := range s.Groups {
		flytek8s.ApplyToPodSpec(p.Conf, group.Name, group.Primary, group.Template)
		for id, container := range group.Containers() {
			stamp.Write(p.Stamp, container, id.Name == "")
			// Flyte asks for the log's tail only in a container that it makes itself, and not in a pod template.
			if p.WantsLogTail && container.TerminationMessagePolicy == "" {
				container.TerminationMessagePolicy = v1.TerminationMessageFallbackToLogsOnError
			}
		}
	}
}
