package e2e_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/flow"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/engine/learn"
)

const historyDir = "file://flyte/metadata/propeller/flyte-oom/history"

func (s site) writeHistory(t *testing.T, task string, declared int64, history ...learn.Observation) {
	var observations []map[string]any
	for i, seen := range history {
		observations = append(observations, map[string]any{
			"id": fmt.Sprint(
				i,
			),
			"at":      time.Now().UnixMilli(),
			"outcome": seen.Outcome,
			"size":    seen.Size,
			"peak":    seen.Peak.Bytes,
		})
	}
	content, err := json.Marshal(map[string]any{"version": 1, "observations": observations})
	require.NoError(t, err)
	path := s.historyPath(task, declared)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, content, 0o600))
}

func (s site) historyPath(task string, declared int64) string {
	name := sha256.Sum256([]byte(task))
	return s.Path(fmt.Sprintf("%s/examples/development/%x-%d.json", historyDir, name[:12], declared))
}

// storedSuccesses counts those in all history files.
func (s site) storedSuccesses() int {
	files, _ := filepath.Glob(s.Path(historyDir) + "/*/*/*.json")
	count := 0
	for _, file := range files {
		content, _ := os.ReadFile(file)
		count += strings.Count(string(content), `"succeeded"`)
	}
	return count
}

func (s site) sizesOf(t *testing.T, task flow.Task, script kubelet.Script) []string {
	t.Helper()
	return s.launch(t, cluster.Run{Workflow: task.Workflow(), Script: script}).succeeds().sizes()
}

// peaksAt returns a Script for a container that writes the peak line.
func peaksAt(mebibytes int) kubelet.Script {
	return func(pod *v1.Pod) *v1.PodStatus {
		status := kubelet.Succeeded(pod)
		status.ContainerStatuses[0].State.Terminated.Message = fmt.Sprintf("flyte-oom/peak-bytes=%d\n", mebibytes<<20)
		return status
	}
}

var peaksAt300Mi = peaksAt(300)

// teach gives a task enough peaks for its start to go all the way down.
func (s site) teach(t *testing.T, task flow.Task, script kubelet.Script) {
	s.launch(t, cluster.Run{Workflow: flow.Sequence(flow.Map(task, 5)), Script: script}).succeeds()
}

func TestRaiseStartsAtTheSizeThatWorked(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	task := flow.Task{Retries: 3, Policy: "learn=raise", Command: []string{s.Binary("hog"), "300"}}
	assert.Equal(t, []string{"100Mi", "200Mi", "400Mi"}, s.sizesOf(t, task, nil))
	assert.Equal(t, []string{"400Mi"}, s.sizesOf(t, task, nil))

	s.await(t, "the history to be stored", func() bool { return s.storedSuccesses() == 2 })
	s.restart(t)
	e := s.launch(t, cluster.Run{Workflow: task.Workflow()}).succeeds()
	assert.Equal(t, []string{"400Mi"}, e.sizes())
	assert.Contains(t, e.reasons(), "Starting with 400Mi, learnt from 2 runs")
	for _, ev := range e.Admin.TaskEvents(e.name) {
		assert.Equal(t, "learnt", reportIn(ev).Origin)
		assert.Equal(t, 2, reportIn(ev).LearntFromRuns)
	}

	other := s.launch(t, cluster.Run{Project: "other", Workflow: task.Workflow(), Script: kubelet.Succeeded})
	assert.Equal(t, []string{"100Mi"}, other.succeeds().sizes(), "another project has its own history")
	task.Memory = "150Mi"
	assert.Equal(t, []string{"150Mi"}, s.sizesOf(t, task, kubelet.Succeeded), "another declared size has its own history")
}

func TestLaterElementsLearnFromEarlierOnes(t *testing.T) {
	t.Parallel()
	step := flow.Map(flow.Task{Retries: 3, Policy: "learn=raise"}, 3)
	step.Node.GetArrayNode().ParallelismOption = &core.ArrayNode_Parallelism{Parallelism: 1}
	e := newSite(t).launch(t, cluster.Run{Workflow: flow.Sequence(step), Script: kubelet.Needs("300Mi")}).succeeds()
	assert.Equal(t, map[string][]string{
		"n0-0-n0": {"100Mi", "200Mi", "400Mi"}, "n0-0-n1": {"400Mi"}, "n0-0-n2": {"400Mi"},
	}, e.sizesByNode())
}

