// Package workload is what an attempt runs: sets of like pods. A task that is one pod has one set, with no name.
package workload

import (
	"iter"
	"maps"

	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
)

// PodSet is a set of like pods, which grow together. Package propeller exports it as ReplicaGroup.
type PodSet struct {
	Name     string
	Replicas int
	// Template points into the job, so that a change to it changes the job, unless the kind is a Storer.
	Template *v1.PodSpec
	// Primary is the name of the container that does the work. In a pod that has none so named, it is the first.
	Primary string
	// OnlyLaunches means that the task's code runs in other groups.
	OnlyLaunches bool
	// Optional is how many of the Replicas the job can start without.
	Optional int
	// Replaceable means that the job runs on when one of these pods dies.
	Replaceable bool
	// ExitCodes count as OOM, whatever the policy lists.
	ExitCodes []uint32
	// Parts has the job's own settings whose bytes add up to the primary container's memory. Advice names them. Such a
	// group has no disk to grow, and its peaks say nothing about its need.
	Parts map[string]int64
}

// PrimaryContainer returns an empty one if the template lacks it.
func (s PodSet) PrimaryContainer() *v1.Container {
	for id, container := range s.Containers() {
		if id.Name == "" {
			return container
		}
	}
	return &v1.Container{}
}

// Containers yields pointers into the template.
func (s PodSet) Containers() iter.Seq2[sizing.ContainerID, *v1.Container] {
	return sizing.Containers(s.Name, s.Primary, s.Template)
}

// Sizes returns those of each container, and the memory of the whole pod if that has resources of its own.
func (s PodSet) Sizes() sizing.Sizes {
	sizes := sizing.Sizes{}
	for id, container := range s.Containers() {
		sizes[id] = sizing.SizeOf(container.Resources)
		if disk := sizing.Disk.SizeIn(container.Resources); disk.Bytes() > 0 {
			sizes[id.Of(sizing.Disk)] = disk
		}
	}
	if s.Template.Resources != nil {
		sizes[sizing.ContainerID{Group: s.Name, Name: sizing.WholePod}] = sizing.SizeOf(*s.Template.Resources)
	}
	return sizes
}

// Member is one member of a set.
type Member struct {
	diagnose.Attempt
	MemberState MemberState
	// NotNeeded means that its set has started without it.
	NotNeeded bool
}

// MemberState distinguishes a pod in the cluster from a copy that was made when it failed.
type MemberState int

// The states of a member.
const (
	Live MemberState = iota
	// Failed is the copy of a pod that is still there.
	Failed
	// Replaced is the copy of a pod that has another in its place.
	Replaced
	// Deleted is the copy of a pod that has none, or none yet.
	Deleted
)

// Workload has no sets if it is gone.
type Workload struct {
	Sets []PodSet
	// Pods has the copies first.
	Pods []Member
	// Short names a set that has not started, and of which the operator has not created enough pods.
	Short string
	// Losses counts each set's kills, as far as they were watched.
	Losses map[string]int

	// Blame names the set that an error file's message is about. OwnEvidence gives evidence that the pods do
	// not show, or none. Each may be nil.
	Blame       func(message string) (set string)
	OwnEvidence func(message string) (set string, evidence diagnose.Evidence)

	began sizing.Sizes
}

// OfPod is the workload of a task that is one pod.
func OfPod(pod *v1.Pod, primary string) Workload {
	actual, began := inPlace(pod, primary)
	return Workload{
		Sets:  []PodSet{{Template: actual, Primary: primary}},
		Pods:  []Member{{Attempt: diagnose.Attempt{Pod: pod, Primary: primary}}},
		began: began,
	}
}

// Gone reports whether the workload does not exist.
func (w Workload) Gone() bool { return len(w.Sets) == 0 }

// Sizes returns those of each container.
func (w Workload) Sizes() sizing.Sizes {
	if len(w.Sets) == 1 {
		return w.Sets[0].Sizes()
	}
	sizes := sizing.Sizes{}
	for _, set := range w.Sets {
		maps.Copy(sizes, set.Sizes())
	}
	return sizes
}

// Primary returns the primary container of the first set, or an empty one.
func (w Workload) Primary() *v1.Container {
	if w.Gone() {
		return &v1.Container{}
	}
	return w.Sets[0].PrimaryContainer()
}

// PrimaryPod returns the pod that holds sizing.Primary, or an empty one.
func (w Workload) PrimaryPod() *v1.Pod {
	if len(w.Pods) == 0 || w.Pods[0].Group != "" {
		return &v1.Pod{}
	}
	return w.Pods[0].Pod
}

// Apply sizes and stamps a workload that has not been created yet. logTail asks for the end of a failed
// container's log in its status, which Flyte does not do for a pod template's containers.
func (w Workload) Apply(change sizing.Change, launched Launched, logTail bool) {
	for _, set := range w.Sets {
		change.PodSpec(set.Name, set.Primary, set.Template)
		for id, container := range set.Containers() {
			launched.write(container, id.Name == "", launched.Plain[id])
			if logTail && container.TerminationMessagePolicy == "" {
				container.TerminationMessagePolicy = v1.TerminationMessageFallbackToLogsOnError
			}
		}
	}
}
