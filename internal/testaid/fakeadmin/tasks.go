package fakeadmin

import (
	"context"
	"slices"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/event"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"
)

// ListTaskExecutions folds a node's task events into one entry for each attempt.
func (s *Server) ListTaskExecutions(_ context.Context,
	r *admin.TaskExecutionListRequest) (*admin.TaskExecutionList, error) {
	e, _ := s.snapshot(r.GetNodeExecutionId().GetExecutionId().GetName())
	var attempts []*admin.TaskExecution
	for _, ev := range e.taskEvents {
		if ev.GetParentNodeExecutionId().GetNodeId() != r.GetNodeExecutionId().GetNodeId() {
			continue
		}
		i := slices.IndexFunc(attempts, func(a *admin.TaskExecution) bool {
			return a.GetId().GetRetryAttempt() == ev.GetRetryAttempt()
		})
		if i < 0 {
			i = len(attempts)
			attempts = append(attempts, &admin.TaskExecution{
				Id: &core.TaskExecutionIdentifier{
					TaskId: ev.GetTaskId(), NodeExecutionId: ev.GetParentNodeExecutionId(), RetryAttempt: ev.GetRetryAttempt(),
				},
				Closure: &admin.TaskExecutionClosure{
					TaskType: ev.GetTaskType(), CreatedAt: ev.GetOccurredAt(),
					Metadata: &event.TaskExecutionMetadata{
						InstanceClass: ev.GetMetadata().GetInstanceClass(), GeneratedName: ev.GetMetadata().GetGeneratedName(),
					},
				},
			})
		}
		fold(attempts[i].GetClosure(), proto.CloneOf(ev))
	}
	part, next := page(attempts, r.GetToken(), s.PageSize)
	return &admin.TaskExecutionList{TaskExecutions: part, Token: next}, nil
}

func terminal(phase core.TaskExecution_Phase) bool {
	return phase == core.TaskExecution_SUCCEEDED || phase == core.TaskExecution_FAILED ||
		phase == core.TaskExecution_ABORTED
}

func fold(closure *admin.TaskExecutionClosure, ev *event.TaskExecutionEvent) {
	if terminal(closure.GetPhase()) {
		return // flyteadmin refuses these.
	}
	closure.Phase, closure.UpdatedAt = ev.GetPhase(), ev.GetOccurredAt()
	closure.CustomInfo = mergePatch(closure.GetCustomInfo(), ev.GetCustomInfo())
	if ev.GetPhase() == core.TaskExecution_RUNNING && closure.GetStartedAt() == nil {
		closure.StartedAt = ev.GetOccurredAt()
	}
	if terminal(ev.GetPhase()) && closure.GetStartedAt() != nil {
		closure.Duration = durationpb.New(ev.GetOccurredAt().AsTime().Sub(closure.GetStartedAt().AsTime()))
	}
	if ev.GetError() != nil {
		closure.OutputResult = &admin.TaskExecutionClosure_Error{Error: ev.GetError()}
	}
	metadata := closure.GetMetadata()
	for _, latest := range ev.GetMetadata().GetExternalResources() {
		i := slices.IndexFunc(metadata.GetExternalResources(), func(known *event.ExternalResourceInfo) bool {
			return known.GetIndex() == latest.GetIndex() && known.GetRetryAttempt() == latest.GetRetryAttempt()
		})
		if i < 0 {
			metadata.ExternalResources = append(metadata.ExternalResources, latest)
			continue
		}
		if latest.GetCustomInfo() == nil {
			latest.CustomInfo = metadata.GetExternalResources()[i].GetCustomInfo()
		}
		metadata.ExternalResources[i] = latest
	}
}

func mergePatch(target, patch *structpb.Struct) *structpb.Struct {
	if target.GetFields() == nil {
		return patch
	}
	for key, value := range patch.GetFields() {
		if nested := value.GetStructValue(); nested != nil {
			value = structpb.NewStructValue(mergePatch(target.GetFields()[key].GetStructValue(), nested))
		}
		target.Fields[key] = value
	}
	return target
}
