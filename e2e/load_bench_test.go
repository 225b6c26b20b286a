package e2e_test

import (
	"context"
	"flag"
	"fmt"
	"hash/crc32"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/flow"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
	"github.com/flyte-oom/flyte-oom/internal/testaid/spread"
)

// periodicPass restores propeller's defaults. The tests' quick pass would be most of the load.
const periodicPass = "propeller: {workflow-reeval-duration: 10s, downstream-eval-duration: 30s}"

// BenchmarkRetryLatency is the time from a kill's report to the next pod. One propeller runs both
// plugins, in turns.
func BenchmarkRetryLatency(b *testing.B) {
	const runs, kills = 30, 10
	s := newSite(b, bothPlugins, periodicPass)
	// Each pod runs for a moment, so that no round that follows its launch happens to see the kill.
	script := func(pod *v1.Pod) *v1.PodStatus {
		if time.Sleep(100*time.Millisecond +
			time.Duration(crc32.ChecksumIEEE([]byte(pod.Name))%50)*time.Millisecond); attemptOf(pod) < kills {
			return kubelet.OOMKilled(pod)
		}
		return kubelet.Succeeded(pod)
	}
	latencies := map[string][]float64{}
	for range runs {
		for _, plugin := range []string{"oom-pod", "container"} {
			run := cluster.Run{
				Plugin: plugin, Workflow: flow.Task{Retries: kills, Policy: "factor=1.5"}.Workflow(), Script: script,
			}
			pods := s.launch(b, run).succeeds().pods()
			require.Len(b, pods, kills+1)
			for i := range kills {
				latencies[plugin] = append(latencies[plugin], pods[i+1].Seen.Sub(pods[i].Reported).Seconds()*1000)
			}
		}
	}
	b.ReportMetric(0, "ns/op")
	spread.Report(b, "ms", latencies["oom-pod"])
	spread.Report(b, "stock-ms", latencies["container"])
	b.ReportMetric(spread.Median(latencies["oom-pod"])/spread.Median(latencies["container"]), "ratio")
}

var mostPairs = flag.Int("pairs", 24, "the most pairs of runs in BenchmarkLoad")

// BenchmarkLoad gives each run a new propeller. The same pods die under both plugins.
func BenchmarkLoad(b *testing.B) {
	// The plugins take turns to go first, so the numbers of pairs are even. A small map is over in seconds and varies
	// most, so it gets the most.
	for _, c := range []struct {
		shape       string
		size, pairs int
	}{
		{shape: "workflows", size: 200, pairs: 10}, {shape: "workflows", size: 2000, pairs: 6},
		{shape: "elements", size: 200, pairs: 24}, {shape: "elements", size: 2000, pairs: 6},
	} {
		b.Run(fmt.Sprintf("%d-%s", c.size, c.shape), func(b *testing.B) {
			samples := map[string][]float64{}
			for pair := range min(c.pairs, *mostPairs) {
				var ours, stock cost
				if pair%2 == 0 {
					ours, stock = runLoad(b, c.shape, c.size, true), runLoad(b, c.shape, c.size, false)
				} else {
					stock, ours = runLoad(b, c.shape, c.size, false), runLoad(b, c.shape, c.size, true)
				}
				for unit, value := range map[string]float64{
					"wall-ratio": ours.seconds / stock.seconds, "memory-ratio": ours.peakMiB / stock.peakMiB,
					"added-cpu-ms/task": (ours.cpuSeconds - stock.cpuSeconds) * 1000 / float64(c.size),
					"stock-s":           stock.seconds, "stock-MiB": stock.peakMiB,
					"stock-cpu-ms/task": stock.cpuSeconds * 1000 / float64(c.size),
				} {
					samples[unit] = append(samples[unit], value)
				}
			}
			b.ReportMetric(0, "ns/op")
			for unit, values := range samples {
				spread.Report(b, unit, values)
			}
		})
	}
}

// cost is propeller's.
type cost struct{ seconds, cpuSeconds, peakMiB float64 }

// unlucky picks every other task. A pod's name ends with its task's number and its attempt.
func unlucky(pod *v1.Pod) bool {
	task := pod.Labels["execution-id"]
	if task == "map" {
		task = nodeOf(pod)
	}
	return task[len(task)-1]%2 == 1
}

// siteForOneRun leaves its end to the caller, since its objects must be gone before the next run.
func siteForOneRun(b *testing.B) (ctx context.Context, s *cluster.Site, end func()) {
	ctx, cancel := context.WithTimeout(b.Context(), 30*time.Minute)
	b.Cleanup(cancel)
	s, err := local.NewSite(ctx)
	require.NoError(b, err)
	return ctx, s, func() {
		s.Stop()
		require.NoError(b, s.Clear(ctx))
	}
}

func runLoad(b *testing.B, shape string, size int, ours bool) cost {
	ctx, s, end := siteForOneRun(b)
	defer end()
	plugins := stockOnly
	if ours {
		plugins = "{}"
	}
	require.NoError(b, s.StartPropeller(ctx, plugins, periodicPass))

	run := cluster.Run{Name: "map", Workflow: flow.Sequence(flow.Map(growing, size)),
		Script: func(pod *v1.Pod) *v1.PodStatus {
			if unlucky(pod) && attemptOf(pod) < 2 {
				return kubelet.OOMKilled(pod)
			}
			return kubelet.Succeeded(pod)
		}}
	names, start := []string{run.Name}, time.Now()
	if shape == "elements" {
		require.NoError(b, s.Launch(ctx, run))
	} else {
		names, run.Workflow = nil, growing.Workflow()
		for i := range size {
			run.Name = fmt.Sprint("load", i)
			names = append(names, run.Name)
			require.NoError(b, s.Launch(ctx, run))
		}
	}
	var pods []kubelet.Sighting
	for _, name := range names {
		ended, err := s.Wait(ctx, name)
		require.NoError(b, err)
		require.Nil(b, ended.GetError())
		pods = append(pods, s.Node.Pods(name)...)
	}
	spent := costOf(b, s.Propeller.PID(), time.Since(start))
	checkSizes(b, pods, size, ours)
	return spent
}

func costOf(b *testing.B, pid int, wall time.Duration) cost {
	process, err := procfs.NewProc(pid)
	require.NoError(b, err)
	stat, err := process.Stat()
	require.NoError(b, err)
	status, err := process.NewStatus()
	require.NoError(b, err)
	require.NotZero(b, status.VmHWM)
	return cost{wall.Seconds(), stat.CPUTime(), float64(status.VmHWM) / (1 << 20)}
}

func checkSizes(b *testing.B, pods []kubelet.Sighting, tasks int, ours bool) {
	var names []string
	for _, pod := range pods {
		want := "100Mi"
		if ours {
			want = []string{"100Mi", "200Mi", "400Mi"}[attemptOf(pod.Pod)]
		}
		require.Equal(b, want, limit(pod.Spec.Containers[0]), pod.Name)
		names = append(names, pod.Name)
	}
	slices.Sort(names)
	require.Len(b, slices.Compact(names), 2*tasks)
}
