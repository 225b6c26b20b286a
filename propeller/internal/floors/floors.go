// Package floors finds out how low each namespace lets a request go, by a dry run in the background.
package floors

import (
	"context"
	"sync"
	"time"

	"github.com/flyteorg/flyte/flytestdlib/logger"
	lru "github.com/hashicorp/golang-lru/v2"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine/placement"
	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
	"github.com/flyte-oom/flyte-oom/internal/safely"
	"github.com/flyte-oom/flyte-oom/propeller/internal/stock"
)

const (
	callTimeout  = 10 * time.Second
	refreshAfter = 10 * time.Minute
	retryAfter   = 5 * time.Second
	// firstWait is how long a namespace's launches wait for its first answer, all together.
	firstWait = 2 * time.Second
)

// Floors is safe for concurrent use.
type Floors struct {
	kube  client.Client
	clock clock.PassiveClock

	mu         sync.Mutex
	namespaces *lru.Cache[Question, *namespace]
}

// Question says which requests a pod may lower, and where.
type Question struct {
	Namespace string
	AboutCPU  bool
}

// namespace is guarded by Floors.mu.
type namespace struct {
	floor    placement.Floor
	askAgain time.Time
	// waitIsOver is closed by endWait, once the first call has ended or has taken firstWait.
	waitIsOver chan struct{}
	endWait    func()
}

func newNamespace() *namespace {
	n := &namespace{
		floor:      placement.Floor{Fixed: "the API server has not said yet how low a request may be"},
		waitIsOver: make(chan struct{}),
	}
	n.endWait = sync.OnceFunc(func() { close(n.waitIsOver) })
	time.AfterFunc(firstWait, n.endWait)
	return n
}

// New makes no call.
func New(kube client.Client, clock clock.PassiveClock) *Floors {
	namespaces, _ := lru.New[Question, *namespace](1 << 10) // It fails only for a size below one.
	return &Floors{kube: kube, clock: clock, namespaces: namespaces}
}

// Of returns the floor for a pod. Until the API server has answered, that keeps the request as declared.
func (f *Floors) Of(ctx context.Context, asked Question, labels map[string]string, pod *v1.Pod) placement.Floor {
	if own := floorOfPod(pod); own.Fixed != "" {
		return own
	}
	f.mu.Lock()
	known, found := f.namespaces.Get(asked)
	if !found {
		known = newNamespace()
		f.namespaces.Add(asked, known)
	}
	if now := f.clock.Now(); !now.Before(known.askAgain) {
		known.askAgain = now.Add(callTimeout + retryAfter)
		probe := withTinyRequests(asked, labels, pod)
		go safely.Run(ctx, "asking how low a request may be", func() { f.refresh(context.WithoutCancel(ctx), known, probe) })
	}
	f.mu.Unlock()

	<-known.waitIsOver
	f.mu.Lock()
	defer f.mu.Unlock()
	return known.floor
}

func withTinyRequests(asked Question, labels map[string]string, pod *v1.Pod) *v1.Pod {
	probe := (&v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: asked.Namespace, Name: stock.DryRunName(), Labels: labels},
		Spec:       pod.Spec,
	}).DeepCopy()
	probe.Spec.NodeName = ""
	for i := range probe.Spec.Containers {
		if resources := &probe.Spec.Containers[i].Resources; sizing.SizeOf(*resources).Limit > idl.Mi {
			sizing.Set(resources, sizing.Size{Request: idl.Mi})
		}
		if asked.AboutCPU {
			workload.SetCPURequest(&probe.Spec.Containers[i], 1)
		}
	}
	return probe
}

func (f *Floors) refresh(ctx context.Context, known *namespace, probe *v1.Pod) {
	defer known.endWait()
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	admitted := probe.DeepCopy()
	err := f.kube.Create(ctx, admitted, client.DryRunAll)

	f.mu.Lock()
	defer f.mu.Unlock()
	known.askAgain = f.clock.Now().Add(refreshAfter)
	switch rejection := stock.RejectionIn(err); {
	case err == nil:
		known.floor = floorInAdmission(probe, admitted)
	case rejection != nil && rejection.Kind != placement.Quota: // A quota hides what the API server has made of the pod.
		// If this names no floor, a pod with a lower request may be refused too. It then starts as declared.
		known.floor = floorInRejection(err.Error())
	default:
		logger.Warnf(ctx, "flyte-oom: cannot find out how low a request may be in %s: %v", probe.Namespace, err)
		known.askAgain = f.clock.Now().Add(retryAfter)
	}
}
