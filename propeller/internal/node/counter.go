package node

import (
	"sync"
	"sync/atomic"

	controllerconfig "github.com/flyteorg/flyte/flytepropeller/pkg/controller/config"
	"github.com/flyteorg/flyte/flytestdlib/config"
)

// extraAttempts is how many more attempts the counters of a new map can hold than on stock Flyte.
const extraAttempts = 64

// systemRetries is max-node-retries-system-failures as the node executor copied it, from the first reading.
var systemRetries = sync.OnceValue(func() int64 {
	return controllerconfig.GetConfig().NodeConfig.MaxNodeRetriesOnSystemFailures
})

var widened atomic.Bool

// WidenMapCounters raises max-node-retries-system-failures. Once plugins load, only the array handler still reads that
// setting, to choose the width of a new map's attempt counters.
func WidenMapCounters() {
	widened.Store(true)
	KeepMapCountersWide()
}

// KeepMapCountersWide must follow each reading of the configuration, which may reset the setting.
func KeepMapCountersWide() {
	if wanted := systemRetries() + extraAttempts; widened.Load() {
		changed := *controllerconfig.GetConfig()
		changed.NodeConfig.MaxNodeRetriesOnSystemFailures = wanted
		_ = config.GetSection("propeller").SetConfig(&changed) // It never fails.
	}
}

// counterBits is the width of the attempt counter in an element's map, or zero if that is not known.
func counterBits(element Node) uint {
	if status := statusOfMap(element); status != nil && status.ArrayNodeStatus != nil {
		return status.ArrayNodeStatus.SubNodeRetryAttempts.ItemSize
	}
	return 0
}
