package propeller

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"

	"github.com/flyteorg/flyte/flytestdlib/logger"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyte-oom/flyte-oom/internal/engine/placement"
	"github.com/flyte-oom/flyte-oom/internal/engine/resize"
	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
	"github.com/flyte-oom/flyte-oom/propeller/internal/attempts"
	"github.com/flyte-oom/flyte-oom/propeller/internal/follower"
	"github.com/flyte-oom/flyte-oom/propeller/internal/node"
	"github.com/flyte-oom/flyte-oom/propeller/internal/patcher"
	"github.com/flyte-oom/flyte-oom/propeller/internal/report"
)

// inPlace resizes a running pod.
type inPlace struct{ *round }

func (p inPlace) Sample(pod resize.Target) (resize.Samples, bool) {
	subject := follower.Subject{
		Name: node.PodName(p.node.Task), Workflow: p.node.Task.TaskExecutionMetadata().GetOwnerID(),
		Pods: runningPods(pod.Workload),
		Task: recaller(p).key(workload.StampOn(pod.Primary()).Declared.Limit),
	}
	if len(subject.Pods) == 0 {
		return resize.Samples{}, false
	}
	mayGrow := p.policy.GetResize() && p.plugin.whyNoResize == "" && !p.attempt.Get().GaveUp
	if mayGrow {
		subject.Triggers = pod.Triggers()
	}
	if launched := pod.Launched(); len(launched.Began) > 0 {
		p.attempt.Update(func(state *attempts.State) {
			state.Resized, state.RunsSince = &launched, placement.ReadWait(pod.PrimaryPod()).Started
		})
	}
	return p.plugin.follower.Follow(subject), mayGrow
}

func (p inPlace) Resize(step resize.Step) resize.Step {
	// An answer wakes the workflow. If that round asked again, a rejection would repeat without pause.
	known := p.attempt.Get()
	if known.Answer != nil {
		p.attempt.Update(func(state *attempts.State) { state.Answer = nil })
		return *known.Answer
	}
	if len(step.Sizes) == 0 {
		return step
	}
	done := p.afterGrowing(step)
	if step.Lowers {
		if known.Unlowerable || known.LoweredAt == p.workload.PrimaryPod().ResourceVersion {
			return resize.Step{}
		}
		done = p.afterLowering()
	}
	p.plugin.patcher.Add(patcher.Patch{Pod: p.workload.PrimaryPod(), Step: step, Done: done})
	return resize.Step{}
}

// afterGrowing keeps the API server's answer for the next round to tell. It runs after this round has ended, so it
// must not use the task's context.
func (p inPlace) afterGrowing(step resize.Step) func(error) {
	plugin, attempt, name := p.plugin, p.attempt, node.PodName(p.node.Task)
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
		attempt.Update(func(state *attempts.State) {
			state.Answer, state.Obstacle = &step, cmp.Or(step.Obstacle, state.Obstacle)
			state.GaveUp = state.GaveUp || step.GivesUp
		})
		if err == nil || patcher.IsAnswer(err) {
			plugin.alarms.Add(workflow)
		}
	}
}

// afterLowering counts a lower request. After a failed call, a later round asks again.
func (p inPlace) afterLowering() func(error) {
	plugin, attempt, pod := p.plugin, p.attempt, p.workload.PrimaryPod()
	before := report.RequestsOf(p.workload.Primary())
	lowered := plugin.metrics.Resizes(report.Summary{Mode: p.settings.Mode, Scope: p.scope, Node: p.node},
		report.ResizeLowered)
	return func(err error) {
		attempt.Update(func(state *attempts.State) {
			switch {
			case err == nil:
				lowered.Inc()
				past := attempts.PastRequests{Requests: before, Until: plugin.clock.Now()}
				state.Requests, state.LoweredAt = append(slices.Clip(state.Requests), past), pod.ResourceVersion
			case apierrors.IsConflict(err):
				state.LoweredAt = pod.ResourceVersion
			default:
				logger.Warnf(context.Background(), "flyte-oom: %s keeps its request: %v", pod.Name, err)
				state.Unlowerable = patcher.IsAnswer(err)
			}
		})
	}
}

// news returns what the user has not been told yet, if anything.
func (p inPlace) news(summary report.Summary) (news string) {
	step := summary.Resize
	if step.Reason == "" && step.Obstacle == "" {
		return ""
	}
	p.attempt.Update(func(state *attempts.State) {
		state.Obstacle, state.GaveUp = cmp.Or(step.Obstacle, state.Obstacle), state.GaveUp || step.GivesUp
		switch {
		case step.Reason != "" && !slices.Contains(state.Told, step.Reason):
			p.plugin.metrics.Resizes(summary, report.ResizeAsked).Inc()
			state.Told, news = append(slices.Clip(state.Told), step.Reason), step.Reason
		case step.Obstacle != "" && !slices.Contains(state.Told, step.Obstacle):
			p.plugin.metrics.Resizes(summary, report.ResizeHindered).Inc()
			state.Told, news = append(slices.Clip(state.Told), step.Obstacle), step.Obstacle+". The pod runs on"
		}
	})
	return news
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
