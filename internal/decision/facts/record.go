package facts

import (
	"maps"
	"slices"
	"time"

	"github.com/flyte-oom/flyte-oom/idl"
	flyteoomv1 "github.com/flyte-oom/flyte-oom/idl/gen/flyteoom/v1"
	"github.com/flyte-oom/flyte-oom/plugin"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
)

// Record is what a task remembers from one attempt to the next; record.proto describes the fields.
// Copies share their maps and slices, so replace those and never change them.
type Record struct {
	OOMs, LastAttempt       uint32
	Sizes                   Sizes
	Tried                   []string
	KilledAt                time.Time
	Guessed                 bool
	Seen                    []diagnose.Kill
	Paid                    Paid
	TryAgain, Unproven      bool
	Fallback, Died, Carried Sizes
}

// Empty reports whether no attempt has left anything.
func (r Record) Empty() bool {
	return r.OOMs == 0 && len(r.Sizes) == 0 && len(r.Carried) == 0 && len(r.Paid.FreeTries) == 0
}

// HasWayBack reports whether FallenBack gives smaller sizes.
func (r Record) HasWayBack() bool { return len(r.Carried) > 0 || len(r.Fallback) > 0 }

// FallenBack returns the record with the last guess given up: the sizes carried over from a resize, else the
// guessed ones. If no kill has proved a need for more, the declared sizes become the next fallback.
func (r Record) FallenBack() Record {
	if r.KilledAt = (time.Time{}); len(r.Carried) > 0 {
		r.Carried = nil
		return r
	}
	fallback := r.Fallback
	r.Fallback, r.Died = nil, nil
	for id, size := range fallback {
		r.Sizes = r.Sizes.With(id, size)
	}
	for id, size := range r.Sizes {
		if r.Unproven && size != (plugin.Size{}) {
			r.Fallback = r.Fallback.With(id, plugin.Size{})
		}
	}
	return r
}

// Counted reports whether an earlier round has already counted the attempt's OOM.
func (r Record) Counted(attempt uint32) bool { return r.OOMs > 0 && r.LastAttempt == attempt }

// TriedBefore lists the sizes that earlier attempts died at, with "..." for any that were dropped.
func (r Record) TriedBefore(attempt uint32) []string {
	tried := slices.Clone(r.Tried)
	if len(tried) > 1 && len(tried) < int(r.OOMs) {
		tried = slices.Insert(tried, 1, "...")
	}
	if r.Counted(attempt) && len(tried) > 0 {
		tried = tried[:len(tried)-1]
	}
	return tried
}

// RecordFrom reads the stored form, which may be nil.
func RecordFrom(stored *idl.Record) Record {
	record := Record{
		OOMs: stored.GetOomCount(), LastAttempt: stored.GetLastAttempt(), Sizes: sizesFrom(stored.GetSizes()),
		Tried: stored.GetTried(), Guessed: stored.GetGuessed(), TryAgain: stored.GetTryAgain(), Unproven: stored.GetUnproven(),
		Fallback: sizesFrom(stored.GetFallback()), Died: sizesFrom(stored.GetDied()), Carried: sizesFrom(stored.GetCarried()),
		Paid: Paid{
			FreeTries: stored.GetFreeTries(), Budgeted: stored.GetBudgeted(), Withdrawn: stored.GetWithdrawn(),
			Time: time.Duration(stored.GetRefundedSeconds()) * time.Second,
		},
	}
	if record.Died == nil {
		record.Died = record.impliedDeath()
	}
	if at := stored.GetKilledAtMs(); at != 0 {
		record.KilledAt = time.UnixMilli(at)
	}
	for _, seen := range stored.GetSeen() {
		kill := diagnose.Kill{Evidence: diagnose.OOMKilled, Usage: seen.GetUsageBytes(), Survived: seen.GetSurvived()}
		// Evidence labels a metric, so an edited record must not add values.
		switch evidence := diagnose.Evidence(seen.GetEvidence()); evidence {
		case diagnose.StartKill, diagnose.Eviction, diagnose.Exception, diagnose.Message, diagnose.ExitCode:
			kill.Evidence = evidence
		default:
		}
		kill.ID, kill.Size = sizeFrom(seen.GetSize())
		record.Seen = append(record.Seen, kill)
	}
	return record
}

// Stored undoes RecordFrom.
func (r Record) Stored() *idl.Record {
	stored := &idl.Record{
		OomCount: r.OOMs, LastAttempt: r.LastAttempt, Sizes: storedSizes(r.Sizes), Tried: r.Tried, Guessed: r.Guessed,
		TryAgain: r.TryAgain, Unproven: r.Unproven, Fallback: storedSizes(r.Fallback), Carried: storedSizes(r.Carried),
		FreeTries: r.Paid.FreeTries, Budgeted: r.Paid.Budgeted, Withdrawn: r.Paid.Withdrawn, RefundedSeconds: uint32(r.Paid.Time.Seconds()),
	}
	if !maps.Equal(r.Died, r.impliedDeath()) {
		stored.Died = storedSizes(r.Died)
	}
	if !r.KilledAt.IsZero() {
		stored.KilledAtMs = r.KilledAt.UnixMilli()
	}
	for _, kill := range r.Seen {
		stored.Seen = append(stored.Seen, &flyteoomv1.Kill{
			Size: storedSize(kill.ID, kill.Size), Evidence: string(kill.Evidence), UsageBytes: kill.Usage, Survived: kill.Survived,
		})
	}
	return stored
}

// impliedDeath is the value of Died that need not be stored.
func (r Record) impliedDeath() Sizes {
	if len(r.Sizes) != 1 || len(r.Tried) == 0 {
		return nil
	}
	return Sizes{r.Sizes.IDs()[0]: {Limit: idl.MemoryBytes(r.Tried[len(r.Tried)-1])}}
}

func sizesFrom(stored []*flyteoomv1.ContainerSize) Sizes {
	if len(stored) == 0 {
		return nil
	}
	sizes := Sizes{}
	for _, entry := range stored {
		id, size := sizeFrom(entry)
		sizes[id] = size
	}
	return sizes
}

func storedSizes(sizes Sizes) (stored []*flyteoomv1.ContainerSize) {
	for _, id := range sizes.IDs() {
		stored = append(stored, storedSize(id, sizes[id]))
	}
	return stored
}

func sizeFrom(stored *flyteoomv1.ContainerSize) (plugin.ContainerID, plugin.Size) {
	return plugin.ContainerID{Group: stored.GetGroup(), Name: stored.GetContainer()},
		plugin.Size{Request: idl.MemoryBytes(stored.GetRequest()), Limit: idl.MemoryBytes(stored.GetLimit())}
}

func storedSize(id plugin.ContainerID, size plugin.Size) *flyteoomv1.ContainerSize {
	return &flyteoomv1.ContainerSize{
		Group: id.Group, Container: id.Name, Request: idl.FormatMemory(size.Request), Limit: idl.FormatMemory(size.Limit),
	}
}
