package admin

import (
	"cmp"
	"time"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/executions"
)

// History is the attempts of every task in an execution.
type History struct {
	Tasks []TaskRun `json:"tasks"`
	// GiBHoursLost is the memory that killed attempts held, times how long they ran.
	GiBHoursLost float64 `json:"gibHoursLost"`
	// Cached has the runs whose result came from the cache. They have no attempts.
	Cached []TaskRun `json:"cached,omitempty"`
	// Advice leaves out what is declared well already.
	Advice []Advice `json:"advice,omitempty"`
	// ElementsWithoutReport counts those that have no policy, or whose map is too wide for reports.
	ElementsWithoutReport int `json:"elementsWithoutReport,omitempty"`
}

// Advice is what to declare in one place. Group, Container and Override are empty for the task's own memory.
type Advice struct {
	Task      string `json:"task"`
	Override  string `json:"override,omitempty"`
	Group     string `json:"group,omitempty"`
	Container string `json:"container,omitempty"`
	Request   string `json:"request,omitempty"`
	Limit     string `json:"limit,omitempty"`
	// Line is the Python that declares the two, and Grounds what they rest on.
	Line    string `json:"line,omitempty"`
	Grounds string `json:"grounds,omitempty"`
	// Leak describes a run that is left out, since it died at every size while the others need far less.
	Leak string `json:"leak,omitempty"`
}

// TaskRun is a task node, or one element of a map task.
type TaskRun struct {
	// Execution differs from the one asked for inside a child execution.
	Execution string    `json:"execution"`
	Node      string    `json:"node"`
	Element   *int      `json:"element,omitempty"`
	Task      string    `json:"task"`
	Attempts  []Attempt `json:"attempts"`
	// The declared size is empty if it is not known. A job's is the sum over its pods.
	DeclaredRequest string `json:"declaredRequest,omitempty"`
	DeclaredLimit   string `json:"declaredLimit,omitempty"`
	// Override names the workflow and the node that declare it. It is empty if the task does.
	Override string `json:"override,omitempty"`

	// registered differs from Task for a map.
	registered string
	// specNode is the node's ID in its own workflow.
	specNode string
	lineage  executions.Lineage
	// handled means that the plugin has reported on it.
	handled bool
}

// Attempt is one try of a task. With no policy, Origin is empty and Memory is what the task declares.
type Attempt struct {
	// Number counts from zero, as Flyte does.
	Number uint32 `json:"number"`
	// Outcome is Flyte's phase, OOM or OUT_OF_DISK.
	Outcome       string  `json:"outcome"`
	Memory        string  `json:"memory,omitempty"`
	Origin        string  `json:"origin,omitempty"`
	Seconds       float64 `json:"seconds"`
	InstanceClass string  `json:"instanceClass,omitempty"`
	Reason        string  `json:"reason,omitempty"`
	// Error is the gist of Flyte's own message, where Reason does not give it.
	Error      string                `json:"error,omitempty"`
	Containers []idl.ContainerReport `json:"containers,omitempty"`
	// Disk is as Containers, for ephemeral-storage.
	Disk []idl.ContainerReport `json:"disk,omitempty"`
	// Peak is the most memory that was seen in use. PeakSource is "task", or if PeakSampled, "prometheus", "metrics-api"
	// or "eviction". A job has its peaks in Containers.
	PeakSource  string `json:"peakSource,omitempty"`
	Peak        string `json:"peak,omitempty"`
	PeakSampled bool   `json:"peakSampled,omitempty"`
	// Pod is the name of the attempt's pod or job, which ran between From and To. A map element has the whole map's times.
	Pod  string    `json:"pod,omitempty"`
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to,omitzero"`
	// ResizedFrom is the limit at launch, if Memory was raised in place.
	ResizedFrom string `json:"resizedFrom,omitempty"`

	// CPURequest and CPUUsed are means over the run time. DeclaredCPU is set if the request may have been lowered.
	CPURequest  string `json:"cpuRequest,omitempty"`
	CPUUsed     string `json:"cpuUsed,omitempty"`
	DeclaredCPU string `json:"declaredCpu,omitempty"`
	// Ceiling is empty if the attempt had no policy, or its policy was switched off.
	Ceiling string `json:"ceiling,omitempty"`

	ceiling sizing.Ceiling
	// switchedOff and observed say why the plugin saw the attempt and did not act on it.
	switchedOff, observed bool
	// atDiskCeiling means that the disk had no room to grow.
	atDiskCeiling bool
}

// The Outcome of an attempt that ran out of memory, or of ephemeral-storage.
const (
	OutcomeOOM       = "OOM"
	OutcomeOutOfDisk = "OUT_OF_DISK"
)

func (a Attempt) ranOut() bool { return a.Outcome == OutcomeOOM || a.Outcome == OutcomeOutOfDisk }

func gibHoursLost(tasks []TaskRun) (lost float64) {
	for _, task := range tasks {
		for _, attempt := range task.Attempts {
			if attempt.Outcome != OutcomeOOM {
				continue
			}
			var bytes int64
			for _, container := range attempt.Containers {
				bytes += container.Bytes() * int64(max(container.Replicas, 1))
			}
			lost += float64(cmp.Or(bytes, idl.MemoryBytes(attempt.Memory))) / (1 << 30) * attempt.Seconds / 3600
		}
	}
	return lost
}
