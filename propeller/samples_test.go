package propeller

import (
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	metricsv1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"
	metrics "k8s.io/metrics/pkg/client/clientset/versioned/typed/metrics/v1beta1"
	"k8s.io/utils/clock"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/flyte-oom/flyte-oom/propeller/internal/follower"
)

const learnsBoth = "learn=request,learn-cpu=true"

// metricsRig has a stand-in for the metrics API, whose answers are constructed.
type metricsRig struct {
	*rig
	clock withoutTicks

	mu sync.Mutex
	// uses has the memory of each pod that the API knows. Each uses 200m of CPU.
	uses map[string]string
	// status replaces the answer, and frozenAt the date of its samples.
	status   int
	hangs    bool
	frozenAt time.Time
	calls    int
}

// withoutTicks leaves all sampling to the test.
type withoutTicks struct{ *clocktesting.FakeClock }

func (withoutTicks) NewTicker(interval time.Duration) clock.Ticker {
	return clocktesting.NewFakeClock(time.Time{}).NewTicker(interval)
}

func newMetricsRig(t testing.TB) *metricsRig {
	r := &metricsRig{rig: oomRig(t), uses: map[string]string{}}
	r.clock.FakeClock = clocktesting.NewFakeClock(time.Now())
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	r.plugin.(*oomPlugin).follower = follower.Start(t.Context(), fromMetricsAPI(follower.MetricsAPI{
		Timeout: time.Second,
		Connect: func() (*metrics.MetricsV1beta1Client, error) {
			return metrics.NewForConfig(&rest.Config{Host: server.URL})
		},
	}), r.clock)
	return r
}

func (r *metricsRig) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls++
	if r.hangs {
		<-request.Context().Done()
		return
	}
	if r.status != 0 {
		w.WriteHeader(r.status)
		return
	}
	list := metricsv1.PodMetricsList{}
	for name, memory := range r.uses {
		at := r.frozenAt
		if at.IsZero() {
			at = r.clock.Now()
		}
		list.Items = append(list.Items, metricsv1.PodMetrics{
			ObjectMeta: metav1.ObjectMeta{Namespace: "namespace", Name: name}, Timestamp: metav1.NewTime(at),
			Containers: []metricsv1.ContainerMetrics{{Name: name, Usage: v1.ResourceList{
				v1.ResourceMemory: resource.MustParse(memory), v1.ResourceCPU: resource.MustParse("200m"),
			}}},
		})
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(list)
}

func (r *metricsRig) change(edit func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	edit()
}

// starts returns a task whose pod runs with the given use, and is followed.
func (r *metricsRig) starts(use string) *fakeTask {
	task := r.task(learnsBoth, false)
	r.round(task)
	r.setPod(task, v1.PodRunning, running)
	r.kube.pods[task.name].ResourceVersion = "1"
	r.round(task)
	r.change(func() { r.uses[task.name] = use })
	return task
}

// samples lets so many intervals pass, each with its call.
func (r *metricsRig) samples(count int) {
	for range count {
		r.clock.Step(metricsInterval)
		r.plugin.(*oomPlugin).follower.Sample(r.ctx)
	}
}

func (r *metricsRig) succeeds(task *fakeTask) core.PhaseInfo {
	r.setPod(task, v1.PodSucceeded, exited(0, "Completed"))
	phase := r.round(task)
	require.NoError(r, r.plugin.Finalize(r.ctx, task))
	return phase
}

// next returns the requests of a new task, and the reasons in its first event.
func (r *metricsRig) next() (requests, reasons string) {
	task := r.task(learnsBoth, false)
	reasons = fmt.Sprint(r.round(task).Info().AdditionalReasons)
	resources := r.container(task).Resources
	assert.Equal(r, "100Mi 1", fmt.Sprint(resources.Limits.Memory(), " ", resources.Limits.Cpu()))
	return fmt.Sprint(resources.Requests.Memory(), " ", resources.Requests.Cpu()), reasons
}

