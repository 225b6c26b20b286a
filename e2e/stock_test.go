package e2e_test

import (
	"encoding/json"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/flow"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
)

// varying matches what differs between any two executions: times, and the shard of the raw prefix.
var varying = regexp.MustCompile(`"(seconds|nanos)":\d+,?|"shard-key":"\d+"|raw/\w\w/`)

// comparable is JSON without the execution's name.
func (e execution) comparable(value any) string {
	encoded, err := json.Marshal(value)
	require.NoError(e.t, err)
	return varying.ReplaceAllString(strings.ReplaceAll(string(encoded), e.name, "EXECUTION"), "")
}

func (e execution) comparablePods() []string {
	var pods []string
	for _, pod := range e.pods() {
		pods = append(pods, e.comparable([]any{pod.Name, pod.Labels, pod.Annotations, pod.Finalizers, pod.Spec}))
	}
	return pods
}

// comparableEvents leaves out the plugin's name, and the events that depend on when a round ran.
func (e execution) comparableEvents() []string {
	var events []string
	for _, ev := range e.Admin.TaskEvents(e.name) {
		if ev.GetPhaseVersion() == 0 {
			events = append(events, strings.Replace(e.comparable(ev), `"plugin_identifier":"oom-pod"`,
				`"plugin_identifier":"container"`, 1))
		}
	}
	return events
}

func TestStockBehaviour(t *testing.T) {
	t.Parallel()
	s := newSite(t, bothPlugins,
		`plugins: {oom: {overrides: [{project: observed, mode: observe}, {project: disabled, mode: disabled}]}}`)
	pair := func(t *testing.T, project, policy string) (ours, stock execution) {
		run := func(plugin string) execution {
			return s.launch(t, cluster.Run{
				Project: project, Plugin: plugin, Workflow: flow.Task{Retries: 4, Policy: policy}.Workflow(),
				Script: inTurn(kubelet.OOMKilled, kubelet.Preempted, kubelet.Crashed,
					s.raises("MemoryError", core.ContainerError_NON_RECOVERABLE)),
			})
		}
		ours, stock = run("oom-pod"), run("container")
		assert.Equal(t, stock.comparable(stock.fails()), ours.comparable(ours.fails()))
		assert.Len(t, stock.pods(), 4)
		assert.Equal(t, stock.comparablePods(), ours.comparablePods())
		assert.Equal(t, "oom-pod", ours.events(core.TaskExecution_FAILED)[0].GetMetadata().GetPluginIdentifier())
		return ours, stock
	}

	t.Run("with no policy", func(t *testing.T) {
		ours, stock := pair(t, "", "")
		assert.Equal(t, stock.comparableEvents(), ours.comparableEvents())
	})
	t.Run("when disabled", func(t *testing.T) {
		ours, stock := pair(t, "disabled", "factor=2")
		assert.Equal(t, stock.comparableEvents(), ours.comparableEvents())
	})
	t.Run("in observe mode", func(t *testing.T) {
		ours, _ := pair(t, "observed", "factor=2,only-oom=true,learn=fit")
		assert.Contains(t, ours.reasons(), "If enforced: OOMKilled at 100Mi; retrying with 200Mi")
		assert.Contains(t, ours.reasons(), "If enforced: MemoryError at 100Mi")
	})
	t.Run("in observe mode, a task that enforcing would rescue is no stop", func(t *testing.T) {
		e := s.launch(t, cluster.Run{
			Project: "observed", Workflow: flow.Task{Retries: 1, Policy: "retries=2"}.Workflow(), Script: kubelet.OOMKilled,
		})
		e.fails()
		assert.Equal(t, []string{"100Mi", "100Mi"}, e.sizes())
		assert.Contains(t, reportIn(e.events(core.TaskExecution_FAILED)[1]).Reason,
			"retrying with 200Mi, and then if need be with 400Mi, 800Mi")
		assert.NotRegexp(t, `stops_total\{.*\} [1-9]`, s.metrics(t))

		s.launch(t, cluster.Run{
			Project: "observed", Workflow: flow.Task{Retries: 2, Policy: "limit=100Mi"}.Workflow(), Script: kubelet.OOMKilled,
		}).fails()
		assert.Regexp(t, `stops_total\{ceiling="policy".*mode="observe".*\} 1\n`, s.metrics(t))
	})
	t.Run("in observe mode with a bad policy", func(t *testing.T) {
		ours, _ := pair(t, "observed", "factor=1")
		assert.Contains(t, ours.reasons(), "bad OOM policy in the task layer")
	})
}

var evicted = kubelet.Evicted("307200Ki")

func sigkilled(pod *v1.Pod) *v1.PodStatus {
	return kubelet.Ended(pod, pod.Spec.Containers[0].Name, 137, "Error")
}

func TestAPolicyLosesNoRunThatStockFinishes(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for name, c := range map[string]struct {
		task   flow.Task
		script kubelet.Script
		want   []string
	}{
		"an eviction with no retries": {
			task: flow.Task{Policy: "factor=2"}, script: inTurn(evicted, evicted, kubelet.Succeeded),
			want: []string{"100Mi", "300Mi", "300Mi"},
		},
		"an eviction with a retry": {
			task: flow.Task{Policy: "factor=2", Retries: 1}, script: inTurn(evicted, kubelet.Succeeded),
			want: []string{"100Mi", "300Mi"},
		},
		"a SIGKILL at the ceiling": {
			task:   flow.Task{Policy: "sigkill=true,limit=200Mi", Retries: 3},
			script: inTurn(sigkilled, sigkilled, kubelet.Succeeded), want: []string{"100Mi", "200Mi", "200Mi"},
		},
		"a preemption under only-oom": {
			task: flow.Task{Policy: "only-oom=true"}, script: inTurn(kubelet.Preempted, kubelet.Succeeded),
			want: []string{"100Mi", "100Mi"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, c.want, s.launch(t, cluster.Run{Workflow: c.task.Workflow(), Script: c.script}).succeeds().sizes())
		})
	}
}

func TestStocksOtherCommandsStillWork(t *testing.T) {
	t.Parallel()
	for command, want := range map[string]string{"webhook --help": "Pod webhook", "config docs": "plugins.oom"} {
		output, err := exec.Command(local.Binary("flytepropeller"), strings.Fields(command)...).CombinedOutput()
		require.NoError(t, err, command)
		assert.Regexp(t, want, string(output))
	}
}
