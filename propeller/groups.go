package propeller

import (
	"iter"
	"slices"
	"strings"

	stockk8s "github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/flytek8s"
	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-oom/flyte-oom/plugin"
	"github.com/flyte-oom/flyte-oom/plugin/flytek8s"
)

// JobKind is all that differs between kinds of job.
type JobKind interface {
	// ReplicaGroups lists the groups of a job that have pods, in a fixed order.
	ReplicaGroups(job client.Object) []ReplicaGroup
	// Locate returns the name of the job that a pod belongs to, and the pod's group.
	// It sees every pod in the cluster, so it must be quick.
	Locate(pod *v1.Pod) (job, group string, found bool)
}

// ReplicaGroup is a set of like pods in a job. They grow together.
type ReplicaGroup struct {
	Name     string
	Replicas int
	// Template points into the job, so that a change to it changes the job.
	Template *v1.PodSpec
	// Primary is the name of the container that does the work.
	Primary string
	// OnlyLaunches means that the task's code runs in other groups.
	OnlyLaunches bool
}

func (g ReplicaGroup) containers() iter.Seq2[plugin.ContainerID, *v1.Container] {
	return flytek8s.Containers(g.Name, g.Primary, g.Template)
}

// setObject views the object as groups. A pod is one group with no name.
func (r *round) setObject(object client.Object) {
	r.object, r.groups, r.mark = object, nil, stamp{}
	if r.jobs != nil {
		r.groups = r.jobs.kind.ReplicaGroups(object)
	} else if pod, ok := object.(*v1.Pod); ok {
		r.groups = []ReplicaGroup{{Template: &pod.Spec, Primary: r.primaryName(pod)}}
	}
}

// primaryName follows the stock pod plugin, which annotates only some pods with the name.
func (r *round) primaryName(pod *v1.Pod) string {
	containers := pod.Spec.Containers
	switch len(containers) {
	case 0:
		return ""
	case 1:
		return containers[0].Name
	}
	metadata := r.task.TaskExecutionMetadata()
	for _, name := range []string{
		metadata.GetOverrides().GetPodTemplate().GetPrimaryContainerName(),
		r.template.GetConfig()[stockk8s.PrimaryContainerKey],
		pod.Annotations[stockk8s.PrimaryContainerKey],
		metadata.GetTaskExecutionID().GetGeneratedName(),
	} {
		if slices.ContainsFunc(containers, func(c v1.Container) bool { return c.Name == name }) {
			return name
		}
	}
	return containers[0].Name
}

// primary returns the primary container of the first group, or nil.
func (r *round) primary() *v1.Container {
	for _, group := range r.groups {
		for i := range group.Template.Containers {
			if container := &group.Template.Containers[i]; container.Name == group.Primary {
				return container
			}
		}
	}
	return nil
}

func (r *round) primarySize() plugin.Size {
	if primary := r.primary(); primary != nil {
		return plugin.SizeOf(primary.Resources)
	}
	return plugin.Size{}
}

// describeSizes gives "4Gi", or "4Gi (container cache 512Mi)", or "master 1Gi, worker 4Gi".
func (r *round) describeSizes() string {
	var primaries, others []string
	for _, group := range r.groups {
		for id, container := range group.containers() {
			switch size := plugin.SizeOf(container.Resources); {
			case size.Bytes() == 0:
			case id.Name == "":
				primaries = append(primaries, strings.TrimSpace(id.Group+" "+size.String()))
			default:
				others = append(others, strings.TrimSpace(id.Group+" container "+id.Name+" "+size.String()))
			}
		}
	}
	if len(others) == 0 || len(primaries) == 0 {
		return strings.Join(append(primaries, others...), ", ")
	}
	return strings.Join(primaries, ", ") + " (" + strings.Join(others, ", ") + ")"
}
