package records

import (
	"context"

	"github.com/flyteorg/flyte/flytepropeller/pkg/apis/flyteworkflow/v1alpha1"

	"github.com/flyte-oom/flyte-oom/idl"
)

// InNodeStatus keeps the record in a node's status, so that it commits in the same write as the failure.
//
// It borrows the branch status, the one field that a task node leaves unused and that survives a
// retry. Flyte does not intend this use; no other file may depend on it.
func InNodeStatus(status v1alpha1.ExecutableNodeStatus) Store { return nodeStore{status} }

type nodeStore struct {
	status v1alpha1.ExecutableNodeStatus
}

func (s nodeStore) Load(context.Context, uint32) (Loaded, error) {
	text := s.text()
	if text == "" {
		return Loaded{}, nil
	}
	record, unreadable := idl.ParseRecord(text)
	return Loaded{Record: record, Unreadable: unreadable}, nil
}

func (s nodeStore) Save(_ context.Context, record *idl.Record) error {
	text, err := idl.FormatRecord(record)
	if err == nil && text != s.text() {
		s.status.GetOrCreateBranchStatus().SetBranchNodeSuccess(text)
	}
	return err
}

func (s nodeStore) text() string {
	if branch := s.status.GetBranchStatus(); branch != nil && branch.GetFinalizedNode() != nil {
		return *branch.GetFinalizedNode()
	}
	return ""
}
