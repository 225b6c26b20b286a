package propeller

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	idlcore "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/event"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	v1 "k8s.io/api/core/v1"
)

func reasonsIn(phase core.PhaseInfo) (reasons []string) {
	for _, reason := range phase.Info().AdditionalReasons {
		reasons = append(reasons, reason.Reason)
	}
	return reasons
}

// runs takes an attempt to its end, with a sample in each of two intervals.
func (r *metricsRig) runs(task *fakeTask, use string, phase v1.PodPhase, end v1.ContainerState) core.PhaseInfo {
	r.round(task)
	r.setPod(task, v1.PodRunning, running)
	r.round(task)
	r.change(func() { r.uses[task.name] = use })
	r.samples(2)
	r.setPod(task, phase, end)
	return r.round(task)
}

func TestTheLastEventSaysWhatWasUsed(t *testing.T) {
	reported := exited(0, "Completed")
	reported.Terminated.Message = "flyte-oom/peak-bytes=41943040"
	for name, c := range map[string]struct {
		use    string
		status int
		phase  v1.PodPhase
		end    v1.ContainerState
		want   []string
	}{
		"a success":          {use: "37Mi", want: []string{"Used about 37Mi of 100Mi, and 0.2 of 1 core."}},
		"its own peak":       {use: "37Mi", end: reported, want: []string{"Used 40Mi of 100Mi, and 0.2 of 1 core."}},
		"an ordinary error":  {use: "37Mi", phase: v1.PodFailed, end: exited(1, "Error"), want: []string{"Used about 37Mi of 100Mi, and 0.2 of 1 core."}},
		"an error, no API":   {use: "37Mi", status: http.StatusNotFound, phase: v1.PodFailed, end: exited(1, "Error")},
		"a forbidden API":    {use: "37Mi", status: http.StatusForbidden},
		"a sample of zero":   {use: "0"},
		"a kill says enough": {use: "37Mi", phase: v1.PodFailed, end: exited(137, "OOMKilled"), want: []string{"OOMKilled at 100Mi; retrying with 200Mi"}},
	} {
		r := newMetricsRig(t)
		r.status = c.status
		if c.phase == "" {
			c.phase = v1.PodSucceeded
		}
		if c.end.Terminated == nil {
			c.end = exited(0, "Completed")
		}
		assert.Equal(t, c.want, reasonsIn(r.runs(r.task("retries=3", false), c.use, c.phase, c.end)), name)
	}
}

func TestARescuedRunSaysWhatToDeclare(t *testing.T) {
	r := newMetricsRig(t)
	task := r.task("retries=3", false)
	r.runs(task, "90Mi", v1.PodFailed, exited(137, "OOMKilled"))
	r.retry(task)
	last := r.runs(task, "150Mi", v1.PodSucceeded, exited(0, "Completed"))
	assert.Equal(t, []string{"Used about 150Mi of 200Mi, and 0.2 of 1 core. To spare the retries, declare " +
		`requests=Resources(mem="192Mi"), limits=Resources(mem="200Mi").`}, reasonsIn(last))
	assert.Equal(t, []string{"", "150Mi", "metrics-api"},
		[]string{reportIn(last).Peak, reportIn(last).Sampled, reportIn(last).SampledBy})
	assert.Equal(t, 1, r.counted("rescued_total", "memory"))
}

// All elements of a map may have the same outcome in one round, which Flyte puts into one event.
func TestReportsNeverMakeAMapsEventTooLarge(t *testing.T) {
	const most = 4 << 20
	for _, width := range []uint{1, 1000, 3000, 5500, 8000, 12_000, 20_000, 50_000} {
		r := newMetricsRig(t)
		fits := func(what string, phase core.PhaseInfo) bool {
			entry := &event.ExternalResourceInfo{
				ExternalId: strings.Repeat("x", 50), Index: uint32(width), RetryAttempt: 1, Phase: idlcore.TaskExecution_FAILED,
			}
			for _, link := range phase.Info().Logs {
				link = proto.CloneOf(link)
				link.Name = fmt.Sprint(link.GetName(), "-", width)
				entry.Logs = append(entry.Logs, link)
			}
			sizeOfEvent := func() int {
				return int(
					width,
				) * proto.Size(&event.TaskExecutionMetadata{ExternalResources: []*event.ExternalResourceInfo{entry}})
			}
			stock := sizeOfEvent()
			entry.CustomInfo = phase.Info().CustomInfo
			require.LessOrEqual(t, sizeOfEvent(), max(stock, most-64<<10), "%s of %d elements", what, width)
			return entry.GetCustomInfo() != nil
		}
		task := r.task(learnsBoth+",resize=true", true)
		task.mapWidth = width
		fits("the launch", r.handle(task))
		killed := fits("a kill", r.runs(task, "90Mi", v1.PodFailed, exited(137, "OOMKilled")))
		r.retry(task)
		last := r.runs(task, "150Mi", v1.PodSucceeded, exited(0, "Completed"))
		if succeeded := fits("a success", last); width <= 5500 {
			assert.True(t, killed && succeeded, "%d elements have room", width)
			assert.Equal(t, "150Mi", reportIn(last).Sampled)
		}
	}
}
