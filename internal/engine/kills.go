package engine

import (
	"slices"
	"strings"

	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
)

// withoutInjected drops the kills of containers that a webhook has injected. They are not in the pod that we
// build, so we cannot size them.
func withoutInjected(diagnosis diagnose.Diagnosis, ours sizing.Sizes) diagnose.Diagnosis {
	var injected []string
	lacked := diagnosis.Resource().Word()
	diagnosis.Kills = slices.DeleteFunc(slices.Clone(diagnosis.Kills), func(kill diagnose.Kill) bool {
		_, sizable := ours[kill.ID.Of(sizing.Memory)]
		if !sizable {
			injected = append(injected, sizing.Label(kill.ID))
		}
		return !sizable
	})
	if len(injected) > 0 && len(diagnosis.Kills) == 0 {
		diagnosis.Reason = strings.Join(injected, " and ") + " ran out of " + lacked +
			", but a webhook or an operator added it to the pod, so flyte-oom cannot size it; raise its " + lacked +
			" where it is injected"
	}
	return diagnosis
}

// atKilledSizes gives each kill the size that it shows to be too small. After a resize, only the kernel's kill
// shows that of the new size: a heap or a volume keeps the size that it had at launch.
func atKilledSizes(diagnosis diagnose.Diagnosis, launched workload.Launched) diagnose.Diagnosis {
	diagnosis.Kills = slices.Clone(diagnosis.Kills)
	for i := range diagnosis.Kills {
		kill := &diagnosis.Kills[i]
		if size, resized := launched.Began[kill.ID]; resized && (kill.Evidence != diagnose.OOMKilled || kill.Survived) {
			kill.Size = size
		}
		// The 1Mi that only made the request lowerable does not count.
		if kill.ID == sizing.Primary && launched.Lowerable && !launched.HasLess() {
			kill.Size = sizing.Scale(launched.Declared, kill.Size.Limit)
		}
	}
	return diagnosis
}

// mayBeNodeOOM reports whether a full node, and not the limit, may have caused a kernel kill.
func mayBeNodeOOM(kill diagnose.Kill) bool {
	return kill.Evidence == diagnose.OOMKilled && !kill.Survived && sizing.Requested(kill.Size) < kill.Size.Limit
}

// certain reports whether the kill shows that the attempt needed more than its size.
func certain(kill diagnose.Kill) bool { return kill.Conclusive() && !mayBeNodeOOM(kill) }
