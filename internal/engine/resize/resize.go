// Package resize decides when a running container gets more memory in place. It does no I/O and reads no clock.
//
// The pod holds all the state, so a restart of propeller or a repeated round changes no decision.
package resize

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/internal/base/scalar"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
)

// nearPercent is the share of its limit at which a container is resized.
const nearPercent = 85

const kueueLabel = "kueue.x-k8s.io/managed"

// Target is a workload's primary pod.
type Target struct {
	workload.Workload
	Stepper sizing.Stepper
}

// Changes counts those to the pod's spec, which outlasts a restart of propeller.
func (p Target) Changes() int { return int(max(p.PrimaryPod().Generation-1, 0)) }

// Lower gives the primary container smaller requests, and leaves one that is zero. The step is empty if it could harm
// the pod.
func (p Target) Lower(bytes, millicores int64) Step {
	primary := p.Primary()
	restarts := v1.ContainerResizePolicy{ResourceName: v1.ResourceCPU, RestartPolicy: v1.RestartContainer}
	if slices.Contains(primary.ResizePolicy, restarts) {
		millicores = 0
	}
	if bytes+millicores == 0 || p.PrimaryPod().DeletionTimestamp != nil || p.harm(primary) != "" {
		return Step{}
	}
	return Step{Sizes: map[string]sizing.Size{primary.Name: {Request: bytes}}, CPU: millicores, Lowers: true}
}

// Asked is the primary container's size in the spec.
func (p Target) Asked() sizing.Size {
	return workload.PodSet{Template: &p.PrimaryPod().Spec, Primary: p.Primary().Name}.Sizes()[sizing.Primary]
}

// Samples is what is known of a pod's use.
type Samples struct {
	// Bytes has the fresh samples, by container name.
	Bytes map[string]int64
	// Highest is the most that the primary container has been seen to hold.
	Highest int64
	// IsDown means that the last query failed.
	IsDown bool
}

// Step is a change to a live pod, or the reason that there is none.
type Step struct {
	// Sizes is what to ask for, by container name.
	Sizes map[string]sizing.Size
	// CPU is a request in millicores for the containers in Sizes, or zero to leave theirs.
	CPU int64
	// Reason says what Sizes is for, and Obstacle what keeps a container from growing. Either may be empty.
	Reason, Obstacle string
	// GivesUp means that no other resize should follow. Any Sizes take the last one back.
	GivesUp bool
	// Lowers means that Sizes has a smaller request, which is optional and makes no event.
	Lowers bool
}

type container struct {
	*v1.Container
	id     sizing.ContainerID
	status *v1.ContainerStatus
	// asked is from the pod's spec, and has from its status.
	asked, has sizing.Size
}

func (p Target) running() (all []container) {
	pod := p.PrimaryPod()
	ours := p.Launched().Sizes
	for id, spec := range sizing.Containers("", p.Primary().Name, &pod.Spec) {
		status := sizing.StatusOf(pod, spec.Name)
		if status.State.Running == nil || ours[id].Limit == 0 {
			continue
		}
		asked, has := sizing.SizeOf(spec.Resources), sizing.Actual(pod, spec)
		all = append(all, container{Container: spec, id: id, status: status, asked: asked, has: has})
	}
	return all
}

// Triggers has the bytes above which each container is near its limit, by name.
func (p Target) Triggers() map[string]int64 {
	triggers := map[string]int64{}
	for _, c := range p.running() {
		triggers[c.Name] = p.trigger(c)
	}
	return triggers
}

func (p Target) trigger(c container) int64 {
	trigger := c.has.Limit / 100 * nearPercent
	if c.id == sizing.Primary {
		trigger = max(trigger, workload.StampOn(c.Container).ExpectedPeak)
	}
	// A sample from before the last step cannot pass the limit that the container had then.
	if began := sizing.LaunchLimit(c.Container); began > 0 && c.has.Limit > began {
		trigger = max(trigger, int64(float64(c.has.Limit)/float64(p.Stepper.Factor)), began)
	}
	return trigger
}

