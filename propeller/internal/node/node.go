// Package node is the one place that uses propeller beyond its plugin API. It reads the node behind
// a task's context, and writes to it. docs/contributing/architecture.md lists the facts that this rests on.
package node

import (
	"path"
	"strconv"
	"strings"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/io"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/ioutils"
	"github.com/flyteorg/flyte/flytepropeller/pkg/apis/flyteworkflow/v1alpha1"
	"github.com/flyteorg/flyte/flytepropeller/pkg/controller/executors"
	"github.com/flyteorg/flyte/flytepropeller/pkg/controller/nodes/interfaces"
	"github.com/flyteorg/flyte/flytestdlib/storage"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyte-oom/flyte-oom/idl"
)

// nodeContext is what propeller's task context offers beyond the plugin API.
type nodeContext interface {
	Node() v1alpha1.ExecutableNode
	NodeStatus() v1alpha1.ExecutableNodeStatus
	NodeStateReader() interfaces.NodeStateReader
	ContextualNodeLookup() executors.NodeLookup
	ExecutionContext() executors.ExecutionContext
	RawOutputPrefix() storage.DataReference
	OutputShardSelector() ioutils.ShardSelector
}

// Node is the workflow node, or the element of a map, that a round is about.
type Node struct {
	// Task is the task's context, with a plugin state that can be read more than once.
	Task core.TaskExecutionContext
	Name string
	// Attempt counts from zero.
	Attempt uint32
	// IsElement is true in a map task. An element's status is made anew in each round and never stored.
	IsElement bool
	// LastPhase and LastVersion are those of the last event.
	LastPhase   core.Phase
	LastVersion uint32

	spec    v1alpha1.ExecutableNode
	status  v1alpha1.ExecutableNodeStatus
	context nodeContext
}

// Of reports false if this version of Flyte hides the node.
func Of(task core.TaskExecutionContext) (Node, bool) {
	node, ok := task.(nodeContext)
	if !ok {
		return Node{}, false
	}
	spec, status, last := node.Node(), node.NodeStatus(), node.NodeStateReader().GetTaskNodeState()
	// Only a stored status is given the means to make paths.
	concrete, ok := status.(*v1alpha1.NodeStatus)
	return Node{
		Task: &rereadable{task, last.PluginState, uint8(last.PluginStateVersion)}, Name: spec.GetName(),
		Attempt: status.GetAttempts(), IsElement: ok && concrete.DataReferenceConstructor == nil,
		LastPhase: last.PluginPhase, LastVersion: last.PluginPhaseVersion, spec: spec, status: status, context: node,
	}, true
}

// KilledAtKey names the node in an idl.KilledAt.
func (n Node) KilledAtKey() string {
	id := n.spec.GetID()
	if index, err := strconv.Atoi(strings.TrimPrefix(id, "n")); err == nil && n.IsElement {
		return idl.ElementKey(index)
	}
	return id
}

// OutputDir is this attempt's directory in the metadata store.
func (n Node) OutputDir() storage.DataReference { return n.status.GetOutputDir() }

// PodName is that of an attempt's pod or job.
func PodName(task core.TaskExecutionContext) types.NamespacedName {
	metadata := task.TaskExecutionMetadata()
	return types.NamespacedName{Namespace: metadata.GetNamespace(), Name: metadata.GetTaskExecutionID().GetGeneratedName()}
}

// RunID is the same in every attempt of one task.
func (n Node) RunID() string {
	return string(n.Task.TaskExecutionMetadata().GetOwnerReference().UID) + path.Dir(n.OutputDir().String())
}

// SendsEvent reports whether Flyte makes an event of the phase. It skips one that it has sent.
func (n Node) SendsEvent(phase core.PhaseInfo) bool {
	return phase.Phase() != n.LastPhase || phase.Version() != n.LastVersion
}

// OutputReader returns the reader that the stock plugin has left for Flyte after a success, or nil if
// this version of Flyte hides it.
func (n Node) OutputReader() io.OutputReader {
	if buffered, ok := n.Task.OutputWriter().(interface{ GetReader() io.OutputReader }); ok {
		return buffered.GetReader()
	}
	return nil
}
