// Package lowering lowers the requests of pods in place, and finds out how low a namespace lets them go.
package lowering

import (
	"context"
	"slices"
	"time"

	"github.com/flyteorg/flyte/flytestdlib/logger"
	lru "github.com/hashicorp/golang-lru/v2"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/memory"
	"github.com/flyte-oom/flyte-oom/internal/engine/resize"
	"github.com/flyte-oom/flyte-oom/internal/engine/wall"
	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
	"github.com/flyte-oom/flyte-oom/propeller/internal/stock"
)

const (
	// These leave most of propeller's allowance of calls to Flyte.
	patchesPerSecond = 20
	patchesAtOnce    = 100
	callTimeout      = 5 * time.Second
	floorLasts       = 10 * time.Minute
)

// Lowerer is safe for concurrent use. No decision rests on what it remembers.
type Lowerer struct {
	kube    client.Client
	clock   clock.PassiveClock
	limiter flowcontrol.PassiveRateLimiter
	floors  *lru.Cache[string, probed]
	// asked has the version of each pod that we last asked to change, or refused.
	asked *lru.Cache[types.UID, string]
	// earlier has the requests that each pod has had, oldest first.
	earlier *lru.Cache[types.UID, []pastRequest]
}

type pastRequest struct {
	bytes int64
	until time.Time
}

const refused = "refused"

type probed struct {
	wall.Floor
	at time.Time
}

// New makes no call.
func New(kube client.Client, clock clock.PassiveClock) *Lowerer {
	// These fail only for a size below one.
	floors, _ := lru.New[string, probed](1 << 10)
	asked, _ := lru.New[types.UID, string](1 << 14)
	earlier, _ := lru.New[types.UID, []pastRequest](1 << 14)
	return &Lowerer{kube, clock, flowcontrol.NewTokenBucketPassiveRateLimiterWithClock(patchesPerSecond, patchesAtOnce, clock), floors, asked, earlier}
}

// Floor offers the API server a copy of the pod with tiny requests, in a dry run. The answer stands for the namespace.
func (l *Lowerer) Floor(ctx context.Context, namespace string, labels map[string]string, pod *v1.Pod) wall.Floor {
	if own := wall.FloorOfPod(pod); own.Fixed != "" {
		return own
	}
	if known, found := l.floors.Get(namespace); found && l.clock.Since(known.at) < floorLasts {
		return known.Floor
	}
	asked := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: stock.DryRunName(), Labels: labels}, Spec: *pod.Spec.DeepCopy()}
	asked.Spec.NodeName = ""
	for i := range asked.Spec.Containers {
		if resources := &asked.Spec.Containers[i].Resources; memory.SizeOf(*resources).Limit > idl.Mi {
			memory.Set(resources, memory.Size{Request: idl.Mi})
		}
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	admitted := asked.DeepCopy()
	var floor wall.Floor
	// If this learns nothing, the real pod is refused, and then starts as declared.
	if err := l.kube.Create(ctx, admitted, client.DryRunAll); err != nil {
		floor = wall.FloorInRefusal(err.Error())
	} else {
		floor = wall.FloorInAdmission(asked, admitted)
	}
	l.floors.Add(namespace, probed{floor, l.clock.Now()})
	return floor
}

// Lower returns how long to wait, if too many calls have been made just now.
func (l *Lowerer) Lower(ctx context.Context, pod *v1.Pod, container *v1.Container, request int64) (lowered bool, wait time.Duration) {
	if version, found := l.asked.Get(pod.UID); found && (version == refused || version == pod.ResourceVersion) {
		return false, 0
	}
	if !l.limiter.TryAccept() {
		return false, time.Second
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	lower := resize.Step{Sizes: map[string]memory.Size{container.Name: {Request: request}}}.Applied(pod)
	err := l.kube.SubResource("resize").Patch(ctx, lower, client.StrategicMergeFrom(pod, client.MergeFromWithOptimisticLock{}))
	if err == nil || apierrors.IsConflict(err) {
		l.asked.Add(pod.UID, pod.ResourceVersion)
	} else {
		logger.Warnf(ctx, "flyte-oom: %s keeps its request: %v", pod.Name, err)
		l.asked.Add(pod.UID, refused)
	}
	if err == nil {
		past, _ := l.earlier.Get(pod.UID)
		l.earlier.Add(pod.UID, append(slices.Clip(past), pastRequest{memory.SizeOf(container.Resources).Request, l.clock.Now()}))
	}
	return err == nil, 0
}

// MeanRequest weighs each request of a pod that has ended by how long it ran with it. It is zero unless this
// process has lowered the pod.
func (l *Lowerer) MeanRequest(pod *v1.Pod, container *v1.Container) int64 {
	past, _ := l.earlier.Get(pod.UID)
	from, ended := workload.Ran(pod)
	ran := ended.Sub(from).Seconds()
	if len(past) == 0 || ran <= 0 {
		return 0
	}
	var byteSeconds float64
	for _, request := range append(slices.Clip(past), pastRequest{memory.SizeOf(container.Resources).Request, ended}) {
		held := max(min(request.until.Sub(from), ended.Sub(from)), 0)
		byteSeconds += float64(request.bytes) * held.Seconds()
		from = from.Add(held)
	}
	return int64(byteSeconds / ran)
}
