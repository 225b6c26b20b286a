package e2e_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/flow"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
)

// rejectStatusWrites puts a proxy before the API server that fails every other write to a workflow.
// It returns the configuration that sends propeller through it.
func rejectStatusWrites(t *testing.T) (config string, rejected *atomic.Int32) {
	var writes atomic.Int32
	rejected = &atomic.Int32{}
	return throughAProxy(t, func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/flyteworkflows/") && writes.Add(1)%2 == 1 {
			rejected.Add(1)
			http.Error(w, "etcd is busy", http.StatusInternalServerError)
			return true
		}
		return false
	}), rejected
}

// breakStore swaps the metadata store for one in which each file is a directory, so that reading it
// fails. So do the files that the end of the pod's attempt needs.
func (s site) breakStore(t *testing.T, pod *v1.Pod) (mend func()) {
	root, broken := s.Path("file://flyte"), t.TempDir()
	healthy, err := os.Readlink(root)
	require.NoError(t, err)
	require.NoError(t, fs.WalkDir(os.DirFS(healthy), ".", func(path string, _ fs.DirEntry, err error) error {
		if filepath.Base(path) == "inputs.pb" {
			// Stock Flyte fails a task for good if it cannot read these at launch.
			return cmp.Or(err, os.Link(filepath.Join(healthy, path), filepath.Join(broken, path)))
		}
		return cmp.Or(err, os.MkdirAll(filepath.Join(broken, path), 0o700))
	}))
	for _, name := range []string{"futures.pb", "flyte-oom.json"} {
		require.NoError(t, os.MkdirAll(filepath.Join(broken, strings.TrimPrefix(argument(pod, outputPrefix), "file://flyte"),
			name), 0o700))
	}
	pointAt := func(dir string) {
		require.NoError(t, cmp.Or(os.Symlink(dir, root+".next"), os.Rename(root+".next", root)))
	}
	pointAt(broken)
	return func() { pointAt(healthy) }
}

func TestTheCountAndSizeSurviveFaults(t *testing.T) {
	t.Parallel()
	task := flow.Task{Retries: 6, Policy: "factor=2"}
	oneElement := func() flow.Workflow {
		step := flow.Map(task, 1)
		step.Node.Metadata.Timeout = durationpb.New(time.Hour) // Only the element is to time out.
		return flow.Sequence(step)
	}
	for kind, workflow := range map[string]func() flow.Workflow{"plain node": task.Workflow, "map element": oneElement} {
		for _, fault := range []string{"kill -9", "rejected status writes", "store outage"} {
			t.Run(kind+" under "+fault, func(t *testing.T) {
				t.Parallel()
				runFaultSequence(t, workflow(), fault)
			})
		}
	}
}

func attemptOf(pod *v1.Pod) int {
	attempt, _ := strconv.Atoi(pod.Name[strings.LastIndex(pod.Name, "-")+1:])
	return attempt
}

