package e2e_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
	"github.com/flyte-oom/flyte-oom/internal/testaid/promise"
)

// TestTheModelOfThePromiseMatchesPropeller plays draws on both, and compares each pod and the end.
//
// The model's node answers at once, and the host's may not. So no draw depends on the host's speed: either
// no pod waits for a node and propeller is patient, or no pod that it times is meant to start.
func TestTheModelOfThePromiseMatchesPropeller(t *testing.T) {
	t.Parallel()
	const drawsEach, most = 12, 2500 * idl.Mi
	seed := uint64(0)
	for _, c := range []struct {
		by                   string
		sharedRetries, waits bool
	}{
		{}, {by: "LimitRange", sharedRetries: true}, {by: "memory"}, {by: "webhook"},
		{waits: true}, {by: "LimitRange", sharedRetries: true, waits: true},
	} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			s, admission := idleSite(t), promise.Admission{By: c.by, Most: most}
			s.admit(t, admission)
			configs := []string{fmt.Sprintf("propeller: {node-config: {ignore-retry-cause: %t}}", c.sharedRetries)}
			if c.waits {
				configs = append(configs, impatient)
			}
			s.restart(t, configs...)

			checks := map[string]func(*testing.T){}
			for len(checks) < drawsEach {
				seed++
				// The model's hours cannot be played, and admission is the same for a whole site.
				draw := promise.NewDraw(seed)
				draw.Task.Timeout, draw.Policy = 0, strings.Replace(draw.Policy, "delay=4m", "delay=0s", 1)
				draw.Cluster.Free, draw.Cluster.UnschedulableTimeout = 0, time.Minute
				draw.Cluster.Admission, draw.Cluster.IgnoreRetryCause = admission, c.sharedRetries
				// These have tests of their own.
				draw.Cluster.NarrowMaps = false
				draw.Cluster.NodeDisk, draw.Cluster.DiskAdmission = 0, promise.Admission{}
				draw.Input, draw.Task.Checkpoints, draw.Cluster.Mixed, draw.LateHistory = 0, false, false, false
				if shapes[string(draw.Task.Place)] == nil ||
					slices.Contains(slices.Concat(draw.Mishaps, draw.TryMishaps), promise.Deletion) {
					continue
				}
				want, err := promise.Play(draw, draw.Policy+","+draw.Learn, nil)
				require.NoError(t, err)
				waits, startsTimed := waitsIn(draw, want)
				// A draw with one pod shows little. Stock waits for ever for a node, or for a quota on plain memory.
				if len(want.Pods) > 1 && want.End != promise.Stuck && waits == c.waits && (!waits || !startsTimed) {
					name := fmt.Sprint("draw", seed)
					checks[name] = s.play(t, name, draw, want)
				}
			}
			for name, check := range checks {
				t.Run(name, check)
			}
		})
	}
}

func (s site) admit(t *testing.T, admission promise.Admission) {
	switch most := idl.FormatMemory(admission.Most); admission.By {
	case "LimitRange":
		s.limitContainersTo(t, most)
	case "memory":
		s.limitPodsTo(t, v1.ResourceMemory, most)
	case "webhook":
		s.denyPodsAbove(t, most, metav1.StatusReasonForbidden)
	}
}

// waitsIn reports whether a pod gets no node, and whether one starts whose wait the plugin would time.
func waitsIn(draw promise.Draw, played promise.Result) (waits, startsTimed bool) {
	for _, pod := range played.Pods {
		var request int64
		for _, size := range pod.Sizes.Of(sizing.Memory) {
			request += size.Request
		}
		if node := draw.Cluster.NodeSize; node > 0 && request > node {
			waits = true
		} else if pod.Chosen() && (!pod.HasLess() || pod.AtLaunch()[sizing.Primary].Limit > pod.Declared.Limit) {
			startsTimed = true
		}
	}
	return waits, startsTimed
}

// play starts a draw, and returns the check of its result.
func (s site) play(t *testing.T, name string, draw promise.Draw, want promise.Result) func(*testing.T) {
	task := withSidecar(t, draw.Policy+","+draw.Learn, func(spec *v1.PodSpec) {
		*spec = draw.Task.PodSpec()
		spec.Containers[0].Command = []string{"task", "{{.outputPrefix}}"}
	})
	task.Name, task.Retries = name, uint32(draw.Task.Retries)
	s.writeHistory(t, name, draw.Task.Declared.Limit, draw.History...)

	var mu sync.Mutex
	world := promise.World{Draw: draw}
	e := s.launch(t, cluster.Run{Workflow: shapes[string(draw.Task.Place)](task),
		PlatformDisk:  idl.FormatMemory(draw.Cluster.PlatformDisk),
		PlatformLimit: idl.FormatMemory(draw.Cluster.PlatformLimit), Script: func(pod *v1.Pod) *v1.PodStatus {
			mu.Lock()
			defer mu.Unlock()
			if wait, _ := world.Pending(pod); wait > 0 {
				return unschedulable(pod)
			}
			ending := world.Run(pod, time.Now(), promise.Folders{})
			if ending.Raised != nil {
				s.writeOutput(pod, "error.pb", &core.ErrorDocument{Error: ending.Raised})
			}
			return &ending.Status
		}})
	return func(t *testing.T) {
		e.t = t
		var wantSizes, sizes []string
		for _, pod := range want.Pods {
			wantSizes = append(wantSizes, fmt.Sprint(inBytes(pod.Sizes)))
		}
		succeeded := e.end().GetPhase() == core.WorkflowExecution_SUCCEEDED
		for _, pod := range slices.CompactFunc(e.pods(), func(a, b kubelet.Sighting) bool { return a.Name == b.Name }) {
			sizes = append(sizes, fmt.Sprint(inBytes(workload.OfPod(pod.Pod, "primary").Launched().Sizes)))
		}
		assert.Equal(t, wantSizes, sizes, "%+v\n%s\n%s", draw, want.Story, e.reasons())
		assert.Equal(t, want.End == promise.Succeeded, succeeded)
	}
}

func inBytes(sizes sizing.Sizes) (all []int64) {
	for _, id := range sizes.IDs() {
		all = append(all, sizes[id].Request, sizes[id].Limit)
	}
	return all
}