func TestTheMetricsAPITeachesBothRequests(t *testing.T) {
	r := newMetricsRig(t)
	for range 5 {
		task := r.starts("10Mi")
		r.samples(2)
		assert.Equal(t, "200m", reportIn(r.succeeds(task)).CPUUsed)
	}
	requests, reasons := r.next()
	assert.Equal(t, "64Mi 314m", requests)
	assert.Contains(t, reasons, "Requesting 314m CPU of the declared 1")

	r.starts("90Mi")
	r.samples(1)
	requests, _ = r.next()
	assert.Equal(t, "90Mi 314m", requests, "a new pod covers what a running one uses")
}

func TestNoCallIsMadeWhileNoPodNeedsOne(t *testing.T) {
	r := newMetricsRig(t)
	for _, policy := range []string{"", "enabled=false"} {
		plain := r.task(policy, false)
		r.round(plain)
		r.setPod(plain, v1.PodRunning, running)
		r.round(plain)
	}
	r.round(r.task("retries=3", false)) // Its pod is pending.
	r.samples(3)
	assert.Zero(t, r.calls)
}

func TestATroubledMetricsAPIGivesNoPeak(t *testing.T) {
	for name, c := range map[string]struct {
		trouble func(*metricsRig)
		samples int
		told    string
	}{
		"absent": {trouble: func(r *metricsRig) {
			r.status = http.StatusNotFound
		}, samples: 2, told: "install metrics-server"},
		"forbidden": {trouble: func(r *metricsRig) { r.status = http.StatusForbidden }, samples: 2, told: "deploy/rbac.yaml"},
		"slow":      {trouble: func(r *metricsRig) { r.hangs = true }, samples: 1, told: "does not answer"},
		"stale":     {trouble: func(r *metricsRig) { r.frozenAt = r.clock.Now() }, samples: 20, told: "no run has a peak"},
	} {
		t.Run(name, func(t *testing.T) {
			var logged lockedBuffer
			log.SetOutput(&logged)
			t.Cleanup(func() { log.SetOutput(os.Stderr) })
			r := newMetricsRig(t)
			task := r.starts("10Mi")
			r.change(func() { c.trouble(r) })
			r.samples(c.samples)
			ended := r.succeeds(task)
			assert.Equal(t, core.PhaseSuccess, ended.Phase())
			requests, reasons := r.next()
			assert.Equal(t, "99Mi 1", requests)
			assert.Contains(t, reasons, c.told)
			if name != "stale" {
				assert.Contains(t, fmt.Sprint(reportIn(ended).Notes), c.told)
				assert.Equal(t, 1, strings.Count(logged.String(), c.told))
			}
		})
	}
}

type lockedBuffer struct {
	sync.Mutex
	strings.Builder
}

func (b *lockedBuffer) Write(text []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.Builder.Write(text)
}

func TestARunWithAGapGivesNoPeak(t *testing.T) {
	for name, gap := range map[string]func(*metricsRig, *fakeTask){
		"while the API is down": func(r *metricsRig, _ *fakeTask) {
			r.change(func() { r.status = http.StatusServiceUnavailable })
			r.samples(20)
			r.change(func() { r.status = 0 })
		},
		"across a restart": func(r *metricsRig, task *fakeTask) {
			p := r.plugin.(*oomPlugin)
			p.follower = follower.Start(r.Context(), p.follower.Config, r.clock)
			r.round(task)
		},
	} {
		r := newMetricsRig(t)
		task := r.starts("10Mi")
		r.samples(3)
		gap(r, task)
		r.samples(3)
		assert.Empty(t, reportIn(r.succeeds(task)).CPUUsed, name)
		requests, _ := r.next()
		assert.Equal(t, "99Mi 1", requests, name)
	}
}

func TestAPodThatMayBeLoweredIsSafeFromKarpenter(t *testing.T) {
	const key = "karpenter.sh/do-not-disrupt"
	for policy, want := range map[string]string{"learn=request": "true", "learn=raise": "", "retries=3": ""} {
		r := oomRig(t)
		task := r.task(policy, false)
		r.round(task)
		assert.Equal(t, want, r.kube.pods[task.name].Annotations[key], policy)
	}
	r := oomRig(t)
	task := r.task("learn=request", false)
	task.template.Metadata.Metadata.Annotations[key] = "false"
	r.round(task)
	assert.Equal(t, "false", r.kube.pods[task.name].Annotations[key])
}
