package propeller

import (
	"bytes"
	"encoding/gob"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
)

// storedState reads the plugin state from the node. Flyte's own reader works only once in a round.
type storedState struct{ node nodeContext }

func (s storedState) GetStateVersion() uint8 {
	return uint8(s.node.NodeStateReader().GetTaskNodeState().PluginStateVersion)
}

func (s storedState) Get(state any) (uint8, error) {
	stored := s.node.NodeStateReader().GetTaskNodeState().PluginState
	if len(stored) == 0 {
		return s.GetStateVersion(), nil
	}
	return s.GetStateVersion(), gob.NewDecoder(bytes.NewReader(stored)).Decode(state)
}

// rewound returns a context with which the stock plugin can handle the same round again.
func rewound(task core.TaskExecutionContext, node nodeContext) core.TaskExecutionContext {
	return rewoundContext{task, storedState{node}}
}

type rewoundContext struct {
	core.TaskExecutionContext
	state storedState
}

func (c rewoundContext) PluginStateReader() core.PluginStateReader { return c.state }
