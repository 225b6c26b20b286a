package e2e_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/flow"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
	"github.com/flyte-oom/flyte-oom/idl"
)

const gibHour = float64(1<<30) * 3600

// reportTotal is part of the JSON of flyte-oom report.
type reportTotal struct {
	Enforced struct {
		Saved                            float64
		LearningKills, LearningEvictions int
	}
	Observed struct{ WouldStartAtALearntSize int }
}

func (s site) reportTotal(t *testing.T) reportTotal {
	var report struct{ Total reportTotal }
	require.NoError(t, json.Unmarshal([]byte(s.cli(t, "report", "-o", "json")), &report))
	return report.Total
}

// since makes the containers of a script run from the given time ago.
func since(ago time.Duration, script kubelet.Script) kubelet.Script {
	return func(pod *v1.Pod) *v1.PodStatus {
		status := script(pod)
		ended := status.ContainerStatuses[0].State.Terminated
		ended.FinishedAt = metav1.NewTime(time.Now().Truncate(time.Second))
		ended.StartedAt = metav1.NewTime(ended.FinishedAt.Add(-ago))
		return status
	}
}

func TestTheReportedSavingIsTheSumOverThePods(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"request", "fit"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			task := s.knows(t, flow.Task{Name: "task", Memory: "2Gi", Policy: "retries=1,learn=" + mode}, 200)
			succeeds := since(time.Hour, peaksAt(200))
			loses := since(time.Hour,
				map[string]kubelet.Script{"request": kubelet.Evicted("1Gi"), "fit": kubelet.OOMKilled}[mode])
			runs := []execution{
				s.launch(t, cluster.Run{Workflow: flow.Sequence(flow.Map(task, 4)), Script: succeeds}).succeeds(),
				s.launch(t, cluster.Run{Workflow: task.Workflow(), Script: inTurn(loses, succeeds)}).succeeds(),
			}
			const declared = 5 * 2.0
			held := 0.0
			for _, e := range runs {
				for _, pod := range e.pods() {
					held += float64(idl.MemoryBytes(request(pod.Pod))) / (1 << 30)
				}
			}
			enforced := s.reportTotal(t).Enforced
			assert.Less(t, held, declared/2)
			assert.InDelta(t, declared-held, enforced.Saved, 1e-9)
			losses := map[string]int{"fit": enforced.LearningKills, "request": enforced.LearningEvictions}
			assert.Equal(t, 1, losses[mode])
			assert.Equal(t, 1, enforced.LearningKills+enforced.LearningEvictions)

			s.restart(t, "plugins: {oom: {mode: observe}}")
			s.launch(t, cluster.Run{Workflow: flow.Sequence(flow.Map(task, 4)), Script: succeeds}).succeeds()
			assert.Equal(t, 4, s.reportTotal(t).Observed.WouldStartAtALearntSize)
		})
	}
}

func TestALoweredPodSavesOnlyFromThenOn(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	task := flow.Task{Memory: "4Gi", Policy: "learn=request,retries=1"}
	long := s.launch(t, cluster.Run{Workflow: task.Workflow(), Script: kubelet.Running})
	pod := long.pod(0)
	s.launch(t, cluster.Run{Workflow: task.Workflow(), Script: since(0, peaksAt(100))}).succeeds()
	s.await(t, "a lower request", func() bool { return request(&long.podsNow()[0]) != request(pod) })
	lowered := time.Now()
	time.Sleep(10 * time.Second)
	long.report(pod, since(time.Minute, peaksAt(100)))
	after := time.Since(lowered).Seconds()

	freed := float64(idl.MemoryBytes("4Gi") - idl.MemoryBytes(request(&long.succeeds().podsNow()[0])))
	assert.InDelta(t, after, s.reportTotal(t).Enforced.Saved*gibHour/freed, 4, "the seconds for which it saved")
}
