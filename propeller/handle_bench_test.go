package propeller

import (
	"runtime"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/internal/spread"
)

// The rounds of a healthy task. "running" is the one that repeats.
var healthyRounds = []struct {
	name  string
	phase v1.PodPhase
	state v1.ContainerState
}{{name: "launch"}, {"started", v1.PodRunning, running}, {"running", v1.PodRunning, running}, {"succeeded", v1.PodSucceeded, exited(0, "Completed")}}

// timeRounds takes a batch of tasks through their rounds. It gives microseconds for each, then their sum.
func timeRounds(r *rig) (times []float64) {
	tasks := make([]*fakeTask, 200)
	for i := range tasks {
		tasks[i] = r.task("factor=2,limit=16Gi", false)
	}
	total := 0.0
	for _, round := range healthyRounds {
		if round.phase != "" {
			for _, task := range tasks {
				r.setPod(task, round.phase, round.state)
			}
		}
		runtime.GC()
		start := time.Now()
		for _, task := range tasks {
			r.round(task)
		}
		each := float64(time.Since(start).Nanoseconds()) / 1000 / float64(len(tasks))
		times, total = append(times, each), total+each
	}
	clear(r.kube.pods)
	return append(times, total)
}

// BenchmarkHandle times ours and stock in turns, so that a change in the machine's speed hits both.
func BenchmarkHandle(b *testing.B) {
	const pairs = 100
	ours, stock := oomRig(b), stockRig(b)
	stockTimes, ratios := make([][]float64, len(healthyRounds)+1), make([][]float64, len(healthyRounds)+1)
	for pair := range pairs {
		var our, their []float64
		if pair%2 == 0 {
			our, their = timeRounds(ours), timeRounds(stock)
		} else {
			their, our = timeRounds(stock), timeRounds(ours)
		}
		for i := range our {
			stockTimes[i], ratios[i] = append(stockTimes[i], their[i]), append(ratios[i], our[i]/their[i])
		}
	}
	for i := range ratios {
		name := "all"
		if i < len(healthyRounds) {
			name = healthyRounds[i].name
		}
		b.Run(name, func(b *testing.B) {
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(spread.Median(stockTimes[i]), "stock-µs")
			spread.Report(b, "ratio", ratios[i])
		})
	}
}
