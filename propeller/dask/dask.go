// Package dask adds OOM retry to Dask jobs. Importing it registers the plugin oom-dask.
package dask

import (
	"regexp"
	"slices"
	"strconv"

	daskv1 "github.com/dask/dask-kubernetes/v2023/dask_kubernetes/operator/go_client/pkg/apis/kubernetes.dask.org/v1"
	_ "github.com/flyteorg/flyte/flyteplugins/go/tasks/plugins/k8s/dask" // The stock plugin is found only in the registry.
	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
	"github.com/flyte-oom/flyte-oom/propeller"
)

// The groups have the operator's names for its components.
const (
	runner    = "job-runner"
	scheduler = "scheduler"
	worker    = "worker"

	workerContainer = "dask-worker"
)

func init() { propeller.RegisterJob("dask", daskJob{}) }

type daskJob struct{}

func (daskJob) ReplicaGroups(job client.Object) []propeller.ReplicaGroup {
	spec := &job.(*daskv1.DaskJob).Spec
	workers := &spec.Cluster.Spec.Worker
	return []propeller.ReplicaGroup{
		{Name: runner, Replicas: 1, Template: &spec.Job.Spec, Primary: runner},
		{Name: scheduler, Replicas: 1, Template: &spec.Cluster.Spec.Scheduler.Spec, Primary: scheduler},
		{
			Name: worker, Replicas: workers.Replicas, Optional: max(workers.Replicas-1, 0), Template: &workers.Spec,
			Primary: workerContainer,
		},
	}
}

func (daskJob) Locate(pod *v1.Pod) (job, group string, found bool) {
	job, group = pod.Labels["dask.org/cluster-name"], pod.Labels["dask.org/component"]
	return job, group, job != "" && group != ""
}

var (
	// Dask drops most of its own frames from a worker's exception. It keeps that of the call which waited for the result.
	waitedPattern       = regexp.MustCompile(`(distributed/client|dask/base)\.py", line \d+, in (result|gather|compute)\n`)
	killedWorkerPattern = regexp.MustCompile(`\bKilledWorker: `)
)

func (daskJob) Blame(message string, _ func(string) string) string {
	if waitedPattern.MatchString(message) {
		return worker
	}
	return runner
}

// Testify is a guess. The nanny kills a worker near its memory limit and leaves no trace, and a crash gives the same
// error.
func (daskJob) Testify(_ client.Object, message string) (string, diagnose.Evidence) {
	if killedWorkerPattern.MatchString(message) {
		return worker, diagnose.LostWorker
	}
	return "", ""
}

// Restate writes bytes, since Dask reads some of Kubernetes's suffixes otherwise.
func (daskJob) Restate(job client.Object, group string, _, granted int64) string {
	for _, container := range job.(*daskv1.DaskJob).Spec.Cluster.Spec.Worker.Spec.Containers {
		flag := slices.Index(container.Args, "--memory-limit")
		if group == worker && container.Name == workerContainer && flag >= 0 && flag+1 < len(container.Args) {
			container.Args[flag+1] = strconv.FormatInt(granted, 10)
		}
	}
	return ""
}
