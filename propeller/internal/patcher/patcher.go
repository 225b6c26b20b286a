// Package patcher changes the resources of live pods in the background, so that no round waits for the API server.
package patcher

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-oom/flyte-oom/internal/engine/resize"
	"github.com/flyte-oom/flyte-oom/internal/safely"
)

const (
	// Lowering is optional, so it leaves most of propeller's allowance of calls to Flyte.
	loweringsPerSecond = 20
	loweringsAtOnce    = 100
	workers            = 2
	callTimeout        = 10 * time.Second
)

// Patch is one step for one pod.
type Patch struct {
	Pod  *v1.Pod
	Step resize.Step
	// Done gets the API server's answer, in the background.
	Done func(error)
}

// Patcher is safe for concurrent use.
type Patcher struct {
	kube client.Client
	// There are two queues, so that a pod that needs memory never waits behind pods that could do with less.
	growing, lowering workqueue.TypedInterface[types.UID]

	mu      sync.Mutex
	waiting map[types.UID]Patch
	sending int
}

// Start runs workers until ctx ends.
func Start(ctx context.Context, kube client.Client) *Patcher {
	p := &Patcher{
		kube: kube, waiting: map[types.UID]Patch{},
		growing: workqueue.NewTyped[types.UID](), lowering: workqueue.NewTyped[types.UID](),
	}
	limiter := flowcontrol.NewTokenBucketRateLimiter(loweringsPerSecond, loweringsAtOnce)
	safely.Serve(ctx, "resizing a pod", p.growing, workers, func(pod types.UID) { p.send(ctx, pod) })
	safely.Serve(ctx, "lowering a request", p.lowering, workers, func(pod types.UID) {
		if limiter.Wait(ctx) == nil {
			p.send(ctx, pod)
		}
	})
	return p
}

// Add never waits. The patch replaces any for the same pod that has not been sent yet.
func (p *Patcher) Add(patch Patch) {
	pod, queue := patch.Pod, p.growing
	if patch.Step.Lowers {
		queue = p.lowering
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waiting[pod.UID] = patch
	queue.Add(pod.UID)
}

// Len counts the patches that are not done yet.
func (p *Patcher) Len() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.waiting) + p.sending
}

func (p *Patcher) send(ctx context.Context, pod types.UID) {
	p.mu.Lock()
	patch, found := p.waiting[pod]
	delete(p.waiting, pod)
	p.sending++
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.sending--
	}()
	if !found {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	// The lock makes the patch fail if the pod has changed since the round that decided it.
	change := client.StrategicMergeFrom(patch.Pod, client.MergeFromWithOptimisticLock{})
	patch.Done(p.kube.SubResource("resize").Patch(ctx, patch.Step.Applied(patch.Pod), change))
}

// IsAnswer tells the API server's refusal from a call that was throttled, timed out or failed.
func IsAnswer(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return false
	}
	code := status.Status().Code
	return code < http.StatusTooManyRequests && code != http.StatusUnauthorized && code != http.StatusRequestTimeout
}
