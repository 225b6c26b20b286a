package engine

import (
	"slices"
	"strings"

	"github.com/flyte-oom/flyte-oom/internal/base/memory"
	"github.com/flyte-oom/flyte-oom/internal/engine/grow"
	"github.com/flyte-oom/flyte-oom/internal/engine/record"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
)

// withinReach drops the kills of containers that a webhook has injected. They are not in the pod that we
// build, so we cannot size them.
func withinReach(diagnosis diagnose.Diagnosis, ours memory.Sizes) diagnose.Diagnosis {
	var injected []string
	diagnosis.Kills = slices.DeleteFunc(slices.Clone(diagnosis.Kills), func(kill diagnose.Kill) bool {
		_, sizable := ours[kill.ID]
		if !sizable {
			injected = append(injected, strings.TrimSpace(kill.ID.Group+" container "+kill.ID.Name))
		}
		return !sizable
	})
	if len(injected) > 0 && len(diagnosis.Kills) == 0 {
		diagnosis.Reason = strings.Join(injected, " and ") + " ran out of memory, but a webhook or an operator added it to the pod, " +
			"so flyte-oom cannot size it; raise its memory where it is injected"
	}
	return diagnosis
}

// atProvenSizes gives each kill the size that it speaks against. After a resize, only the kernel's kill speaks
// against the new size: a heap or a volume keeps the size that it had at launch.
func atProvenSizes(diagnosis diagnose.Diagnosis, began memory.Sizes) diagnose.Diagnosis {
	diagnosis.Kills = slices.Clone(diagnosis.Kills)
	for i, kill := range diagnosis.Kills {
		byKernel := kill.Evidence == diagnose.OOMKilled && kill.Conclusive()
		if size, resized := began[kill.ID]; resized && !byKernel {
			diagnosis.Kills[i].Size = size
		}
	}
	return diagnosis
}

// weigh finds the next sizes. Where learning has led the primary container off the way up from its declared
// size, it rejoins that way. The task then has all that it would have had with learn=off.
func weigh(f Failure, kills []diagnose.Kill) grow.Options {
	bet := f.Launched.Bet
	declared := f.Launched.Declared
	ceiling := f.Ceiling
	if bet.Learnt() && slices.ContainsFunc(kills, diagnose.Kill.Conclusive) {
		kills = slices.DeleteFunc(slices.Clone(kills), func(kill diagnose.Kill) bool { return !kill.Conclusive() })
		ceiling.Bytes = max(ceiling.Bytes, declared.Limit) // An allocation that fits the declared size is no bug.
	}
	strayed := (bet.Learnt() || bet == record.Carried) && declared.Limit > 0
	return grow.Weigh(kills, ceiling, func(kill diagnose.Kill) memory.Size {
		if !strayed || kill.ID != memory.Primary || kill.Evidence == diagnose.Eviction {
			return grow.Next(kill, f.ladder())
		}
		next := grow.NextFrom(declared, kill, f.ladder())
		if next.Request == 0 {
			return memory.Scale(kill.Size, next.Limit) // The first release did not stamp the declared request.
		}
		return next
	})
}
