package engine

import (
	"slices"
	"strings"

	"github.com/flyte-oom/flyte-oom/internal/base/memory"
	"github.com/flyte-oom/flyte-oom/internal/engine/grow"
	"github.com/flyte-oom/flyte-oom/internal/engine/record"
	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
)

// withoutInjected drops the kills of containers that a webhook has injected. They are not in the pod that we
// build, so we cannot size them.
func withoutInjected(diagnosis diagnose.Diagnosis, ours memory.Sizes) diagnose.Diagnosis {
	var injected []string
	lacked := diagnosis.Resource().Word()
	diagnosis.Kills = slices.DeleteFunc(slices.Clone(diagnosis.Kills), func(kill diagnose.Kill) bool {
		_, sizable := ours[kill.ID.Of(memory.Memory)]
		if !sizable {
			injected = append(injected, strings.TrimSpace(kill.ID.Group+" container "+kill.ID.Name))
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

// atProvenSizes gives each kill the size that it shows to be too small. After a resize, only the kernel's kill
// shows that of the new size: a heap or a volume keeps the size that it had at launch.
func atProvenSizes(diagnosis diagnose.Diagnosis, launched workload.Launched) diagnose.Diagnosis {
	diagnosis.Kills = slices.Clone(diagnosis.Kills)
	for i := range diagnosis.Kills {
		kill := &diagnosis.Kills[i]
		if size, resized := launched.Began[kill.ID]; resized && (kill.Evidence != diagnose.OOMKilled || kill.Survived) {
			kill.Size = size
		}
		// The 1Mi that only made the request lowerable does not count.
		if kill.ID == memory.Primary && launched.Lowerable && (launched.Bet == record.NoBet || launched.Bet == record.Above) {
			kill.Size = memory.Scale(launched.Declared, kill.Size.Limit)
		}
	}
	return diagnosis
}

// mayBeNodeOOM reports whether a full node, and not the limit, may have caused a kernel kill.
func mayBeNodeOOM(kill diagnose.Kill) bool {
	return kill.Evidence == diagnose.OOMKilled && !kill.Survived && memory.Requested(kill.Size) < kill.Size.Limit
}

func withUncertainKernelKills(f Failure) Failure {
	f.Diagnosis.Kills = slices.Clone(f.Diagnosis.Kills)
	for i, kill := range f.Diagnosis.Kills {
		f.Diagnosis.Kills[i].Uncertain = mayBeNodeOOM(kill)
	}
	return f
}

// growthOptions finds the next sizes. After a learnt or a carried size, the primary container goes on with the sizes
// that growth from the declared size reaches, so it gets all that it would have had with learn=off.
func growthOptions(f Failure, kills []diagnose.Kill) grow.Options {
	bet, declared, ceilings := f.Launched.Bet, f.Launched.Declared, f.Ceilings
	if bet.Learnt() && slices.ContainsFunc(kills, diagnose.Kill.Conclusive) {
		kills = slices.DeleteFunc(slices.Clone(kills), func(kill diagnose.Kill) bool { return !kill.Conclusive() })
		// An allocation that fits the declared size is no bug.
		ceilings.Memory.Bytes = max(f.Ceilings.Memory.Bytes, declared.Limit)
	}
	learntLimit := record.Record{Bets: f.Record.Only(record.Above).Bets}.Sizes()[memory.Primary].Limit
	return grow.Weigh(kills, ceilings, func(kill diagnose.Kill) (memory.Size, bool) {
		stepper := f.stepper(kill.ID.Resource)
		next := grow.Next(kill, stepper)
		switch evicted := kill.Evidence == diagnose.Eviction; {
		case kill.ID != memory.Primary || declared.Limit == 0:
			return next, next != kill.Size
		case evicted && bet.Learnt():
			asDeclared := kill
			asDeclared.Size = declared
			request := min(grow.Next(asDeclared, stepper).Request, declared.Limit)
			next = memory.Scale(memory.Size{Request: request, Limit: declared.Limit}, kill.Size.Limit)
		case evicted:
		case bet.Learnt() || bet == record.Carried:
			next = grow.NextFrom(declared, kill, stepper)
		case kill.Size.Limit == learntLimit:
			next = memory.Scale(kill.Size, grow.NextFrom(declared, kill, stepper).Limit)
		}
		if next == kill.Size && !kill.Conclusive() && reachedCeilingEarly(f) {
			return memory.Size{Request: next.Limit, Limit: next.Limit}, true
		}
		return next, next != kill.Size
	})
}

// reachedCeilingEarly reports whether the task could still grow if it had started as declared. An uncertain kill
// would then get a retry, so it gets one here too. That retry requests its whole limit, which rules out the node.
func reachedCeilingEarly(f Failure) bool {
	earlier := int(f.Launched.OOMs) - f.Record.Ledger.Count(record.FreeRetry, f.Attempt)
	if f.Launched.Bet == record.Above {
		earlier = 0 // It still has its learnt size, so the OOMs were other containers'.
	}
	reached := f.stepper(memory.Memory).Steps(f.Launched.Declared.Limit, min(earlier, grow.MostSteps))
	return reached < f.Ceilings.Memory.Bytes
}
