package fakeadmin

import (
	"context"
	"slices"
	"strconv"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
)

func page[T any](items []T, token string, pageSize int) (part []T, next string) {
	start, _ := strconv.Atoi(token)
	start = min(start, len(items))
	if end := start + pageSize; end < len(items) {
		return items[start:end], strconv.Itoa(end)
	}
	return items[start:], ""
}

// nodes folds the node events, and returns each node's parent too.
func (e execution) nodes() (nodes []*admin.NodeExecution, parents map[string]string) {
	byID, parents := map[string]*admin.NodeExecution{}, map[string]string{}
	for _, ev := range e.nodeEvents {
		id := ev.GetId().GetNodeId()
		if byID[id] == nil {
			byID[id] = &admin.NodeExecution{
				Id: ev.GetId(), Closure: &admin.NodeExecutionClosure{},
				Metadata: &admin.NodeExecutionMetaData{
					SpecNodeId: ev.GetSpecNodeId(), IsArray: ev.GetIsArray(), IsEager: ev.GetIsEager(),
				},
			}
			nodes, parents[id] = append(nodes, byID[id]), ev.GetParentNodeMetadata().GetNodeId()
		}
		byID[id].Metadata.IsDynamic = byID[id].GetMetadata().GetIsDynamic() || ev.GetIsDynamic()
		closure := byID[id].GetClosure()
		closure.Phase = ev.GetPhase()
		if task := ev.GetTaskNodeMetadata(); task != nil {
			closure.TargetMetadata = &admin.NodeExecutionClosure_TaskNodeMetadata{
				TaskNodeMetadata: &admin.TaskNodeMetadata{CacheStatus: task.GetCacheStatus(), CatalogKey: task.GetCatalogKey()},
			}
		}
		if child := ev.GetWorkflowNodeMetadata().GetExecutionId(); child != nil {
			closure.TargetMetadata = &admin.NodeExecutionClosure_WorkflowNodeMetadata{
				WorkflowNodeMetadata: &admin.WorkflowNodeMetadata{ExecutionId: child},
			}
		}
		if parent := byID[parents[id]]; parent != nil {
			parent.Metadata.IsParentNode = true
		}
	}
	return nodes, parents
}

// ListNodeExecutions lists the children of a node, or the nodes with no parent.
func (s *Server) ListNodeExecutions(_ context.Context,
	r *admin.NodeExecutionListRequest) (*admin.NodeExecutionList, error) {
	e, _ := s.snapshot(r.GetWorkflowExecutionId().GetName())
	nodes, parents := e.nodes()
	nodes = slices.DeleteFunc(nodes, func(n *admin.NodeExecution) bool {
		return parents[n.GetId().GetNodeId()] != r.GetUniqueParentId()
	})
	part, next := page(nodes, r.GetToken(), s.PageSize)
	return &admin.NodeExecutionList{NodeExecutions: part, Token: next}, nil
}

// GetNodeExecution serves propeller's recovery.
func (s *Server) GetNodeExecution(_ context.Context, r *admin.NodeExecutionGetRequest) (*admin.NodeExecution, error) {
	e, _ := s.snapshot(r.GetId().GetExecutionId().GetName())
	nodes, _ := e.nodes()
	for _, node := range nodes {
		if node.GetId().GetNodeId() == r.GetId().GetNodeId() {
			return node, nil
		}
	}
	return nil, errNotFound
}

// GetNodeExecutionData gives no inputs and no outputs.
func (s *Server) GetNodeExecutionData(context.Context,
	*admin.NodeExecutionGetDataRequest) (*admin.NodeExecutionGetDataResponse, error) {
	return &admin.NodeExecutionGetDataResponse{FullInputs: &core.LiteralMap{}, FullOutputs: &core.LiteralMap{}}, nil
}
