package propeller

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/internal/testaid/spread"
)

// The rounds of a healthy task. "running" is the one that repeats.
var healthyRounds = []struct {
	name  string
	phase v1.PodPhase
	state v1.ContainerState
}{
	{name: "launch"}, {name: "started", phase: v1.PodRunning, state: running},
	{name: "running", phase: v1.PodRunning, state: running},
	{name: "succeeded", phase: v1.PodSucceeded, state: exited(0, "Completed")},
}

// timeRounds takes a batch of tasks through their rounds. It gives microseconds for each, then their sum.
func timeRounds(r *rig) (times []float64) {
	tasks := make([]*fakeTask, 20)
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

// BenchmarkHandle has a launch post its pod to a loopback server that does nothing, which is the least
// that a launch costs.
func BenchmarkHandle(b *testing.B) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()
	compareRounds(b, func(pod []byte) error {
		response, err := server.Client().Post(server.URL, "application/json", bytes.NewReader(pod))
		if err != nil {
			return err
		}
		return response.Body.Close()
	})
}

func BenchmarkHandleWithoutNetwork(b *testing.B) { compareRounds(b, nil) }

// compareRounds times ours and stock in turns, so that a change in the machine's speed hits both.
func compareRounds(b *testing.B, send func([]byte) error) {
	const pairs = 2000
	ours, stock := oomRig(b), stockRig(b)
	ours.kube.send, stock.kube.send = send, send
	stockTimes, ratios := make([][]float64, len(healthyRounds)+1), make([][]float64, len(healthyRounds)+1)
	ourTotals, stockTotals := make([]float64, len(ratios)), make([]float64, len(ratios))
	for pair := range pairs {
		var our, their []float64
		if pair%2 == 0 {
			our, their = timeRounds(ours), timeRounds(stock)
		} else {
			their, our = timeRounds(stock), timeRounds(ours)
		}
		for i := range our {
			stockTimes[i], ratios[i] = append(stockTimes[i], their[i]), append(ratios[i], our[i]/their[i])
			ourTotals[i], stockTotals[i] = ourTotals[i]+our[i], stockTotals[i]+their[i]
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
			// Unlike the median, this counts the batches that a garbage collection hit.
			b.ReportMetric(ourTotals[i]/stockTotals[i], "ratio-of-sums")
			spread.Report(b, "ratio", ratios[i])
		})
	}
}
