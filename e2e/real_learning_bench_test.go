//go:build node

package e2e_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/flow"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
)

// The workload is constructed: a map whose elements each declare far more than they hold.
const (
	benchElements   = 30
	benchDeclaredMi = 360
	benchSeconds    = 60
	// Every third element also writes a file of so many Mi, and reads it twice.
	benchFileMi = 40
	// benchCached is roughly the share of all working sets that those files are.
	benchCached = "0.15"
)

// benchPeakMi is uneven, and every tenth element holds far more than the others. benchScript has the same formula.
func benchPeakMi(index int) int { return 30 + index*37%60 + index%10/9*110 }

var benchScript = fmt.Sprintf(`i=${HOSTNAME%%-*}; i=${i##*n}
if [ $((i %% 3)) = 0 ]; then dd if=/dev/zero of=/tmp/file bs=1M count=%d && cat /tmp/file /tmp/file >/dev/null; fi
exec hog $((30 + i * 37 %% 60 + i %% 10 / 9 * 110)) %d`, benchFileMi, benchSeconds)

// BenchmarkOnARealNodeLearning runs one workflow as declared and then twice with learning, with the real scheduler and
// metrics-server. Run it with make bench-node.
func BenchmarkOnARealNodeLearning(b *testing.B) {
	guest, err := startGuest()
	require.NoError(b, err)
	s := newSite(b, periodicPass)
	stop, err := guest.StartMetricsServer(patient(b))
	require.NoError(b, err)
	defer stop()

	run := func(name, policy string) (seconds float64, lost int) {
		task := flow.Task{
			Memory: fmt.Sprint(benchDeclaredMi, "Mi"), Policy: policy, Command: []string{"sh", "-c", benchScript},
			Edit: func(template *core.TaskTemplate) {
				template.GetContainer().GetResources().GetRequests()[1].Value = "10m"
			},
		}
		ctx, cancel := context.WithTimeout(b.Context(), 25*time.Minute)
		defer cancel()
		started := time.Now()
		e := s.launch(b,
			cluster.Run{Name: name, Workflow: flow.Sequence(flow.Map(task, benchElements)), Script: kubelet.Pending})
		_, err := s.Wait(ctx, name)
		require.NoError(b, err)
		return time.Since(started).Seconds(), len(e.succeeds().pods()) - benchElements
	}
	declared, _ := run("declared", "retries=3")
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(declared, "declared-s")
	for _, name := range []string{"first", "second"} {
		seconds, evictions := run(name, "retries=3,learn=request")
		predicted, predictedEvictions := predict(b, s, name == "second")
		b.ReportMetric(100*seconds/declared, name+"-%")
		b.ReportMetric(float64(evictions), name+"-evictions")
		b.ReportMetric(predicted, name+"-replay-%")
		b.ReportMetric(predictedEvictions, name+"-replay-evictions")
	}
}

// predict has the replay command play the same trace on a node of the same size.
func predict(b *testing.B, s site, warm bool) (percent, evictions float64) {
	trace := "task,submit_ms,complete_ms,peak_bytes,runtime_ms,requested_bytes,cpus\n"
	for i := range benchElements {
		trace += fmt.Sprintf("task,0,%[1]d,%[2]d,%[1]d,%[3]d,0.01\n", benchSeconds*1000, benchPeakMi(i)<<20,
			benchDeclaredMi<<20)
	}
	path := filepath.Join(b.TempDir(), "trace.csv")
	require.NoError(b, os.WriteFile(path, []byte(trace), 0o600))
	node, err := s.Kube.CoreV1().Nodes().Get(b.Context(), "guest", metav1.GetOptions{})
	require.NoError(b, err)
	output, err := exec.Command("../bin/flyte-oom", "replay", "--learn", "request", "--metrics-api", "--cached", benchCached,
		"--nodes", "1", "--node-memory", node.Status.Allocatable.Memory().String(), fmt.Sprint("--warm=", warm), "-o", "json",
		path).
		CombinedOutput()
	require.NoError(b, err, "%s", output)
	type score struct {
		Hours float64 `json:"makespan_hours"`
		Kills float64 `json:"kills_per_100"`
	}
	var scores struct {
		score
		Declared score `json:"as_requested"`
	}
	require.NoError(b, json.Unmarshal(output, &scores))
	return 100 * scores.Hours / scores.Declared.Hours, scores.Kills * benchElements / 100
}
