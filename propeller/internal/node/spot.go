package node

import (
	"maps"
	"strconv"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	controllerconfig "github.com/flyteorg/flyte/flytepropeller/pkg/controller/config"
	"github.com/flyteorg/flyte/flytepropeller/pkg/controller/nodes"
	"k8s.io/utils/ptr"
)

// WithAttempts returns the task's context, on spot or not as befits a node with so many attempts. Under
// ignore-retry-cause, Flyte has chosen by a spec that may lack our grant, or hold that of another use of a subworkflow.
func WithAttempts(n Node, attempts int) core.TaskExecutionContext {
	if !controllerconfig.GetConfig().NodeConfig.IgnoreRetryCause || n.Attempt == 0 || attempts == 0 {
		return n.Task
	}
	metadata := n.Task.TaskExecutionMetadata()
	// This mirrors isAboveInterruptibleFailureThreshold, down to its unsigned arithmetic.
	threshold := metadata.GetInterruptibleFailureThreshold()
	firstOffSpot := uint32(threshold)
	if threshold <= 0 {
		firstOffSpot = uint32(attempts) - uint32(-threshold)
	}
	onSpot := ptr.Deref(n.spec.IsInterruptible(), n.context.ExecutionContext().IsInterruptible()) &&
		n.Attempt < firstOffSpot
	if onSpot == metadata.IsInterruptible() {
		return n.Task
	}
	return placed{n.Task, spotMetadata{metadata, onSpot}}
}

type placed struct {
	core.TaskExecutionContext
	spotMetadata spotMetadata
}

func (p placed) TaskExecutionMetadata() core.TaskExecutionMetadata { return p.spotMetadata }

type spotMetadata struct {
	core.TaskExecutionMetadata
	onSpot bool
}

func (p spotMetadata) IsInterruptible() bool { return p.onSpot }

func (p spotMetadata) GetLabels() map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, p.TaskExecutionMetadata.GetLabels())
	labels[nodes.NodeInterruptibleLabel] = strconv.FormatBool(p.onSpot)
	return labels
}
