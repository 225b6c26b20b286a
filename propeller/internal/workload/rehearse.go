package workload

import (
	"context"
	"maps"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-oom/flyte-oom/internal/decision/facts"
	"github.com/flyte-oom/flyte-oom/internal/decision/stamp"
	"github.com/flyte-oom/flyte-oom/internal/decision/wall"
	"github.com/flyte-oom/flyte-oom/propeller/internal/stock"
)

// Rehearse asks the API server, in a dry run, whether it would admit the pods of a grown job. The job's operator
// would meet a refusal again and again, and tell nobody. It returns nil unless a group's size is refused for good.
func Rehearse(ctx context.Context, kube client.Client, grown, declared Spec) *wall.Refusal {
	refusalOf := func(group Group) *wall.Refusal {
		// Propeller's client skips the creation of any name that it has created before, even in a dry run.
		pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: grown.Object.GetNamespace(), Name: string(uuid.NewUUID())}, Spec: *group.Template.DeepCopy()}
		if refusal := stock.RefusalIn(kube.Create(ctx, pod, client.DryRunAll)); refusal != nil && !refusal.ForNow {
			refusal.Group = group.Name
			return refusal
		}
		return nil
	}
	for _, after := range grown.Groups {
		for _, before := range declared.Groups {
			if before.Name != after.Name || maps.Equal(before.declared(), after.declared()) {
				continue
			}
			// The operator adds to the template, so ours may be refused for more than its size.
			if refusal := refusalOf(after); refusal != nil && refusalOf(before) == nil {
				return refusal
			}
		}
	}
	return nil
}

func (g Group) declared() facts.Sizes { return stamp.Declared(g.Name, g.Primary, g.Template) }
