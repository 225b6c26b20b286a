package propeller

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/usage"
	"github.com/flyte-oom/flyte-oom/propeller/internal/follower"
)

// resizingRig has running tasks of 100Mi. The first holds 95Mi, the second did so minutes ago, and the rest hold 50Mi.
type resizingRig struct {
	*rig
	running []*fakeTask
	clock   *clocktesting.FakeClock
	queries atomic.Int64
	woken   chan types.NamespacedName
}

func newResizingRig(t testing.TB, pods int) *resizingRig {
	r := &resizingRig{
		rig: oomRig(t), clock: clocktesting.NewFakeClock(time.Now()), woken: make(chan types.NamespacedName, pods),
	}
	prometheus := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		r.queries.Add(1)
		var series []string
		for i, task := range r.running {
			held, at := 95<<20, r.clock.Now().Unix()
			if i == 1 {
				at -= 180
			} else if i > 1 {
				held = 50 << 20
			}
			const format = `{"metric":{"namespace":"namespace","pod":%[1]q,"container":%[1]q,"unit":%[2]q},"value":[1,"%[3]d"]}`
			series = append(series, fmt.Sprintf(format, task.name, "bytes", held), fmt.Sprintf(format, task.name, "seconds", at))
		}
		_, _ = fmt.Fprintf(w, `{"status":"success","data":{"resultType":"vector","result":[%s]}}`, strings.Join(series, ","))
	}))
	t.Cleanup(prometheus.Close)
	config := usage.NewConfig()
	config.Address = prometheus.URL
	prometheusClient, err := usage.NewClient(config)
	require.NoError(t, err)
	r.plugin.(*oomPlugin).whyNoResize = ""
	r.plugin.(*oomPlugin).follower = follower.Start(t.Context(), follower.Config{
		Source: prometheusClient, Kind: sizing.Prometheus, Interval: config.Interval, Failed: func(error, bool) {},
		Wake: func(workflow types.NamespacedName) { r.woken <- workflow },
	}, r.clock)

	for range pods {
		task := r.task("resize=true", false)
		r.round(task)
		r.setPod(task, v1.PodRunning, running)
		pod := r.kube.pods[task.name]
		pod.ResourceVersion, pod.Status.ContainerStatuses[0].Resources = "1", &pod.Spec.Containers[0].Resources
		r.round(task)
		r.running = append(r.running, task)
	}
	return r
}

// interval lets one pass, and gives each task a round. It returns what the first task was told.
func (r *resizingRig) interval() (told []core.ReasonInfo) {
	r.clock.Step(usage.NewConfig().Interval)
	<-r.woken
	for i, task := range r.running {
		if i == 0 {
			told = r.patchedRound(task)
		} else {
			r.round(task)
		}
	}
	return told
}

func TestAResizeThatFailsIsToldOnce(t *testing.T) {
	for want, err := range map[string]error{
		"cannot patch resource": apierrors.NewForbidden(v1.Resource("pods"), "p",
			errors.New(`cannot patch resource "pods/resize"`)),
		"did not answer": context.DeadlineExceeded,
	} {
		r := newResizingRig(t, 3)
		r.kube.resizes.err = err
		told := r.interval()
		require.Len(t, told, 1)
		assert.Contains(t, told[0].Reason, want)
		assert.Empty(t, r.interval())
		assert.Equal(t, core.PhaseRunning, r.round(r.running[0]).Phase())
		assert.Equal(t, 2, r.kube.resizes.calls, "one for each fresh sample, and none for the stale one")
	}
}

func TestAResizeThatCanNeverWorkIsAskedForOnce(t *testing.T) {
	tooLarge := apierrors.NewForbidden(v1.Resource("pods"), "p",
		errors.New("node didn't have enough allocatable resources"))
	tooLarge.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: "NodeCapacity"}}
	for want, err := range map[string]error{
		"takes Kubernetes 1.33": apierrors.NewNotFound(v1.Resource("pods"), "p"), "enough allocatable": tooLarge,
	} {
		r := newResizingRig(t, 1)
		r.kube.resizes.err = err
		assert.Contains(t, r.interval()[0].Reason, want)
		assert.True(t, r.plugin.(*oomPlugin).attemptOf(r.running[0]).Get().GaveUp, want)
	}
}

