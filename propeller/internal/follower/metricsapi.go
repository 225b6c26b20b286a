package follower

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	compiler "github.com/flyteorg/flyte/flytepropeller/pkg/compiler/transformers/k8s"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metrics "k8s.io/metrics/pkg/client/clientset/versioned/typed/metrics/v1beta1"

	"github.com/flyte-oom/flyte-oom/internal/usage"
)

// MetricsAPI is the usage.Source for a site with no Prometheus. Its bytes are the working set.
type MetricsAPI struct {
	// Connect is called for each list, so that a propeller which needs none never connects.
	Connect func() (*metrics.MetricsV1beta1Client, error)
	Timeout time.Duration
}

// podMetrics leaves out the pods' labels, which take most of the memory of a long list.
type podMetrics struct {
	Metadata   struct{ Namespace, Name string }
	Timestamp  time.Time
	Containers []struct {
		Name  string
		Usage struct{ Memory, CPU resource.Quantity }
	}
}

// Latest makes one call. Its errors are for a task's event.
func (m MetricsAPI) Latest(ctx context.Context, namespaces []string,
	_ time.Time) (map[usage.Container]usage.Sample, error) {
	client, err := m.Connect()
	if err != nil {
		return nil, fmt.Errorf("propeller cannot connect to the metrics API: %w", err)
	}
	namespace := metav1.NamespaceAll
	if len(namespaces) == 1 {
		namespace = namespaces[0]
	}
	ctx, cancel := context.WithTimeout(ctx, m.Timeout)
	defer cancel()
	var list struct{ Items []podMetrics }
	body, err := client.RESTClient().Get().NamespaceIfScoped(namespace, namespace != metav1.NamespaceAll).Resource("pods").
		Param("labelSelector", compiler.ExecutionIDLabel).SetHeader("Accept", "application/json").DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(body, &list)
	}
	switch {
	case apierrors.IsNotFound(err):
		return nil, errors.New("the cluster has no metrics API (metrics.k8s.io); install metrics-server")
	case apierrors.IsForbidden(err):
		return nil, errors.New("propeller may not list pods.metrics.k8s.io; apply flyte-oom's deploy/rbac.yaml")
	case err != nil:
		return nil, errors.New("the metrics API (metrics.k8s.io) does not answer")
	}
	samples := make(map[usage.Container]usage.Sample, len(list.Items))
	for _, pod := range list.Items {
		for _, container := range pod.Containers {
			key := usage.Container{Namespace: pod.Metadata.Namespace, Pod: pod.Metadata.Name, Name: container.Name}
			samples[key] = usage.Sample{
				Bytes: container.Usage.Memory.Value(), CPU: container.Usage.CPU.MilliValue(), At: pod.Timestamp,
			}
		}
	}
	return samples, nil
}
