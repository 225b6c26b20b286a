// Package daskoperator is a stand-in for Dask's operator, which is written in Python. It makes a DaskJob's pods
// with the real one's labels, but with no Deployment between. Like the real one, it lets the job follow its
// runner, and deletes the other pods first.
package daskoperator

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	daskv1 "github.com/dask/dask-kubernetes/v2023/dask_kubernetes/operator/go_client/pkg/apis/kubernetes.dask.org/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Serve runs until ctx ends. A step that fails, as under a quota, is tried again.
func Serve(ctx context.Context, kube client.Client, namespace string) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		var jobs daskv1.DaskJobList
		_ = kube.List(ctx, &jobs, client.InNamespace(namespace))
		for _, job := range jobs.Items {
			_ = step(ctx, kube, &job)
		}
	}, 300*time.Millisecond)
}

func step(ctx context.Context, kube client.Client, job *daskv1.DaskJob) error {
	if job.Status.JobStatus == daskv1.DaskJobSuccessful || job.Status.JobStatus == daskv1.DaskJobFailed {
		return nil
	}
	pods := podsOf(job)
	runner := &v1.Pod{}
	if kube.Get(ctx, client.ObjectKeyFromObject(pods[0]), runner) != nil {
		var errs []error
		for _, pod := range pods {
			errs = append(errs, kube.Create(ctx, pod))
		}
		return errors.Join(errs...)
	}
	status := map[v1.PodPhase]daskv1.JobStatus{
		v1.PodPending: daskv1.DaskJobClusterCreated, v1.PodRunning: daskv1.DaskJobRunning,
		v1.PodSucceeded: daskv1.DaskJobSuccessful, v1.PodFailed: daskv1.DaskJobFailed,
	}[runner.Status.Phase]
	if status == job.Status.JobStatus {
		return nil
	}
	if status == daskv1.DaskJobSuccessful || status == daskv1.DaskJobFailed {
		for _, pod := range pods[1:] {
			if err := client.IgnoreNotFound(kube.Delete(ctx, pod)); err != nil {
				return err
			}
		}
	}
	return kube.Status().Patch(ctx, job,
		client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"status":{"jobStatus":%q}}`, status)))
}

// podsOf has the runner first.
func podsOf(job *daskv1.DaskJob) []*v1.Pod {
	pod := func(suffix, component string, spec v1.PodSpec) *v1.Pod {
		labels := map[string]string{"dask.org/cluster-name": job.Name, "dask.org/component": component}
		maps.Copy(labels, job.Labels)
		return &v1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: job.Namespace, Name: job.Name + "-" + suffix, Labels: labels}, Spec: spec,
		}
	}
	cluster := job.Spec.Cluster.Spec
	pods := []*v1.Pod{pod("runner", "job-runner", job.Spec.Job.Spec),
		pod("scheduler", "scheduler", cluster.Scheduler.Spec)}
	for i := range cluster.Worker.Replicas {
		pods = append(pods, pod(fmt.Sprint("default-worker-", i), "worker", cluster.Worker.Spec))
	}
	return pods
}
