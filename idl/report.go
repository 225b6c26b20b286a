package idl

import (
	"encoding/json"

	"google.golang.org/protobuf/types/known/structpb"
)

// ReportKey is where a Report sits in the CustomInfo of a task event.
const ReportKey = "oom"

// Report is what an event says about the memory of one attempt. Sizes are Kubernetes quantities.
type Report struct {
	// Mode is "enforce" or "observe".
	Mode string `json:"mode"`
	// OOMCount includes this attempt once it has run out of memory.
	OOMCount uint32 `json:"oomCount"`
	// Memory is the limit, or else the request, of the first primary container.
	Memory string `json:"memory"`
	// ResizedFrom is the limit at launch, if Memory has been raised in place since.
	ResizedFrom string `json:"resizedFrom"`
	// DeclaredRequest and DeclaredLimit are set for a task that learns.
	DeclaredRequest string `json:"declaredRequest"`
	DeclaredLimit   string `json:"declaredLimit"`
	// MeanRequest is set once an attempt has ended whose request was lowered while it ran.
	MeanRequest string `json:"meanRequest"`
	// Origin is "declared", "learnt", "grown" or "recovered".
	Origin string `json:"origin"`
	// LearntFromRuns is set when Origin is "learnt".
	LearntFromRuns int `json:"learntFromRuns"`
	// InstanceClass is "DEFAULT" or "INTERRUPTIBLE". Flyte leaves it out for map elements.
	InstanceClass string `json:"instanceClass"`
	Ceiling       string `json:"ceiling"`
	// CeilingSource is "policy", "operator" or "platform". It is set once the attempt has failed.
	CeilingSource string `json:"ceilingSource"`
	// Containers lists those that have a memory request or limit.
	Containers []ContainerReport `json:"containers"`
	// Disk is the same for ephemeral-storage.
	Disk []ContainerReport `json:"disk"`
	// Resource is "memory" or "ephemeral-storage", if that ran out or kept the task from growing.
	Resource string `json:"resource"`
	// Action is "grow", "keep" or "stop", once the attempt has failed.
	Action string `json:"action"`
	// StoppedBy names what kept the task from growing, as the metric stops_total does.
	StoppedBy string `json:"stoppedBy"`
	// Reason says what happened and what happens next.
	Reason string `json:"reason"`
	// Seconds is how long the pod ran. It is set once the attempt has ended.
	Seconds float64 `json:"seconds"`
	// Peak is the most memory that the task says it used.
	Peak string `json:"peak"`
	// Sampled stands in for Peak. It is the highest sample from SampledBy: "prometheus", "metrics-api" or "eviction".
	Sampled   string `json:"sampled"`
	SampledBy string `json:"sampledBy"`
	// CPURequest and CPUUsed are means over the run time, set once a pod has ended. DeclaredCPU is set if the request
	// may have been lowered.
	CPURequest  string `json:"cpuRequest"`
	CPUUsed     string `json:"cpuUsed"`
	DeclaredCPU string `json:"declaredCpu"`
	// WouldStart is set in observe mode, if enforcing would have started the attempt at another size.
	WouldStart string `json:"wouldStart"`
	// WouldRequest is the request that goes with WouldStart.
	WouldRequest string `json:"wouldRequest"`
	// Notes are settings that were ignored and state that could not be read.
	Notes []string `json:"notes"`
}

// ContainerReport is one container in a Report.
type ContainerReport struct {
	Group string `json:"group,omitempty"`
	// Name is empty for the primary container, whose name can change with each attempt.
	Name string `json:"name,omitempty"`
	// Replicas is the number of pods in the group.
	Replicas int    `json:"replicas,omitempty"`
	Request  string `json:"request,omitempty"`
	Limit    string `json:"limit,omitempty"`
	// DeclaredRequest and DeclaredLimit are set for a job's group that has started at a learnt size.
	DeclaredRequest string `json:"declaredRequest,omitempty"`
	DeclaredLimit   string `json:"declaredLimit,omitempty"`
	// Evidence is set if the container ran out.
	Evidence    string `json:"evidence,omitempty"`
	NextRequest string `json:"nextRequest,omitempty"`
	NextLimit   string `json:"nextLimit,omitempty"`
	// Peak, Sampled and SampledBy are as in a Report, for the pod of a job's group that used most.
	Peak      string `json:"peak,omitempty"`
	Sampled   string `json:"sampled,omitempty"`
	SampledBy string `json:"sampledBy,omitempty"`
	// Parts has the job's own settings that add up to the limit, such as Spark's heap and overhead.
	Parts map[string]string `json:"parts,omitempty"`
}

