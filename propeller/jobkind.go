package propeller

import (
	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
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

func setsOf(kind JobKind) func(client.Object) []workload.PodSet {
	return func(job client.Object) (sets []workload.PodSet) {
		for _, group := range kind.ReplicaGroups(job) {
			sets = append(sets, workload.PodSet(group))
		}
		return sets
	}
}
