package node

import (
	"bytes"
	"encoding/gob"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	manager "github.com/flyteorg/flyte/flytepropeller/pkg/controller/nodes/task/k8s"
	lru "github.com/hashicorp/golang-lru/v2"
)

// Launching reports whether Flyte's plugin manager is about to create the pod or job.
func (n Node) Launching() bool {
	// These phases follow a launch, so most rounds can skip the slow decoding.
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
	managerState, cacheable := state.(*manager.PluginState)
	if known, found := decodedStates.Peek(string(c.encoded)); found && cacheable {
		*managerState = known
		return c.version, nil
	}
	err := gob.NewDecoder(bytes.NewReader(c.encoded)).Decode(state)
	if err == nil && cacheable {
		decodedStates.Add(string(c.encoded), *managerState)
	}
	return c.version, err
}

// decodedStates saves more time than the plugin adds to a round: gob compiles a decoder for each read, and healthy
// tasks share a handful of states.
var decodedStates, _ = lru.New[string, manager.PluginState](256) // It fails only for a size below one.
