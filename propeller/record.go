package propeller

import (
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/flyte-oom/flyte-oom/idl"
	flyteoomv1 "github.com/flyte-oom/flyte-oom/idl/gen/flyteoom/v1"
	"github.com/flyte-oom/flyte-oom/plugin"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
	"github.com/flyte-oom/flyte-oom/plugin/sizing"
)

// counted reports whether an earlier round has already counted this attempt.
func (r *round) counted() bool {
	return r.record.GetOomCount() > 0 && r.record.GetLastAttempt() == r.attempt()
}

// nextRecord is the record after this attempt ran out of memory.
func (r *round) nextRecord(kills []diagnose.Kill, growths []sizing.Growth) *idl.Record {
	next := r.copyOfRecord()
	if !r.counted() {
		// The pod knows the count too, in case the record was lost.
		next.OomCount = min(max(next.GetOomCount(), r.stamp().oomCount), math.MaxUint32-1) + 1
		next.LastAttempt = r.attempt()
		if size := kills[0].Size.String(); size != "" {
			next.Tried = append(next.Tried, size)
		}
	}
	next.Seen, next.KilledAtMs = nil, 0
	if r.policy.GetDelay().AsDuration() > 0 && len(growths) > 0 {
		next.KilledAtMs = time.Now().UnixMilli()
	}
	for _, growth := range growths {
		setSize(next, growth.ID, growth.Next)
		next.Guessed = next.GetGuessed() || growth.Evidence == diagnose.Sigkill
	}
	return next
}

func (r *round) copyOfRecord() *idl.Record {
	if r.record == nil {
		return &idl.Record{}
	}
	return proto.CloneOf(r.record)
}

// triedSizes lists the sizes that earlier attempts died at.
func (r *round) triedSizes() []string {
	tried, count := slices.Clone(r.record.GetTried()), int(r.record.GetOomCount())
	if len(tried) > 1 && len(tried) < count {
		tried = slices.Insert(tried, 1, "...")
	}
	if r.counted() && len(tried) > 0 {
		tried = tried[:len(tried)-1]
	}
	return tried
}

func setSize(record *idl.Record, id plugin.ContainerID, size plugin.Size) {
	record.Sizes = slices.DeleteFunc(record.Sizes, func(stored *flyteoomv1.ContainerSize) bool {
		other, _ := fromStored(stored)
		return other == id
	})
	record.Sizes = append(record.Sizes, toStored(id, size))
}

func sizesIn(record *idl.Record) map[plugin.ContainerID]plugin.Size {
	if len(record.GetSizes()) == 0 {
		return nil
	}
	sizes := map[plugin.ContainerID]plugin.Size{}
	for _, stored := range record.GetSizes() {
		id, size := fromStored(stored)
		sizes[id] = size
	}
	return sizes
}

func toStored(id plugin.ContainerID, size plugin.Size) *flyteoomv1.ContainerSize {
	return &flyteoomv1.ContainerSize{
		Group: id.Group, Container: id.Name, Request: idl.FormatMemory(size.Request), Limit: idl.FormatMemory(size.Limit),
	}
}

func fromStored(stored *flyteoomv1.ContainerSize) (plugin.ContainerID, plugin.Size) {
	return plugin.ContainerID{Group: stored.GetGroup(), Name: stored.GetContainer()},
		plugin.Size{Request: idl.MemoryBytes(stored.GetRequest()), Limit: idl.MemoryBytes(stored.GetLimit())}
}
