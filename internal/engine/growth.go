package engine

import (
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine/grow"
	"github.com/flyte-oom/flyte-oom/internal/engine/record"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
)

// asLaunched is the record with the sizes that the attempt really had. The cluster may have admitted less than the
// record asked for, and a repeated round may find its own growth there. What a pod reached in place is a head start.
func asLaunched(f Failure) record.Record {
	if len(f.Launched.Sizes) == 0 {
		return f.Record // The pod has gone.
	}
	had := f.Launched.AtLaunch()
	plain := had.OverriddenBy(f.Launched.Plain)
	next := f.Record.CutTo(plain, had)
	if len(f.Launched.Plain) == 0 {
		next.Ahead = nil
	}
	if !f.Launched.Chosen() && len(f.Diagnosis.Kills) == 0 {
		next.Grown = f.Record.Grown // Stock Flyte may have started the pod, during a roll-back.
	}
	for id := range f.Launched.Began {
		next.Grown = next.Grown.With(id, plain[id])
		if f.mayLead() {
			next = next.WithAhead(id, f.Launched.Sizes[id])
		}
	}
	return next
}

// mayLead reports whether the next attempt may have more than plain growth gives it.
func (r Round) mayLead() bool { return r.canGoBack() && len(r.Record.Unstarted.Sizes) == 0 }

// growth finds the next sizes, and enters them into the record. Plain growth takes one step for each kill, unless
// onlyAhead. A container that was ahead of it, by learning or a resize, goes on to the first step above its size.
// So a run never has less than it would have without those two, and can always fall back to exactly that.
func growth(f Failure, before record.Record, onlyAhead bool) (grow.Options, record.Record) {
	next := before
	for id, plain := range f.Launched.Plain {
		if had := sizing.AtLeast(f.Launched.AtLaunch()[id], plain); had != plain {
			next = next.WithAhead(id, sizing.AtLeast(had, next.Ahead[id]))
		}
	}
	next.Ledger.Last.Died = nil
	plainSizes := f.Launched.Began.OverriddenBy(f.Launched.Plain)
	options := grow.Weigh(f.Diagnosis.Kills, f.Ceilings, func(kill diagnose.Kill) (sizing.Size, bool) {
		stepper, plain := f.stepper(kill.ID.Resource), kill
		if size, differs := plainSizes[kill.ID]; differs {
			plain.Size = size
		}
		step, lead := grow.Next(plain, stepper), next.Ahead[kill.ID]
		if plain.Size != kill.Size {
			switch above := grow.NextFrom(plain.Size, kill, stepper); {
			case certain(kill) && !onlyAhead: // Plain growth would die at each step up to here.
				plain.Size, step = kill.Size, above
			case !f.mayLead():
			case kill.Evidence == diagnose.Eviction:
				lead = sizing.Scale(step, max(step.Limit, kill.Size.Limit))
			case above != kill.Size:
				lead = sizing.AtLeast(lead, above)
			case step != plain.Size:
				lead = sizing.Size{Request: above.Limit, Limit: above.Limit} // At the ceiling, that rules out the node.
			}
		}
		if step == plain.Size || (onlyAhead && lead == (sizing.Size{})) {
			return step, false
		}
		if !onlyAhead {
			next.Grown = next.Grown.With(kill.ID, step)
		}
		next.Ledger.Last.Died = next.Ledger.Last.Died.With(kill.ID, kill.Size)
		if kill.ID == sizing.Primary {
			next.Guessed = !kill.Conclusive()
		}
		next = next.WithAhead(kill.ID, lead)
		return next.Sizes()[kill.ID], true
	})
	// A narrow map can always afford one pod that does not start, but no second.
	if len(options.Growths) > 0 && len(before.Unstarted.Sizes) > 0 &&
		(!f.canGoBack() || before.Unstarted.Blocks(f.Launched.AtLaunch().OverriddenBy(next.Grown))) {
		options.Growths, options.Unstarted = nil, before.Unstarted
	}
	return options, next
}
