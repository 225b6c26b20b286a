package records

import (
	"context"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/propeller/internal/node"
)

// InNodeStatus keeps the record in a node's status, so that it commits in the same write as the failure.
func InNodeStatus(slot node.Slot) Store { return nodeStore{slot} }

type nodeStore struct{ slot node.Slot }

func (s nodeStore) Load(context.Context, uint32) (Loaded, error) {
	text := s.slot.Get()
	if text == "" {
		return Loaded{}, nil
	}
	record, unreadable := idl.ParseRecord(text)
	return Loaded{Record: record, Unreadable: unreadable}, nil
}

func (s nodeStore) Save(_ context.Context, _ uint32, record *idl.Record) error {
	text, err := idl.FormatRecord(record)
	if err == nil {
		s.slot.Set(text)
	}
	return err
}
