package e2e_test

import (
	"fmt"
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/assert"

	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/flow"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
)

const shipped = "plugins: {oom: {default: retries=3}}"

func pluginLists(enabled, defaults string) string {
	return fmt.Sprintf("tasks: {task-plugins: {enabled-plugins: [%s], default-for-task-types: {%s}}}", enabled, defaults)
}

func TestEachTaskThatRunsAsAPodGrowsUnderAnyListThatStockStartsWith(t *testing.T) {
	t.Parallel()
	for name, lists := range map[string]string{
		"the chart's":                      fmt.Sprintf(chartPlugins, ""),
		"only ours":                        pluginLists("oom-pod", ""),
		"no plugin for sidecar":            pluginLists("container", ""),
		"a default that is missing":        pluginLists("container, sidecar, flink", "raw-container: flink"),
		"a default that lacks the type":    pluginLists("pod, echo", "raw-container: echo"),
		"a connector that lacks that type": pluginLists("container, connector-service", "raw-container: connector-service"),
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, lists, shipped)
			for _, taskType := range []string{"container", "raw-container", "duckdb"} {
				e := s.launch(t, cluster.Run{Workflow: flow.Task{Type: taskType}.Workflow(), Script: kubelet.Needs("200Mi")})
				assert.Equal(t, []string{"100Mi", "200Mi"}, e.succeeds().sizes(), taskType)
			}
		})
	}
}

// The connector has no endpoint, so each task that it gets fails without a pod.
func TestATypeThatAConnectorServesStaysWithIt(t *testing.T) {
	t.Parallel()
	s := newSite(t, pluginLists("container, sidecar, connector-service", "raw-container: connector-service"), shipped,
		"plugins: {connector-service: {supportedTaskTypes: [raw-container, duckdb]}}", "propeller: {max-workflow-retries: 1}")
	for _, taskType := range []string{"raw-container", "duckdb"} {
		e := s.launch(t, cluster.Run{Workflow: flow.Task{Type: taskType}.Workflow(), Script: kubelet.Succeeded})
		assert.Contains(t, e.fails().GetMessage(), "empty target", taskType)
		assert.Empty(t, e.pods(), taskType)
	}
	s.assertGrows(t)
}

func TestOtherTypesStayWithFlyteWhereThePluginIsOnlyForOverrides(t *testing.T) {
	t.Parallel()
	s := newSite(t, shipped, pluginLists("container, sidecar, oom-pod",
		"container: container, python-task: container, raw-container: container, sidecar: sidecar"))
	e := s.launch(t, cluster.Run{Workflow: flow.Task{Type: "duckdb"}.Workflow(), Script: kubelet.Succeeded}).succeeds()
	assert.Equal(t, "container", e.events(core.TaskExecution_SUCCEEDED)[0].GetMetadata().GetPluginIdentifier())
}

func TestPropellerSaysThatThePluginIsDisabled(t *testing.T) {
	t.Parallel()
	assert.Regexp(t, `flyte-oom \S+: mode disabled`, newSite(t, stockOnly).Propeller.Log())
}
