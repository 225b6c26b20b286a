// Package records keeps a task's OOM record from one attempt to the next.
package records

import (
	"context"

	"github.com/flyte-oom/flyte-oom/idl"
)

// Store holds the record of one node or map element.
type Store interface {
	// Load returns the newest record from an attempt before the given one.
	// An error means that the store is down, and that a later call may work.
	Load(ctx context.Context, before uint32) (Loaded, error)
	// Save stores the record that an attempt leaves. Saving it again is harmless.
	Save(ctx context.Context, attempt uint32, record *idl.Record) error
}

// Loaded is the result of Store.Load.
type Loaded struct {
	// Record is nil if there is none that can be read.
	Record *idl.Record
	// Unreadable says why a record was passed over.
	Unreadable error
}
