package engine

import (
	"context"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/engine/record"
)

// checkpointFor returns the newest folder that has a checkpoint, "" if none has, or nil to leave that to Flyte.
// Flyte names the folder of the attempt just before, written or not, and flytekit raises if it is missing.
func checkpointFor(ctx context.Context, host Host, round Round) *string {
	if !idl.Enabled(round.Policy) || (round.Record.Empty() && round.Inherited == "") {
		return nil
	}
	ledger := round.Record.Ledger
	for attempt, folder := range slices.Backward(host.Checkpoints(ctx)) {
		// If the store cannot be listed, skip the attempts that stock Flyte would not have made.
		holds, unknown := host.Holds(ctx, folder)
		if holds || (unknown != nil && ledger.Retries[uint32(attempt)] < record.FreeRetry) {
			return &folder
		}
	}
	for _, folder := range []string{round.Inherited, ledger.Checkpoint} {
		if folder == "" {
			continue
		}
		if holds, unknown := host.Holds(ctx, folder); holds || unknown != nil {
			return &folder
		}
	}
	return ptr.To("")
}