// Bytes is the container's limit, or its request if it has no limit.
func (c ContainerReport) Bytes() int64 { return max(MemoryBytes(c.Limit), MemoryBytes(c.Request)) }

// ReportFrom reads the report in an event's CustomInfo.
func ReportFrom(customInfo *structpb.Struct) (report Report, found bool) {
	value := customInfo.GetFields()[ReportKey].GetStructValue()
	if value == nil {
		return Report{}, false
	}
	encoded, err := value.MarshalJSON()
	if err != nil || json.Unmarshal(encoded, &report) != nil {
		return Report{}, false
	}
	return report, true
}

// Value is what goes under ReportKey. It avoids a trip through JSON, since propeller calls it often.
func (r *Report) Value() *structpb.Value {
	out := fields{"oomCount": structpb.NewNumberValue(float64(r.OOMCount))}
	out.text("mode", r.Mode)
	out.text("memory", r.Memory)
	out.text("resizedFrom", r.ResizedFrom)
	out.text("declaredRequest", r.DeclaredRequest)
	out.text("declaredLimit", r.DeclaredLimit)
	out.text("meanRequest", r.MeanRequest)
	out.text("origin", r.Origin)
	out.number("learntFromRuns", float64(r.LearntFromRuns))
	out.text("instanceClass", r.InstanceClass)
	out.text("ceiling", r.Ceiling)
	out.text("ceilingSource", r.CeilingSource)
	out.text("resource", r.Resource)
	out.text("action", r.Action)
	out.text("stoppedBy", r.StoppedBy)
	out.text("reason", r.Reason)
	out.number("seconds", r.Seconds)
	out.text("peak", r.Peak)
	out.text("sampled", r.Sampled)
	out.text("sampledBy", r.SampledBy)
	out.text("cpuRequest", r.CPURequest)
	out.text("cpuUsed", r.CPUUsed)
	out.text("declaredCpu", r.DeclaredCPU)
	out.text("wouldStart", r.WouldStart)
	out.text("wouldRequest", r.WouldRequest)
	setList(out, "containers", r.Containers, ContainerReport.value)
	setList(out, "disk", r.Disk, ContainerReport.value)
	setList(out, "notes", r.Notes, structpb.NewStringValue)
	return out.value()
}

func (c ContainerReport) value() *structpb.Value {
	out := fields{}
	out.text("group", c.Group)
	out.text("name", c.Name)
	out.number("replicas", float64(c.Replicas))
	out.text("request", c.Request)
	out.text("limit", c.Limit)
	out.text("declaredRequest", c.DeclaredRequest)
	out.text("declaredLimit", c.DeclaredLimit)
	out.text("evidence", c.Evidence)
	out.text("nextRequest", c.NextRequest)
	out.text("nextLimit", c.NextLimit)
	out.text("peak", c.Peak)
	out.text("sampled", c.Sampled)
	out.text("sampledBy", c.SampledBy)
	if len(c.Parts) > 0 {
		parts := fields{}
		for key, size := range c.Parts {
			parts.text(key, size)
		}
		out["parts"] = parts.value()
	}
	return out.value()
}

// fields builds a struct that leaves out empty values.
type fields map[string]*structpb.Value

func (f fields) text(key, value string) {
	if value != "" {
		f[key] = structpb.NewStringValue(value)
	}
}

func (f fields) number(key string, value float64) {
	if value != 0 {
		f[key] = structpb.NewNumberValue(value)
	}
}

func (f fields) value() *structpb.Value {
	return structpb.NewStructValue(&structpb.Struct{Fields: f})
}

func setList[T any](f fields, key string, items []T, convert func(T) *structpb.Value) {
	if len(items) == 0 {
		return
	}
	values := make([]*structpb.Value, len(items))
	for i, item := range items {
		values[i] = convert(item)
	}
	f[key] = structpb.NewListValue(&structpb.ListValue{Values: values})
}
