package kind

import (
	"context"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-oom/flyte-oom/internal/engine/placement"
	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
	"github.com/flyte-oom/flyte-oom/propeller/internal/stock"
)

// DryRun asks the API server whether it would admit pods.
type DryRun struct {
	Client    client.Client
	Namespace string
}

// rejectionOf returns nil unless the set's pods are refused for good.
func (d DryRun) rejectionOf(ctx context.Context, set workload.PodSet) *placement.Rejection {
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: d.Namespace, Name: stock.DryRunName()}, Spec: *set.Template.DeepCopy(),
	}
	rejection := stock.RejectionIn(d.Client.Create(ctx, pod, client.DryRunAll))
	if rejection == nil || rejection.ForNow {
		return nil
	}
	rejection.Group = set.Name
	return rejection
}
