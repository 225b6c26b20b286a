package propeller

import (
	"context"
	"errors"
	"regexp"
	"time"

	"github.com/flyteorg/flyte/flytestdlib/logger"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-oom/flyte-oom/internal/engine/resize"
	"github.com/flyte-oom/flyte-oom/internal/engine/wall"
	"github.com/flyte-oom/flyte-oom/propeller/internal/node"
	"github.com/flyte-oom/flyte-oom/propeller/internal/report"
	"github.com/flyte-oom/flyte-oom/propeller/internal/resizer"
)

const resizeTimeout = 10 * time.Second

// inPlace resizes a running pod.
type inPlace struct{ *round }

func (p inPlace) Sample(pod resize.Pod) (resize.Samples, bool) {
	if p.plugin.resizer == nil {
		return resize.Samples{}, false
	}
	var triggers map[string]int64
	if p.policy.GetResize() {
		triggers = pod.Triggers()
	}
	return p.plugin.resizer.Follow(resizer.Pod{
		Name:     node.PodName(p.node.Task),
		Workflow: p.node.Task.TaskExecutionMetadata().GetOwnerID(),
		Triggers: triggers,
		Primary:  pod.Primary().Name,
		Launched: pod.Launched(),
		Started:  wall.ReadWait(pod.PrimaryPod()).Started,
	})
}

func (p inPlace) Resize(ctx context.Context, step resize.Step) resize.Step {
	ctx, cancel := context.WithTimeout(ctx, resizeTimeout)
	defer cancel()
	pod := p.workload.PrimaryPod()
	patch := client.StrategicMergeFrom(pod, client.MergeFromWithOptimisticLock{})
	switch err := p.plugin.kube.GetClient().SubResource("resize").Patch(ctx, step.Applied(pod), patch); {
	case err == nil:
		return step
	case apierrors.IsConflict(err):
		return resize.Step{} // The cached pod was stale.
	case step.GivesUp:
		return resize.Step{Obstacle: "The node can never hold the resize, and taking it back has failed. " + refusal(err), GivesUp: isHopeless(err)}
	default:
		logger.Warnf(ctx, "flyte-oom: cannot resize %s: %v", node.PodName(p.node.Task), err)
		return resize.Step{Obstacle: refusal(err), GivesUp: isHopeless(err)}
	}
}

func (p inPlace) Lower(ctx context.Context, request int64) (wait time.Duration) {
	p.lowered, wait = p.plugin.lowerer.Lower(ctx, p.workload.PrimaryPod(), p.workload.Primary(), request)
	return wait
}

// news returns what the user has not been told yet, if anything.
func (p inPlace) news(story report.Story) string {
	if p.lowered {
		p.plugin.metrics.Resize(story, report.ResizeLowered)
	}
	step := story.Resize
	if step == nil {
		return ""
	}
	name := node.PodName(p.node.Task)
	if step.Obstacle != "" {
		p.plugin.resizer.Obstruct(name, step.Obstacle, step.GivesUp)
	}
	switch {
	case p.plugin.resizer.Tell(name, step.Reason):
		p.plugin.metrics.Resize(story, report.ResizeAsked)
		return step.Reason
	case p.plugin.resizer.Tell(name, step.Obstacle):
		p.plugin.metrics.Resize(story, report.ResizeHindered)
		return step.Obstacle + ". The pod runs on"
	default:
		return ""
	}
}

// isHopeless tells a cluster or a pod that cannot do it from a quota or a role, which may change.
func isHopeless(err error) bool {
	return apierrors.IsNotFound(err) || apierrors.IsMethodNotSupported(err) || apierrors.IsInvalid(err) ||
		apierrors.HasStatusCause(err, "NodeCapacity") || apierrors.HasStatusCause(err, "UnsupportedPlatform")
}

// refusal leaves out what changes from one try to the next, so that the user is told once.
func refusal(err error) string {
	var status apierrors.APIStatus
	switch {
	case !errors.As(err, &status) || status.Status().Code >= 429:
		return "The API server did not answer the resize"
	case status.Status().Reason == metav1.StatusReasonNotFound || status.Status().Reason == metav1.StatusReasonMethodNotAllowed:
		return "This cluster cannot resize a running pod, which takes Kubernetes 1.33"
	default:
		return "The cluster refused the resize: " + quotaUse.ReplaceAllString(status.Status().Message, "")
	}
}

var quotaUse = regexp.MustCompile(` used: \S+`)
