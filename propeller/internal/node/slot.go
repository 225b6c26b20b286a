package node

import "github.com/flyteorg/flyte/flytepropeller/pkg/apis/flyteworkflow/v1alpha1"

// Slot is a text in a node's status, which is stored in the same write as the attempt's failure.
//
// It borrows the branch status, the one field that a task node leaves unused and that survives a retry.
type Slot struct {
	Status v1alpha1.ExecutableNodeStatus
}

// Slot returns the node's. What is put into that of an element is lost after the round.
func (n Node) Slot() Slot { return Slot{n.status} }

// Get returns the text, or "".
func (s Slot) Get() string {
	if branch := s.Status.GetBranchStatus(); branch != nil && branch.GetFinalizedNode() != nil {
		return *branch.GetFinalizedNode()
	}
	return ""
}

// Set costs no write if the text is there already.
func (s Slot) Set(text string) {
	if text != s.Get() {
		s.Status.GetOrCreateBranchStatus().SetBranchNodeSuccess(text)
	}
}
