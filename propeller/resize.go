package propeller

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"time"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flytestdlib/logger"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-oom/flyte-oom/internal/decision/resize"
	"github.com/flyte-oom/flyte-oom/propeller/internal/attempt"
	"github.com/flyte-oom/flyte-oom/propeller/internal/report"
	"github.com/flyte-oom/flyte-oom/propeller/internal/resizer"
)

const resizeTimeout = 10 * time.Second

// whyNoResize is empty unless the policy asks for what cannot be done.
func whyNoResize(r *round) string {
	switch {
	case !r.policy.GetResize():
		return ""
	case !r.plugin.kind.IsPod():
		return "resize does not apply to tasks of the plugin " + r.plugin.id + ", so they grow only by a retry"
	case r.plugin.resizer == nil:
		return "resize needs plugins.oom.prometheus, so the task grows only by a retry"
	default:
		return ""
	}
}

// decideResize returns nil for a pod that is not to be resized.
func decideResize(r *round, s step) *resize.Step {
	spec := s.workload.Spec()
	if pod := spec.Pod(); r.plugin.resizer == nil || !r.policy.GetResize() || pod.Status.Phase != v1.PodRunning || pod.DeletionTimestamp != nil {
		return nil
	}
	// Without the stamp, later rounds could not tell that the pod has grown.
	if !spec.Stamp().Resizable && !r.observes() {
		return nil
	}
	running := resize.Pod{Attempt: s.attempt, Pod: spec.Pod(), Primary: spec.Primary().Name}
	news := r.plugin.resizer.Follow(resizer.Pod{
		Name: attempt.PodName(r.node.Task), Workflow: r.node.Task.TaskExecutionMetadata().GetOwnerID(),
		Triggers: running.Triggers(), Launched: s.launched, Started: s.wait.Started,
	})
	if news.GaveUp {
		return nil
	}
	decided := running.Decide(news.Samples)
	if news.IsDown {
		decided.Obstacle = cmp.Or(decided.Obstacle, "Prometheus does not answer, so the pod is not resized until it does")
	}
	return &decided
}

// commitResize never fails: the pod runs on whatever happens. It returns the news for the user, if any.
func commitResize(ctx context.Context, r *round, s step, told report.Round) string {
	decided, name := *s.resize, attempt.PodName(r.node.Task)
	if len(decided.Sizes) > 0 && r.acts() {
		switch err := patchSizes(ctx, r, s.workload.Spec().Pod(), decided); {
		case apierrors.IsConflict(err):
			return "" // The cached pod was stale.
		case err != nil && decided.GivesUp:
			decided.Obstacle, decided.GivesUp = "The node can never hold the resize, and taking it back has failed. "+refusal(err), apierrors.IsInvalid(err)
		case err != nil:
			logger.Warnf(ctx, "flyte-oom: cannot resize %s: %v", name, err)
			decided.Reason, decided.Obstacle = "", refusal(err)
		}
	}
	if decided.Obstacle != "" {
		r.plugin.resizer.Obstruct(name, decided.Obstacle, decided.GivesUp)
	}
	switch {
	case r.plugin.resizer.Tell(name, decided.Reason):
		if r.plugin.metrics.Resize(told, report.ResizeAsked); r.observes() {
			return observed + decided.Reason
		}
		return decided.Reason
	case r.plugin.resizer.Tell(name, decided.Obstacle):
		r.plugin.metrics.Resize(told, report.ResizeHindered)
		return decided.Obstacle + ". The pod runs on"
	default:
		return ""
	}
}

// versioned makes room for our events while a pod runs. Flyte sends one only for a new version of a phase, and
// the stock plugin does not know of ours.
func versioned(r *round, s step) core.Transition {
	phase := s.transition.Info()
	if phase.Phase() != core.PhaseRunning || r.node.LastPhase != core.PhaseRunning {
		return s.transition
	}
	version := max(phase.Version(), r.node.LastVersion)
	if s.reason != "" {
		version++
	}
	return core.DoTransition(phase.WithVersion(version))
}

func patchSizes(ctx context.Context, r *round, pod *v1.Pod, decided resize.Step) error {
	ctx, cancel := context.WithTimeout(ctx, resizeTimeout)
	defer cancel()
	patch := client.StrategicMergeFrom(pod, client.MergeFromWithOptimisticLock{})
	return r.plugin.kube.GetClient().SubResource("resize").Patch(ctx, decided.Applied(pod), patch)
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