func runFaultSequence(t *testing.T, workflow flow.Workflow, fault string) {
	configs := []string{
		"propeller: {max-workflow-retries: 1000, queue: {queue: {type: maxof, base-delay: 10ms, max-delay: 200ms}}}",
	}
	if fault == "rejected status writes" {
		config, rejected := rejectStatusWrites(t)
		configs = append(configs, config)
		defer func() { assert.Greater(t, rejected.Load(), int32(6)) }()
	}
	s := newSite(t, configs...)
	const timeout, deletion = 1, 3
	attempts := []struct {
		script      kubelet.Script
		size, count string
	}{
		{script: kubelet.OOMKilled, size: "100Mi", count: "0"},
		timeout: {script: kubelet.Running, size: "200Mi", count: "1"},
		{script: s.raises("ValueError: try again", core.ContainerError_RECOVERABLE), size: "200Mi", count: "1"},
		deletion: {script: kubelet.Pending, size: "200Mi", count: "1"},
		{script: kubelet.Preempted, size: "200Mi", count: "1"},
		{script: kubelet.OOMKilled, size: "200Mi", count: "1"},
		{script: kubelet.Succeeded, size: "400Mi", count: "2"},
	}

	// A pod waits until the test has set up the fault. A repeated round may create it a second time.
	var ready, released atomic.Int32
	e := s.launch(t, cluster.Run{Workflow: workflow, Script: func(pod *v1.Pod) *v1.PodStatus {
		attempt := min(attemptOf(pod), len(attempts)-1)
		status := attempts[attempt].script(pod)
		ready.Store(int32(attempt) + 1)
		for int(released.Load()) <= attempt && t.Context().Err() == nil {
			time.Sleep(10 * time.Millisecond)
		}
		if attempt == deletion {
			_ = s.Kube.CoreV1().Pods(s.Namespace).Delete(t.Context(), pod.Name, metav1.DeleteOptions{})
		}
		return status
	}})
	for attempt := range attempts {
		s.await(t, fmt.Sprintf("attempt %d", attempt), func() bool {
			return int(ready.Load()) > attempt || s.Admin.End(e.name) != nil
		})
		current := configs
		if attempt == timeout {
			current = append(current, "propeller: {node-config: {default-deadlines: {node-execution-deadline: 5s}}}")
		}
		if attempt == timeout || attempt == timeout+1 {
			s.restart(t, current...)
		}
		mend := func() {}
		if fault == "store outage" {
			mend = s.breakStore(t, e.pod(len(e.pods())-1))
		}
		released.Add(1)
		switch fault {
		case "kill -9":
			s.restart(t, current...)
		case "store outage":
			time.Sleep(1200 * time.Millisecond) // Long enough for some rounds to meet it.
		}
		mend()
	}

	pods := e.succeeds().pods()
	assert.Equal(t, fault == "store outage", strings.Contains(s.Propeller.Log(), "unexpected directory"))
	require.Equal(t, len(attempts)-1, attemptOf(pods[len(pods)-1].Pod))
	for _, pod := range pods {
		want, container := attempts[attemptOf(pod.Pod)], pod.Spec.Containers[0]
		assert.Equal(t, want.size, limit(container), pod.Name)
		assert.Equal(t, want.count, env(container, "FLYTE_OOM_COUNT"), pod.Name)
	}
}

func (s site) recordPath(pod *v1.Pod) string {
	return filepath.Join(s.Path(argument(pod, outputPrefix)), "flyte-oom.json")
}

func TestAnElementWaitsForItsRecord(t *testing.T) {
	t.Parallel()
	// With so few retries of the workflow, an error from the plugin would end it.
	s := newSite(t, "propeller: {max-workflow-retries: 1}")
	for name, death := range map[string]kubelet.Script{
		"kill": kubelet.OOMKilled, "exception": s.raises("MemoryError", core.ContainerError_NON_RECOVERABLE),
	} {
		t.Run(name, func(t *testing.T) {
			e := s.launch(t, cluster.Run{
				Workflow: flow.Sequence(flow.Map(growing, 1)), Script: inTurn(kubelet.Pending, kubelet.Succeeded),
			})
			waits := func() int { return strings.Count(s.Propeller.Log(), "waiting for the metadata store") }
			before, obstacle := waits(), s.recordPath(e.pod(0))
			require.NoError(t, os.MkdirAll(obstacle, 0o700))
			e.report(e.pod(0), death)
			s.await(t, "several failed writes", func() bool { return waits() > before+3 })
			require.NoError(t, os.Remove(obstacle))
			assert.Equal(t, []string{"100Mi", "200Mi"}, e.succeeds().sizes())
		})
	}
}

