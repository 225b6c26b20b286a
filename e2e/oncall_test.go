package e2e_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/flow"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
)

func TestTheOnCallKit(t *testing.T) {
	t.Parallel()
	s := idleSite(t)
	// It scrapes the stand-in node, which has no series for a scripted pod.
	kubelets, err := s.StartPrometheus(patient(t))
	require.NoError(t, err)
	t.Cleanup(kubelets.Kill)
	s.restart(t, fmt.Sprintf("plugins: {oom: {max-memory: 1Gi, prometheus: {address: %q, interval: 1s, "+
		"shortest-run: 1s}}}", kubelets.URL))
	rules, err := filepath.Abs("../deploy/alerts.yaml")
	require.NoError(t, err)
	monitor, err := s.Monitor(patient(t), rules)
	require.NoError(t, err)
	t.Cleanup(monitor.Kill)
	client, err := api.NewClient(api.Config{Address: monitor.URL})
	require.NoError(t, err)
	ask := func(query string) string {
		answer, _, err := promv1.NewAPI(client).Query(t.Context(), query, time.Now())
		require.NoError(t, err, query)
		return answer.String()
	}
	fires := func(alert string) {
		s.await(t, alert, func() bool { return ask(fmt.Sprintf(`ALERTS{alertname=%q,alertstate="firing"}`, alert)) != "" })
	}

	s.await(t, "faults at zero", func() bool {
		return strings.HasPrefix(ask("count(flyte_oom_faults_total == 0)"), "{} => 6 ")
	})
	s.launch(t, cluster.Run{
		Workflow: flow.Task{Policy: "retries=3"}.Workflow(), Script: afterAMinute(kubelet.Needs("200Mi")),
	}).succeeds()
	s.await(t, "stops at zero", func() bool { return ask(`flyte_oom_stops_total{ceiling="operator"} == 0`) != "" })
	assert.Empty(t, ask("ALERTS"))

	s.launch(t, cluster.Run{
		Workflow: flow.Task{Memory: "1Gi", Policy: "retries=3"}.Workflow(), Script: kubelet.OOMKilled,
	}).fails()
	fires("FlyteOOMTasksStopAtACeiling")
	s.launch(t, cluster.Run{Workflow: flow.Task{Policy: "resize=true"}.Workflow(), Script: kubelet.Running})
	fires("FlyteOOMPrometheusHasNoSeries")
	kubelets.Kill()
	fires("FlyteOOMPrometheusDoesNotAnswer")

	content, err := os.ReadFile("../deploy/dashboard.json")
	require.NoError(t, err)
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	require.NoError(t, json.Unmarshal(content, &dashboard))
	variables, queries := strings.NewReplacer("$project", ".*", "$domain", ".*", "$__rate_interval", "5m",
		"$__range", "5m"), 0
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			assert.NotEmpty(t, ask(variables.Replace(target.Expr)), target.Expr)
			queries++
		}
	}
	assert.NotZero(t, queries)
	alerts, err := os.ReadFile(rules)
	require.NoError(t, err)
	assert.NotContains(t, string(content)+string(alerts), "__name__",
		"Google's managed Prometheus refuses a pattern there")
	assert.Contains(t, s.metrics(t), ":node:oom_pod:tasks:", "the name that the docs give for Flyte's own metrics")
	assert.Contains(t, s.Propeller.Log(), `: mode enforce, default policy "", ceiling 1Gi`)
}

// afterAMinute makes a scripted pod's containers a minute old when they end.
func afterAMinute(script kubelet.Script) kubelet.Script {
	return func(pod *v1.Pod) *v1.PodStatus {
		status := script(pod)
		status.ContainerStatuses[0].State.Terminated.StartedAt = metav1.NewTime(time.Now().Add(-time.Minute))
		return status
	}
}
