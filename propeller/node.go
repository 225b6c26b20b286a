package propeller

import (
	"strconv"
	"strings"

	idlcore "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flytepropeller/pkg/apis/flyteworkflow/v1alpha1"
	controllerconfig "github.com/flyteorg/flyte/flytepropeller/pkg/controller/config"
	"github.com/flyteorg/flyte/flytepropeller/pkg/controller/nodes/interfaces"

	"github.com/flyte-oom/flyte-oom/idl"
)

// nodeContext is what propeller's task context offers beyond the plugin API.
type nodeContext interface {
	Node() v1alpha1.ExecutableNode
	NodeStatus() v1alpha1.ExecutableNodeStatus
	NodeStateReader() interfaces.NodeStateReader
}

// isElement reports whether the node is an element of a map task, whose status is made anew in each
// round and lacks what a stored one has.
func isElement(node nodeContext) bool {
	status, ok := node.NodeStatus().(*v1alpha1.NodeStatus)
	return ok && status.DataReferenceConstructor == nil
}

// killedAtKey names the node in an idl.KilledAt.
func killedAtKey(node nodeContext) string {
	id := node.Node().GetID()
	if index, err := strconv.Atoi(strings.TrimPrefix(id, "n")); err == nil && isElement(node) {
		return idl.ElementKey(index)
	}
	return id
}

// retriesLeft is how many of the task's own retries follow this attempt. It mirrors the node
// executor's isEligibleForRetry; GetMaxAttempts in the plugin API does not.
func retriesLeft(node nodeContext) int {
	cfg, status := controllerconfig.GetConfig().NodeConfig, node.NodeStatus()
	allowed := int(cfg.DefaultMaxAttempts)
	if strategy := node.Node().GetRetryStrategy(); strategy != nil && strategy.MinAttempts != nil && *strategy.MinAttempts != 1 {
		allowed = *strategy.MinAttempts
	}
	spent := int(status.GetAttempts()) + 1
	if !cfg.IgnoreRetryCause {
		spent -= int(status.GetSystemFailures())
	}
	return max(allowed-spent, 0)
}

// willRetry reports whether Flyte retries a retryable failure of this kind.
func willRetry(node nodeContext, kind idlcore.ExecutionError_ErrorKind) bool {
	cfg := controllerconfig.GetConfig().NodeConfig
	if kind == idlcore.ExecutionError_SYSTEM && !cfg.IgnoreRetryCause {
		return int64(node.NodeStatus().GetSystemFailures()) < cfg.MaxNodeRetriesOnSystemFailures
	}
	return retriesLeft(node) > 0
}
