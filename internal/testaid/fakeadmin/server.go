// Package fakeadmin is a gRPC server for tests that records propeller's events and answers the reads
// that flyteadmin derives from them. It exists because flyteadmin cannot be imported as a module.
package fakeadmin

import (
	"net"
	"sync"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/event"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/service"
	"google.golang.org/grpc"
)

// Server keeps everything in memory. Executions are known by their name alone.
type Server struct {
	service.UnimplementedAdminServiceServer

	// Launch is called for CreateExecution. Set it before the first call.
	Launch func(*admin.ExecutionCreateRequest) error
	// Attributes answers for every project and domain. Set it before the first call.
	Attributes map[admin.MatchableResource]*admin.MatchingAttributes
	// FixedInputs are those of every launch plan.
	FixedInputs *core.LiteralMap
	// LaunchPlans, by name, replace the default one.
	LaunchPlans map[string]*admin.LaunchPlan
	// Data, if set, answers for the inputs of every execution.
	Data *admin.WorkflowExecutionGetDataResponse
	// Projects are listed even with no execution. Set these before the first call.
	Projects, Domains []string
	// PageSize is tiny by default, so that every client has to follow the pages.
	PageSize int

	grpc    *grpc.Server
	address string

	mu         sync.Mutex
	executions map[string]*execution
	// order has their names, oldest first.
	order     []string
	tasks     map[string]*core.CompiledTask
	workflows map[string]*core.CompiledWorkflowClosure
}

type execution struct {
	createdAt      time.Time
	archived       bool
	request        *admin.ExecutionCreateRequest
	workflowEvents []*event.WorkflowExecutionEvent
	nodeEvents     []*event.NodeExecutionEvent
	taskEvents     []*event.TaskExecutionEvent
}

// Start listens on a free loopback port.
func Start(options ...grpc.ServerOption) (*Server, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &Server{grpc: grpc.NewServer(options...), address: listener.Addr().String(), executions: map[string]*execution{},
		PageSize: 2, Domains: []string{"development"},
		tasks: map[string]*core.CompiledTask{}, workflows: map[string]*core.CompiledWorkflowClosure{}}
	service.RegisterAdminServiceServer(s.grpc, s)
	registerCatalog(s.grpc)
	go func() { _ = s.grpc.Serve(listener) }()
	return s, nil
}

// Address is host:port.
func (s *Server) Address() string { return s.address }

// Stop closes all connections.
func (s *Server) Stop() { s.grpc.Stop() }

// change calls f with the execution under the lock, and makes one that is not known yet.
func (s *Server) change(name string, f func(*execution)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.executions[name] == nil {
		s.executions[name], s.order = &execution{createdAt: time.Now()}, append(s.order, name)
	}
	f(s.executions[name])
}

// snapshot is safe to read without the lock, since events are only ever appended.
func (s *Server) snapshot(name string) (execution, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.executions[name]; e != nil {
		return *e, true
	}
	return execution{}, false
}
