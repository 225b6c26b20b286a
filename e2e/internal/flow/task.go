// Package flow builds small Flyte workflows for the demo and the tests, and compiles them with Flyte's
// own compiler.
package flow

import (
	"cmp"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"

	"github.com/flyte-oom/flyte-oom/idl"
)

// Task describes a container task with no outputs.
type Task struct {
	// Name defaults to "task", Type to "container" and Memory, both request and limit, to 100Mi.
	Name, Type, Memory string
	// Request defaults to Memory.
	Request string
	// Disk is the request and the limit for ephemeral-storage. Empty is none.
	Disk    string
	Retries uint32
	Timeout time.Duration
	Policy  string
	Command []string
	// Edit has the last word on the template.
	Edit func(*core.TaskTemplate)
}

// ID identifies a task or a workflow.
func ID(kind core.ResourceType, name string) *core.Identifier {
	return &core.Identifier{ResourceType: kind, Project: "examples", Domain: "development", Name: name, Version: "1"}
}

// Template is the task as flytekit would register it.
func (t Task) Template() *core.TaskTemplate {
	command := t.Command
	if command == nil {
		command = []string{"true", "{{.outputPrefix}}", "{{.checkpointOutputPrefix}}", "{{.prevCheckpointPrefix}}"}
	}
	template := &core.TaskTemplate{
		Id:        ID(core.ResourceType_TASK, cmp.Or(t.Name, "task")),
		Type:      cmp.Or(t.Type, "container"),
		Metadata:  &core.TaskMetadata{Retries: &core.RetryStrategy{Retries: t.Retries}},
		Interface: &core.TypedInterface{Inputs: &core.VariableMap{}, Outputs: &core.VariableMap{}},
		Target: &core.TaskTemplate_Container{Container: &core.Container{
			Image: "example/task:1", Command: command, Resources: Resources(cmp.Or(t.Memory, "100Mi")),
		}},
	}
	if t.Request != "" {
		template.GetContainer().Resources.Requests = Resources(t.Request).GetRequests()
	}
	if t.Disk != "" {
		disk, resources := &core.Resources_ResourceEntry{Name: core.Resources_EPHEMERAL_STORAGE, Value: t.Disk},
			template.GetContainer().GetResources()
		resources.Requests, resources.Limits = append(resources.Requests, disk), append(resources.Limits, disk)
	}
	if t.Timeout > 0 {
		template.Metadata.Timeout = durationpb.New(t.Timeout)
	}
	if t.Policy != "" {
		template.Metadata.Metadata = &core.K8SObjectMetadata{Annotations: map[string]string{idl.PolicyKey: t.Policy}}
	}
	if t.Edit != nil {
		t.Edit(template)
	}
	return template
}

// Resources asks for memory, as both request and limit, and a little CPU.
func Resources(memory string) *core.Resources {
	entries := []*core.Resources_ResourceEntry{
		{Name: core.Resources_MEMORY, Value: memory}, {Name: core.Resources_CPU, Value: "100m"},
	}
	return &core.Resources{Requests: entries, Limits: entries}
}
