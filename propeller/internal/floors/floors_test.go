package floors

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-oom/flyte-oom/internal/engine/placement"
)

// fargate admits a pod as EKS does, unless its quota is full.
type fargate struct {
	client.Client
	full bool
}

func (f *fargate) Create(_ context.Context, object client.Object, _ ...client.CreateOption) error {
	if f.full {
		return apierrors.NewForbidden(v1.Resource("pods"), object.GetName(),
			errors.New("exceeded quota: all, requested: pods=1, used: pods=9, limited: pods=9"))
	}
	object.(*v1.Pod).Spec.SchedulerName = placement.FargateScheduler
	return nil
}

func TestAFullQuotaIsNoAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := &fargate{}
		floors := New(cluster, clock.RealClock{})
		ask := func() placement.Floor {
			defer synctest.Wait()
			return floors.Of(t.Context(), Question{Namespace: "jobs"}, nil, &v1.Pod{})
		}
		known := ask()
		assert.Contains(t, known.Fixed, "holds a container to its request")
		time.Sleep(refreshAfter)
		cluster.full = true
		ask()
		assert.Equal(t, known, ask())
	})
}
