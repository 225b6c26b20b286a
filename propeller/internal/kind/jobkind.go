package kind

import (
	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
)

// JobKind is what differs between kinds of job. A kind may also have the methods of the interfaces below.
type JobKind interface {
	// ReplicaGroups lists the groups of a job that have pods or may get some, in a fixed order.
	ReplicaGroups(job client.Object) []workload.PodSet
	// Locate returns the name of the job that a pod belongs to, and the pod's group.
	// It sees every pod in the cluster, so it must be quick.
	Locate(pod *v1.Pod) (job, group string, found bool)
}

// Blamer knows which group the task's error file is about.
type Blamer interface {
	// Blame takes the file's message. groupAt gives the group of the pod that has or had an address, or "".
	Blame(message string, groupAt func(podIP string) string) (group string)
}

// Witness knows signs of an OOM that neither the pods nor the usual exceptions show.
type Witness interface {
	// Testify takes the error file's message, which may be empty. It returns no evidence if it has none.
	// diagnose.Sigkill counts only if the policy has sigkill=true.
	Testify(job client.Object, message string) (group string, evidence diagnose.Evidence)
}

// Restater knows where else a job states the memory of a group.
type Restater interface {
	// Restate changes a job that has not been created yet, after the limit of the group's primary container has
	// changed. The sizes are bytes. The note, if any, tells the user what stays fixed.
	Restate(job client.Object, group string, declared, granted int64) (note string)
}

// Storer is for a job that has no pod templates, so that ReplicaGroups has to make them up.
type Storer interface {
	// Validate says why a job's sizes cannot be read. Such a job is left to Flyte.
	Validate(job client.Object) error
	// Store takes the groups back, after their templates have got their sizes and variables.
	Store(job client.Object, groups []workload.PodSet)
}

// Namer is for a job whose pods name something else than the job, such as its cluster.
type Namer interface {
	// NameInPods is what Locate returns for the job's pods, or "" if it has none yet.
	NameInPods(job client.Object) string
}