func TestLearningDoesNotFailATask(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	brokenBelow2Gi := func(failure kubelet.Script) kubelet.Script {
		return func(pod *v1.Pod) *v1.PodStatus {
			if limit(pod.Spec.Containers[0]) != "2Gi" {
				return failure(pod)
			}
			return kubelet.Succeeded(pod)
		}
	}
	for name, c := range map[string]struct {
		retries uint32
		policy  string
		failure kubelet.Script
		want    []string
	}{
		"one try below the declared size": {retries: 1, failure: kubelet.OOMKilled, want: []string{"341Mi", "2Gi"}},
		"only an OOM budget": {
			retries: 0, policy: "retries=1,factor=4", failure: kubelet.OOMKilled, want: []string{"341Mi", "2Gi"},
		},
		"any error gets the declared size": {
			retries: 3, policy: "only-oom=true", failure: s.raises("ValueError: no", core.ContainerError_NON_RECOVERABLE),
			want: []string{"341Mi", "2Gi"},
		},
		"so does exit 1": {
			retries: 3, policy: "only-oom=true", failure: kubelet.Crashed, want: []string{"341Mi", "2Gi"},
		},
		"no retry to spare": {retries: 0, failure: kubelet.OOMKilled, want: []string{"2Gi"}},
		"a ceiling below the declared": {
			retries: 5, policy: "limit=500Mi", failure: kubelet.OOMKilled, want: []string{"341Mi", "2Gi"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			task := flow.Task{
				Name: strings.ReplaceAll(name, " ", "-"), Memory: "2Gi", Retries: c.retries, Policy: "learn=fit," + c.policy,
			}
			s.teach(t, task, peaksAt300Mi)
			assert.Equal(t, c.want, s.sizesOf(t, task, brokenBelow2Gi(c.failure)))
		})
	}

	t.Run("a guessed OOM teaches nothing", func(t *testing.T) {
		task := flow.Task{Name: "guess", Retries: 3, Policy: "learn=raise,sigkill=true"}
		sigkilled := func(pod *v1.Pod) *v1.PodStatus { return kubelet.Ended(pod, pod.Spec.Containers[0].Name, 137, "Error") }
		require.Equal(t, []string{"100Mi", "200Mi"}, s.sizesOf(t, task, inTurn(sigkilled, kubelet.Succeeded)))
		assert.Equal(t, []string{"100Mi"}, s.sizesOf(t, task, kubelet.Succeeded))
	})

	t.Run("a learnt size that the cluster cannot hold", func(t *testing.T) {
		s.restart(t, impatient)
		task := flow.Task{Name: "large", Policy: "learn=raise"}
		s.writeHistory(t, task.Name, 100*idl.Mi, learn.Observation{Outcome: learn.Killed, Size: 100 * idl.Mi},
			learn.Observation{Outcome: learn.Succeeded, Size: 1000 * idl.Mi})
		assert.Equal(t, []string{"1000Mi", "100Mi"}, s.sizesOf(t, task, inTurn(unschedulable, kubelet.Succeeded)))

		s.restart(t)
		task = flow.Task{Name: "refused", Retries: 1, Policy: "learn=raise,factor=10"}
		require.Equal(t, []string{"100Mi", "1000Mi"}, s.sizesOf(t, task, kubelet.Needs("1000Mi")))
		s.limitContainersTo(t, "500Mi")
		task.Retries = 0
		assert.Equal(t, []string{"100Mi"}, s.sizesOf(t, task, kubelet.Succeeded))
	})
}

func TestABrokenHistoryStoreFailsNoTask(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	// A directory stands where the file belongs.
	require.NoError(t, os.MkdirAll(s.historyPath("task", 100<<20), 0o700))
	task := flow.Task{Retries: 3, Policy: "learn=raise"}
	assert.Equal(t, []string{"100Mi", "200Mi"}, s.sizesOf(t, task, kubelet.Needs("200Mi")))
	assert.Equal(t, []string{"200Mi"}, s.sizesOf(t, task, kubelet.Needs("200Mi")), "the cache still learns")
	assert.Contains(t, s.Propeller.Log(), "flyte-oom: cannot update")
}

func TestShardsKeepEachOthersHistoryUnderFlytesCache(t *testing.T) {
	t.Parallel()
	s := newSite(t, "storage: {cache: {max_size_mbs: 16}}")
	task := flow.Task{Retries: 3, Policy: "learn=raise"}
	s.sizesOf(t, task, kubelet.Succeeded)
	s.await(t, "the history to be stored", func() bool { return s.storedSuccesses() == 1 })

	files, err := filepath.Glob(s.Path(historyDir) + "/*/*/*.json")
	require.NoError(t, err)
	theirs := fmt.Sprintf(
		`{"version":1,"observations":[{"id":"other-shard","at":%d,"outcome":"succeeded","size":104857600}]}`,
		time.Now().UnixMilli(),
	)
	require.NoError(t, os.WriteFile(files[0], []byte(theirs), 0o600))

	s.sizesOf(t, task, kubelet.Succeeded)
	s.await(t, "the next write", func() bool { return s.storedSuccesses() > 1 })
	assert.Equal(t, 3, s.storedSuccesses())
}