func TestAPodThatKueueManagesIsNotResized(t *testing.T) {
	r := newResizingRig(t, 1)
	r.kube.pods[r.running[0].name].Labels = map[string]string{"kueue.x-k8s.io/managed": "true"}
	assert.Contains(t, r.interval()[0].Reason, "Kueue manages the pod")
	assert.Zero(t, r.kube.resizes.calls)
}

func TestTheKubeletsReasonIsQuoted(t *testing.T) {
	for _, condition := range []v1.PodCondition{
		{Type: v1.PodResizePending, Reason: v1.PodReasonInfeasible, Message: "swap is on"},
		{Type: v1.PodResizeInProgress, Reason: v1.PodReasonError, Message: "the runtime said no"},
	} {
		r := newResizingRig(t, 1)
		pod := r.kube.pods[r.running[0].name]
		pod.Status.ContainerStatuses[0].Resources = pod.Spec.Containers[0].Resources.DeepCopy()
		pod.Spec.Containers[0].Resources.Limits[v1.ResourceMemory] = resource.MustParse("200Mi")
		condition.Status = v1.ConditionTrue
		pod.Status.Conditions = []v1.PodCondition{condition}
		assert.Contains(t, r.patchedRound(r.running[0])[0].Reason, condition.Message)
	}
}

func TestAConflictDoesNotRewindThePhaseVersion(t *testing.T) {
	r := newResizingRig(t, 1)
	r.kube.resizes.err = context.DeadlineExceeded
	require.Len(t, r.interval(), 1)
	version := r.round(r.running[0]).Version()
	require.Positive(t, version)

	r.kube.resizes.err = apierrors.NewConflict(v1.Resource("pods"), "p", nil)
	assert.Empty(t, r.interval())
	require.Equal(t, 2, r.kube.resizes.calls)
	assert.Equal(t, version, r.round(r.running[0]).Version(), "Flyte drops the event of a version that it has sent")
}

func TestATakeBackThatTheClusterForbidsIsTriedOnce(t *testing.T) {
	r := newResizingRig(t, 1)
	r.kube.resizes.err = apierrors.NewInvalid(schema.GroupKind{Kind: "Pod"}, "p", nil)
	pod := r.kube.pods[r.running[0].name]
	pod.Status.ContainerStatuses[0].Resources = pod.Spec.Containers[0].Resources.DeepCopy()
	pod.Spec.Containers[0].Resources.Limits[v1.ResourceMemory] = resource.MustParse("200Mi")
	pod.Status.Conditions = []v1.PodCondition{
		{Type: v1.PodResizePending, Status: v1.ConditionTrue, Reason: v1.PodReasonInfeasible},
	}
	assert.Contains(t, r.patchedRound(r.running[0])[0].Reason, "can never hold the resize, and taking it back has failed")
	r.round(r.running[0])
	assert.Equal(t, 1, r.kube.resizes.calls)
}

// BenchmarkResize times one interval: its query, and a round of each task.
func BenchmarkResize(b *testing.B) {
	r := newResizingRig(b, 2000)
	for b.Loop() {
		r.interval()
	}
	require.EqualValues(b, b.N, r.queries.Load())
	require.Equal(b, b.N, r.kube.resizes.calls, "only one pod is near its limit")
	b.ReportMetric(float64(r.queries.Load())/float64(b.N), "queries/op")
	b.ReportMetric(float64(r.kube.resizes.calls)/float64(b.N), "patches/op")
}

func TestFinalizeClearsAnAttemptsState(t *testing.T) {
	r := newResizingRig(t, 1)
	r.interval()
	states := r.plugin.(*oomPlugin).attempts
	require.Equal(t, 1, states.Len())
	require.NoError(t, r.plugin.Finalize(r.ctx, r.running[0]))
	assert.Zero(t, states.Len())
}
