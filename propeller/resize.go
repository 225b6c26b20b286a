package propeller

import (
	"context"
	"errors"
	"regexp"

	"github.com/flyteorg/flyte/flytestdlib/logger"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/flyte-oom/flyte-oom/internal/engine/placement"
	"github.com/flyte-oom/flyte-oom/internal/engine/resize"
	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
	"github.com/flyte-oom/flyte-oom/propeller/internal/follower"
	"github.com/flyte-oom/flyte-oom/propeller/internal/node"
	"github.com/flyte-oom/flyte-oom/propeller/internal/patcher"
	"github.com/flyte-oom/flyte-oom/propeller/internal/report"
)

// inPlace resizes a running pod.
type inPlace struct{ *round }

func (p inPlace) Sample(pod resize.Target) (resize.Samples, bool) {
	if p.plugin.follower == nil {
		return resize.Samples{}, false
	}
	subject := follower.Subject{
		Name:     node.PodName(p.node.Task),
		Workflow: p.node.Task.TaskExecutionMetadata().GetOwnerID(),
		Primary:  pod.Primary().Name,
		Created:  pod.PrimaryPod().CreationTimestamp.Time,
	}
	subject.Task = recaller(p).key(workload.StampOn(pod.Primary()).Declared.Limit)
	mayGrow := p.policy.GetResize() && p.plugin.whyNoResize == ""
	if mayGrow {
		subject.Triggers, subject.Launched = pod.Triggers(), ptr.To(pod.Launched())
		subject.Started = placement.ReadWait(pod.PrimaryPod()).Started
	}
	samples, goesOn := p.plugin.follower.Follow(subject)
	return samples, mayGrow && goesOn
}

func (p inPlace) Resize(step resize.Step) resize.Step {
	// An answer wakes the workflow. If that round asked again, a rejection would repeat without pause.
	if earlier, answered := p.plugin.follower.TakeAnswer(node.PodName(p.node.Task)); answered {
		return earlier
	}
	if len(step.Sizes) == 0 {
		return step
	}
	done := p.afterGrowing(step)
	if step.Lowers {
		done = p.afterLowering()
	}
	p.plugin.patcher.Add(patcher.Patch{Pod: p.workload.PrimaryPod(), Step: step, Done: done})
	return resize.Step{}
}

// afterGrowing keeps the API server's answer for the next round to tell. It runs after this round has ended, so it
// must not use the task's context.
func (p inPlace) afterGrowing(step resize.Step) func(error) {
	plugin, name := p.plugin, node.PodName(p.node.Task)
	workflow := p.node.Task.TaskExecutionMetadata().GetOwnerID()
	return func(err error) {
		switch {
		case err == nil:
		case apierrors.IsConflict(err):
			step = resize.Step{} // The cached pod was stale.
		case step.GivesUp:
			const failed = "The node can never hold the resize, and taking it back has failed. "
			step = resize.Step{Obstacle: failed + rejection(err), GivesUp: isPermanent(err)}
		default:
			logger.Warnf(context.Background(), "flyte-oom: cannot resize %s: %v", name, err)
			step = resize.Step{Obstacle: rejection(err), GivesUp: isPermanent(err)}
		}
		plugin.follower.Answer(name, step)
		if err == nil || patcher.IsAnswer(err) {
			plugin.alarms.Add(workflow)
		}
	}
}

// afterLowering counts a lower request. After a failed call, a later round asks again.
func (p inPlace) afterLowering() func(error) {
	plugin, pod := p.plugin, p.workload.PrimaryPod()
	before := report.RequestsOf(p.workload.Primary())
	lowered := plugin.metrics.Resizes(report.Summary{Mode: p.settings.Mode, Scope: p.scope, Node: p.node},
		report.ResizeLowered)
	return func(err error) {
		if err == nil {
			lowered.Inc()
			plugin.requests.Lowered(pod.UID, before, plugin.clock.Now())
		} else if !apierrors.IsConflict(err) {
			logger.Warnf(context.Background(), "flyte-oom: %s keeps its request: %v", pod.Name, err)
		}
	}
}

// news returns what the user has not been told yet, if anything.
func (p inPlace) news(summary report.Summary) string {
	step := summary.Resize
	if step.Reason == "" && step.Obstacle == "" {
		return ""
	}
	name := node.PodName(p.node.Task)
	if step.Obstacle != "" {
		p.plugin.follower.Obstruct(name, step.Obstacle, step.GivesUp)
	}
	switch {
	case p.plugin.follower.Tell(name, step.Reason):
		p.plugin.metrics.Resizes(summary, report.ResizeAsked).Inc()
		return step.Reason
	case p.plugin.follower.Tell(name, step.Obstacle):
		p.plugin.metrics.Resizes(summary, report.ResizeHindered).Inc()
		return step.Obstacle + ". The pod runs on"
	default:
		return ""
	}
}

// isPermanent tells a cluster or a pod that cannot do it from a quota or a role, which may change.
func isPermanent(err error) bool {
	return apierrors.IsNotFound(err) || apierrors.IsMethodNotSupported(err) || apierrors.IsInvalid(err) ||
		apierrors.HasStatusCause(err, "NodeCapacity") || apierrors.HasStatusCause(err, "UnsupportedPlatform")
}

// rejection leaves out what changes from one try to the next, so that the user is told once.
func rejection(err error) string {
	var status apierrors.APIStatus
	switch {
	case !errors.As(err, &status) || !patcher.IsAnswer(err):
		return "The API server did not answer the resize"
	case status.Status().Reason == metav1.StatusReasonNotFound ||
		status.Status().Reason == metav1.StatusReasonMethodNotAllowed:
		return "This cluster cannot resize a running pod, which takes Kubernetes 1.33"
	default:
		return "The cluster refused the resize: " + quotaUse.ReplaceAllString(status.Status().Message, "")
	}
}

var quotaUse = regexp.MustCompile(` used: \S+`)
