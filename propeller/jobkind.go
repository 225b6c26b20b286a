package propeller

import (
	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
	"github.com/flyte-oom/flyte-oom/propeller/internal/kind"
)

type (
	// JobKind is what differs between kinds of job. A kind may also have the methods of the interfaces below.
	JobKind = kind.JobKind
	// ReplicaGroup is a set of like pods in a job. They grow together.
	ReplicaGroup = workload.PodSet
	// Blamer knows which group the task's error file is about.
	Blamer = kind.Blamer
	// Witness knows signs of an OOM that neither the pods nor the usual exceptions show.
	Witness = kind.Witness
	// Restater knows where else a job states the memory of a group.
	Restater = kind.Restater
	// Storer is for a job that has no pod templates.
	Storer = kind.Storer
	// Namer is for a job whose pods name something else than the job.
	Namer = kind.Namer
)

// Abstainer may leave all its jobs to Flyte.
type Abstainer interface {
	// Abstain is called when propeller starts. It returns why, or "" to handle the jobs.
	Abstain() string
}

// JobKindWithoutPlatformLimit is for a job whose pods Flyte does not hold to flyteadmin's limits.
type JobKindWithoutPlatformLimit interface {
	// IgnoresPlatformLimit only marks the kind.
	IgnoresPlatformLimit()
}
