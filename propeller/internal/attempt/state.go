package attempt

import (
	"bytes"
	"encoding/gob"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	manager "github.com/flyteorg/flyte/flytepropeller/pkg/controller/nodes/task/k8s"
)

// Launching reports whether Flyte's plugin manager is about to create the pod or job.
func (n Node) Launching() bool {
	// These phases follow a launch, which spares most rounds the slow decoding.
	if n.LastPhase == core.PhaseQueued || n.LastPhase == core.PhaseInitializing || n.LastPhase == core.PhaseRunning {
		return false
	}
	var state manager.PluginState
	_, err := n.Task.PluginStateReader().Get(&state)
	return err == nil && state.Phase == manager.PluginPhaseNotStarted
}

// rereadable replaces Flyte's reader of the plugin state, which works only once in a round. A round
// may need to call the stock plugin twice.
type rereadable struct {
	core.TaskExecutionContext
	encoded []byte
	version uint8
}

func (c *rereadable) PluginStateReader() core.PluginStateReader { return c }

func (c *rereadable) GetStateVersion() uint8 { return c.version }

func (c *rereadable) Get(state any) (uint8, error) {
	if len(c.encoded) == 0 {
		return c.version, nil
	}
	return c.version, gob.NewDecoder(bytes.NewReader(c.encoded)).Decode(state)
}