// Decide raises the containers that are near their limit.
func (p Target) Decide(samples Samples) Step {
	if pod := p.PrimaryPod(); pod.Status.Phase != v1.PodRunning || pod.DeletionTimestamp != nil {
		return Step{}
	}
	containers := p.running()
	if slices.ContainsFunc(containers, func(c container) bool { return c.asked.Limit != c.has.Limit }) {
		return p.pending(containers)
	}
	step := Step{Sizes: map[string]sizing.Size{}}
	if samples.IsDown {
		step.Obstacle = "Prometheus does not answer, so the pod is not resized until it does"
	}
	var reasons []string
	for _, c := range containers {
		// No container holds more than its limit, so such a sample is of something else.
		if held := samples.Bytes[c.Name]; held <= p.trigger(c) || held > c.has.Limit {
			continue
		}
		if obstacle := p.obstacle(c); obstacle != "" {
			step.Obstacle = fmt.Sprintf("%s is near its limit of %s, but %s", c.subject(), c.has, obstacle)
			continue
		}
		next := sizing.Scale(c.has, p.Stepper.Step(c.has.Limit))
		if c.has.Request < c.has.Limit {
			next.Request = min(next.Request, next.Limit-1) // Equal values could change the QoS class.
		}
		step.Sizes[c.Name] = next
		reasons = append(reasons,
			fmt.Sprintf("%s is near its limit of %s; resizing it in place to %s", c.subject(), c.has, next))
	}
	step.Reason = strings.Join(reasons, ". ")
	return step
}

func (c container) subject() string {
	if c.id == sizing.Primary {
		return "The task"
	}
	return "Container " + c.Name
}

// harm says why no resize of the container is safe, up or down, or returns "".
func (p Target) harm(container *v1.Container) string {
	restarts := v1.ContainerResizePolicy{ResourceName: v1.ResourceMemory, RestartPolicy: v1.RestartContainer}
	switch {
	case p.PrimaryPod().Labels[kueueLabel] == "true":
		return "Kueue manages the pod, and deletes one that is resized"
	case slices.Contains(container.ResizePolicy, restarts):
		return "its resizePolicy would restart it"
	default:
		return ""
	}
}

func (p Target) obstacle(c container) string {
	if c.has.Limit >= p.Stepper.Ceiling.Bytes {
		return p.Stepper.Ceiling.String() + " leaves no room to resize it"
	}
	if harm := p.harm(c.Container); harm != "" || c.status.Resources != nil {
		return harm
	}
	return "its node cannot resize a running container, which takes Kubernetes 1.33"
}

// pending takes back a resize that the node can never meet. One that is deferred stays, since the node may have memory
// for it later.
func (p Target) pending(containers []container) (step Step) {
	for _, condition := range p.PrimaryPod().Status.Conditions {
		isCurrent := condition.ObservedGeneration == 0 || condition.ObservedGeneration >= p.PrimaryPod().Generation
		switch {
		case condition.Status != v1.ConditionTrue || !isCurrent:
		case condition.Type == v1.PodResizePending && condition.Reason == v1.PodReasonInfeasible:
			return takenBack(containers, condition.Message)
		case condition.Type == v1.PodResizePending:
			// The kubelet's message has the node's use, which would make each round's a new one.
			step.Obstacle = "The resize is deferred until the node has room"
		case condition.Type == v1.PodResizeInProgress && condition.Reason == v1.PodReasonError:
			step.Obstacle = "The kubelet has failed to resize the pod, and will try again" + scalar.Cited(condition.Message)
		}
	}
	return step
}

func takenBack(containers []container, message string) Step {
	step := Step{
		Sizes:    map[string]sizing.Size{},
		Obstacle: "The node can never hold the resize, so it is taken back" + scalar.Cited(message), GivesUp: true,
	}
	for _, c := range containers {
		if c.asked.Limit > c.has.Limit {
			step.Sizes[c.Name] = c.has
		}
	}
	return step
}

// Applied returns a copy of the pod that asks for the step's sizes.
func (s Step) Applied(pod *v1.Pod) *v1.Pod {
	pod = pod.DeepCopy()
	for _, c := range sizing.Containers("", "", &pod.Spec) {
		if size, changes := s.Sizes[c.Name]; changes {
			sizing.Set(&c.Resources, size)
			workload.SetCPURequest(c, s.CPU)
		}
	}
	return pod
}
