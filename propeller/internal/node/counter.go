package node

import (
	"context"
	"sync"
	"time"

	controllerconfig "github.com/flyteorg/flyte/flytepropeller/pkg/controller/config"
	"github.com/flyteorg/flyte/flytestdlib/config"
	"k8s.io/apimachinery/pkg/util/wait"
)

// extraAttempts is how many more attempts the counters of a new map can hold than on stock Flyte.
const extraAttempts = 64

// systemRetries is max-node-retries-system-failures as the node executor copied it, before any plugin loaded.
var systemRetries = sync.OnceValue(func() int64 {
	return controllerconfig.GetConfig().NodeConfig.MaxNodeRetriesOnSystemFailures
})

// WidenMapCounters raises max-node-retries-system-failures until ctx ends. Once plugins load, only the array handler
// still reads that setting, to choose the width of a new map's attempt counters. A reload of the configuration
// resets it, so it is checked each second.
func WidenMapCounters(ctx context.Context) {
	wanted := systemRetries() + extraAttempts
	widen := func(context.Context) {
		if current := controllerconfig.GetConfig(); current.NodeConfig.MaxNodeRetriesOnSystemFailures != wanted {
			changed := *current
			changed.NodeConfig.MaxNodeRetriesOnSystemFailures = wanted
			_ = config.GetSection("propeller").SetConfig(&changed) // It never fails.
		}
	}
	widen(ctx)
	go wait.UntilWithContext(ctx, widen, time.Second)
}

// counterBits is the width of the attempt counter in an element's map, or zero if that is not known.
func counterBits(element Node) uint {
	if status := statusOfMap(element); status != nil && status.ArrayNodeStatus != nil {
		return status.ArrayNodeStatus.SubNodeRetryAttempts.ItemSize
	}
	return 0
}
