package e2e_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metricsv1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/flow"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
	"github.com/flyte-oom/flyte-oom/internal/testaid/spread"
)

// BenchmarkSampling keeps a map of 2,000 pods running under retries=3, beside a stand-in for the metrics API.
func BenchmarkSampling(b *testing.B) {
	var calls, ratios, stockMiB []float64
	for range min(3, *mostPairs) {
		ours, callsPerInterval := keepRunning(b, "plugins: {oom: {default: retries=3}}")
		stock, _ := keepRunning(b, stockOnly)
		calls, stockMiB = append(calls, callsPerInterval), append(stockMiB, stock.peakMiB)
		ratios = append(ratios, ours.peakMiB/stock.peakMiB)
	}
	b.ReportMetric(0, "ns/op")
	spread.Report(b, "calls/interval", calls)
	spread.Report(b, "memory-ratio", ratios)
	spread.Report(b, "stock-MiB", stockMiB)
}

func keepRunning(b *testing.B, config string) (spent cost, callsPerInterval float64) {
	const pods, intervals, interval = 2000, 4, 10 * time.Second
	ctx, s, end := siteForOneRun(b)
	defer end()
	var calls atomic.Int32
	proxy := throughAProxy(b, func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.HasPrefix(r.URL.Path, "/apis/metrics.k8s.io/") {
			return false
		}
		calls.Add(1)
		w.Header().Set("Content-Type", "application/json")
		return json.NewEncoder(w).Encode(constructedMetrics(s.Node.Pods("map"))) == nil
	})
	require.NoError(b, s.StartPropeller(ctx, config, periodicPass, proxy))
	require.NoError(b, s.Launch(ctx, cluster.Run{
		Name: "map", Workflow: flow.Sequence(flow.Map(flow.Task{}, pods)), Script: kubelet.Running,
	}))
	require.NoError(b, s.Await(ctx, func() bool { return len(s.Node.Pods("map")) == pods }))
	time.Sleep(2 * interval)
	before := calls.Load()
	time.Sleep(intervals * interval)
	return costOf(b, s.Propeller.PID(), 0), float64(calls.Load()-before) / intervals
}

func constructedMetrics(pods []kubelet.Sighting) (list metricsv1.PodMetricsList) {
	use := v1.ResourceList{v1.ResourceMemory: resource.MustParse("50Mi"), v1.ResourceCPU: resource.MustParse("20m")}
	for _, pod := range pods {
		list.Items = append(list.Items, metricsv1.PodMetrics{
			ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, Labels: pod.Labels},
			Timestamp:  metav1.Now(), Containers: []metricsv1.ContainerMetrics{{Name: pod.Spec.Containers[0].Name, Usage: use}},
		})
	}
	return list
}