func TestEditedRecords(t *testing.T) {
	t.Parallel()
	s := newSite(t, "plugins: {oom: {max-memory: 1Gi}}")
	for name, c := range map[string]struct {
		record, platformLimit, wantSize, wantNote string
	}{
		"above the operator's ceiling": {
			record: `{"v":1,"ooms":1,"sizes":[{"request":"7Ei","limit":"7Ei"}]}`, wantSize: "1Gi",
		},
		"above the platform's ceiling": {
			record: `{"v":1,"ooms":1,"sizes":[{"request":"9Gi"}]}`, platformLimit: "500Mi", wantSize: "500Mi",
		},
		"below the declared size": {
			record: `{"v":1,"ooms":1,"sizes":[{"request":"1Mi","limit":"1Mi"}]}`, wantSize: "100Mi",
		},
		"unreadable": {record: "\x1b[2J{", wantSize: "100Mi", wantNote: "the OOM record is unreadable"},
		"newer":      {record: `{"v":2,"sizes":7}`, wantSize: "100Mi", wantNote: "from a newer flyte-oom"},
	} {
		run := func(t *testing.T, workflow flow.Workflow, edit func(execution)) {
			e := s.launch(t, cluster.Run{
				Workflow: workflow, PlatformLimit: c.platformLimit, Script: inTurn(kubelet.Pending, kubelet.Succeeded),
			})
			e.pod(0)
			edit(e)
			e.report(e.pod(0), kubelet.Preempted)
			assert.Equal(t, []string{"100Mi", c.wantSize}, e.succeeds().sizes())
			events := e.comparable(e.Admin.TaskEvents(e.name))
			if c.wantNote == "" {
				assert.NotContains(t, events, "going on without it", "the record is readable")
				return
			}
			assert.Contains(t, events, c.wantNote)
			assert.Contains(t, s.Propeller.Log(), c.wantNote)
		}
		t.Run(name+" in the node status", func(t *testing.T) {
			run(t, growing.Workflow(), func(e execution) {
				s.await(t, "the launch to be stored", func() bool {
					status := e.workflow().Status.NodeStatus["n0"]
					return status != nil && status.TaskNodeStatus != nil
				})
				quoted, err := json.Marshal(c.record)
				require.NoError(t, err)
				patch := fmt.Appendf(nil, `{"status":{"nodeStatus":{"n0":{"branchStatus":{"phase":1,"finalNodeId":%s}}}}}`, quoted)
				_, err = s.Flyte.FlyteworkflowV1alpha1().FlyteWorkflows(s.Namespace).Patch(t.Context(), e.name,
					types.MergePatchType, patch, metav1.PatchOptions{})
				require.NoError(t, err)
			})
		})
		t.Run(name+" in the store", func(t *testing.T) {
			run(t, flow.Sequence(flow.Map(growing, 1)), func(e execution) {
				path := s.recordPath(e.pod(0))
				require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
				require.NoError(t, os.WriteFile(path, []byte(c.record), 0o600))
			})
		})
	}
}

func TestSwitchingToStockAndBack(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	task := flow.Task{Retries: 5, Policy: "factor=2"}
	runs := []execution{
		s.launch(t, cluster.Run{Workflow: task.Workflow(), Script: kubelet.Pending}),
		s.launch(t, cluster.Run{Workflow: flow.Sequence(flow.Map(task, 1)), Script: kubelet.Pending}),
	}
	for attempt, step := range []struct {
		plugins string
		script  kubelet.Script
	}{
		{plugins: "{}", script: kubelet.OOMKilled}, {plugins: stockOnly, script: kubelet.Preempted},
		{plugins: "{}", script: kubelet.Preempted}, {plugins: "{}", script: kubelet.OOMKilled},
		{plugins: stockOnly, script: kubelet.Succeeded},
	} {
		for _, e := range runs {
			e.pod(attempt)
		}
		s.restart(t, step.plugins)
		for _, e := range runs {
			e.report(e.pod(attempt), step.script)
		}
	}
	for _, e := range runs {
		assert.Equal(t, []string{"100Mi", "200Mi", "100Mi", "200Mi", "400Mi"}, e.succeeds().sizes())
	}
}
