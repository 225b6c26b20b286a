package propeller

import (
	"bytes"
	"encoding/gob"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	manager "github.com/flyteorg/flyte/flytepropeller/pkg/controller/nodes/task/k8s"
	lru "github.com/hashicorp/golang-lru/v2"
)

// longestCachedState leaves out the states that hold a long message, which no two tasks share.
const longestCachedState = 512

// statefulContext replaces Flyte's reader of the plugin state, which works only once in a round. A round
// may need to call the stock plugin twice.
//
// It also remembers what it decodes. Most tasks are in one of a few states, and decoding one costs more
// than all that we add to a round.
type statefulContext struct {
	core.TaskExecutionContext
	encoded []byte
	version uint8
	decoded *lru.Cache[string, manager.PluginState]
}

func (c *statefulContext) PluginStateReader() core.PluginStateReader { return c }

func (c *statefulContext) GetStateVersion() uint8 { return c.version }

func (c *statefulContext) Get(state any) (uint8, error) {
	if len(c.encoded) == 0 {
		return c.version, nil
	}
	target, cacheable := state.(*manager.PluginState)
	if cacheable = cacheable && len(c.encoded) <= longestCachedState; cacheable {
		if known, found := c.decoded.Peek(string(c.encoded)); found {
			*target = known
			return c.version, nil
		}
	}
	err := gob.NewDecoder(bytes.NewReader(c.encoded)).Decode(state)
	if cacheable && err == nil {
		c.decoded.Add(string(c.encoded), *target)
	}
	return c.version, err
}
