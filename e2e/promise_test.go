package e2e_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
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
	"github.com/flyte-oom/flyte-oom/internal/decision/facts"
	"github.com/flyte-oom/flyte-oom/internal/decision/stamp"
	"github.com/flyte-oom/flyte-oom/internal/promise"
)

// TestTheModelOfThePromiseMatchesPropeller plays draws on both, and compares each pod and the end.
func TestTheModelOfThePromiseMatchesPropeller(t *testing.T) {
	t.Parallel()
	const drawsEach = 15
	seed := uint64(0)
	for _, admission := range []promise.Admission{{}, {By: "LimitRange", Most: 2500 * idl.Mi}, {By: "memory", Most: 2500 * idl.Mi}, {By: "webhook", Most: 2500 * idl.Mi}} {
		s := idleSite(t)
		switch most := idl.FormatMemory(admission.Most); admission.By {
		case "LimitRange":
			s.limitContainersTo(t, most)
		case "memory":
			s.limitPodsTo(t, v1.ResourceMemory, most)
		case "webhook":
			s.denyPodsAbove(t, most, metav1.StatusReasonForbidden)
		}
		sharedRetries := admission.By == "LimitRange"
		s.restart(t, fmt.Sprintf("{plugins: {oom: {unschedulable-timeout: 4s}}, propeller: {node-config: {ignore-retry-cause: %t}}}", sharedRetries))

		var checks []func()
		for len(checks) < drawsEach {
			seed++
			// The model's hours cannot be played, and admission is the same for a whole site.
			draw := promise.NewDraw(seed)
			draw.Task.Timeout, draw.Policy = 0, strings.Replace(draw.Policy, "delay=4m", "delay=0s", 1)
			draw.Cluster.Free, draw.Cluster.UnschedulableTimeout = 0, time.Minute
			draw.Cluster.Admission, draw.Cluster.IgnoreRetryCause = admission, sharedRetries
			want, err := promise.Play(draw, draw.Policy+","+draw.Learn, promise.Production)
			require.NoError(t, err)
			// A draw with one pod shows little. Stock waits for ever for a node, or for a quota on plain memory.
			if len(want.Pods) > 1 && want.End != promise.Stuck {
				checks = append(checks, s.play(t, fmt.Sprint("draw", seed), draw, want))
			}
		}
		for _, check := range checks {
			check()
		}
		s.Propeller.Kill()
	}
}

// play starts a draw, and returns the check of its result.
func (s site) play(t *testing.T, name string, draw promise.Draw, want promise.Result) func() {
	task := withSidecar(t, draw.Policy+","+draw.Learn, func(spec *v1.PodSpec) {
		*spec = draw.Task.PodSpec()
		spec.Containers[0].Command = []string{"task", "{{.outputPrefix}}"}
	})
	task.Name, task.Retries = name, uint32(draw.Task.Retries)
	s.writeHistory(t, name, draw)
	shape := map[bool]string{false: "node", true: "element"}[draw.Task.IsElement]

	var mu sync.Mutex
	world := promise.World{Draw: draw}
	e := s.launch(t, cluster.Run{Workflow: shapes[shape](task), PlatformLimit: idl.FormatMemory(draw.Cluster.PlatformLimit), Script: func(pod *v1.Pod) *v1.PodStatus {
		mu.Lock()
		defer mu.Unlock()
		if wait, _ := world.Pending(pod); wait > 0 {
			return unschedulable(pod)
		}
		ending := world.Run(pod, time.Now())
		if ending.Raised != nil {
			s.writeOutput(pod, "error.pb", &core.ErrorDocument{Error: ending.Raised})
		}
		return &ending.Status
	}})
	return func() {
		var wantSizes, sizes []string
		for _, pod := range want.Pods {
			wantSizes = append(wantSizes, fmt.Sprint(inBytes(pod.Sizes)))
		}
		succeeded := e.end().GetPhase() == core.WorkflowExecution_SUCCEEDED
		for _, pod := range slices.CompactFunc(e.pods(), func(a, b kubelet.Sighting) bool { return a.Name == b.Name }) {
			sizes = append(sizes, fmt.Sprint(inBytes(stamp.Sizes("", "primary", &pod.Spec))))
		}
		assert.Equal(t, wantSizes, sizes, "%s: %+v\n%s\n%s", name, draw, want.Story, e.reasons())
		assert.Equal(t, want.End == promise.Succeeded, succeeded, name)
	}
}

func inBytes(sizes facts.Sizes) (all []int64) {
	for _, id := range sizes.IDs() {
		all = append(all, sizes[id].Request, sizes[id].Limit)
	}
	return all
}

func (s site) writeHistory(t *testing.T, task string, draw promise.Draw) {
	var observations []map[string]any
	for i, seen := range draw.History {
		observations = append(observations, map[string]any{"id": fmt.Sprint(i), "at": time.Now().UnixMilli(), "outcome": seen.Outcome, "size": seen.Size, "peak": seen.Peak})
	}
	content, err := json.Marshal(map[string]any{"version": 1, "observations": observations})
	require.NoError(t, err)
	path := s.historyPath(task, draw.Task.Declared.Limit)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, content, 0o600))
}

func (s site) historyPath(task string, declared int64) string {
	name := sha256.Sum256([]byte(task))
	return s.Path(fmt.Sprintf("%s/examples/development/%x-%d.json", historyDir, name[:12], declared))
}
