// Package sparkoperator is a stand-in for the Spark operator and for Spark's own handling of pods. It makes a Python
// job's driver and executors, replaces a dead executor under a new name, and lets the job follow its driver.
package sparkoperator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Kind is that of a job.
var Kind = schema.GroupVersionKind{Group: "sparkoperator.k8s.io", Version: "v1beta2", Kind: "SparkApplication"}

// Application has the fields of a job that the stand-in reads.
type Application struct {
	Spec struct {
		Arguments []string          `json:"arguments"`
		SparkConf map[string]string `json:"sparkConf"`
		Driver    Pods              `json:"driver"`
		Executor  Pods              `json:"executor"`
	} `json:"spec"`
	Status struct {
		ApplicationState struct {
			State string `json:"state"`
		} `json:"applicationState"`
	} `json:"status"`
}

// Pods describes the driver or the executors.
type Pods struct {
	Memory         string            `json:"memory"`
	MemoryOverhead string            `json:"memoryOverhead"`
	Instances      int               `json:"instances"`
	Labels         map[string]string `json:"labels"`
	Env            []v1.EnvVar       `json:"env"`
}

// Read converts a job.
func Read(job *unstructured.Unstructured) (app Application, err error) {
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(job.Object, &app)
	return app, err
}

// Serve runs until ctx ends. A step that fails, as under a quota, is tried again.
func Serve(ctx context.Context, kube client.Client, namespace string) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		jobs := &unstructured.UnstructuredList{}
		jobs.SetGroupVersionKind(Kind)
		_ = kube.List(ctx, jobs, client.InNamespace(namespace))
		for _, job := range jobs.Items {
			_ = step(ctx, kube, &job)
		}
	}, 300*time.Millisecond)
}

func step(ctx context.Context, kube client.Client, job *unstructured.Unstructured) error {
	app, err := Read(job)
	if state := app.Status.ApplicationState.State; err != nil || state == "COMPLETED" || state == "FAILED" {
		return err
	}
	driver := podOf(job, app, "driver", app.Spec.Driver)
	if kube.Get(ctx, client.ObjectKeyFromObject(driver), driver) != nil {
		return kube.Create(ctx, driver)
	}
	state, message, wanted := "SUBMITTED", "", 0
	switch driver.Status.Phase {
	case v1.PodRunning:
		state, wanted = "RUNNING", app.Spec.Executor.Instances
	case v1.PodSucceeded:
		state = "COMPLETED"
	case v1.PodFailed:
		ended := cmp.Or(driver.Status.ContainerStatuses[0].State.Terminated, &v1.ContainerStateTerminated{})
		state = "FAILED"
		message = fmt.Sprintf("driver container failed with ExitCode: %d, Reason: %s", ended.ExitCode, ended.Reason)
	}
	if err := keepExecutors(ctx, kube, job, app, wanted); err != nil || state == app.Status.ApplicationState.State {
		return err
	}
	const status = `{"status":{"driverInfo":{"podName":%q},"applicationState":{"state":%q,"errorMessage":%q}}}`
	return kube.Status().Patch(ctx, job,
		client.RawPatch(types.MergePatchType, fmt.Appendf(nil, status, driver.Name, state, message)))
}

func keepExecutors(ctx context.Context, kube client.Client, job *unstructured.Unstructured, app Application,
	wanted int) error {
	var executors v1.PodList
	err := kube.List(ctx, &executors, client.InNamespace(job.GetNamespace()),
		client.MatchingLabels{"sparkoperator.k8s.io/app-name": job.GetName(), "spark-role": "executor"})
	for _, executor := range executors.Items {
		if wanted > 0 && executor.Status.Phase != v1.PodFailed {
			wanted--
		} else {
			err = errors.Join(err, client.IgnoreNotFound(kube.Delete(ctx, &executor)))
		}
	}
	for ; err == nil && wanted > 0; wanted-- {
		executor := podOf(job, app, "executor", app.Spec.Executor)
		executor.Name += "-" + rand.String(5)
		err = kube.Create(ctx, executor)
	}
	return err
}

func podOf(job *unstructured.Unstructured, app Application, role string, pods Pods) *v1.Pod {
	labels := map[string]string{"sparkoperator.k8s.io/app-name": job.GetName(), "spark-role": role}
	maps.Copy(labels, pods.Labels)
	// The tests write each size in m.
	mebibytes := func(field, key string) int64 {
		size, _ := strconv.ParseInt(strings.TrimSuffix(cmp.Or(field, app.Spec.SparkConf[key]), "m"), 10, 64)
		return size
	}
	heap := cmp.Or(mebibytes(pods.Memory, "spark."+role+".memory"), 1024)
	total := heap + cmp.Or(mebibytes(pods.MemoryOverhead, "spark."+role+".memoryOverhead"), max(heap*4/10, 384))
	if role == "executor" {
		total += mebibytes("", "spark.executor.pyspark.memory") + mebibytes("", "spark.memory.offHeap.size")
	}
	memory := v1.ResourceList{v1.ResourceMemory: *resource.NewQuantity(total<<20, resource.BinarySI)}
	return &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: job.GetNamespace(), Name: job.GetName() + "-" + role, Labels: labels},
		Spec: v1.PodSpec{RestartPolicy: v1.RestartPolicyNever, Containers: []v1.Container{{
			Name: "spark-kubernetes-" + role, Image: "example/task:1", Command: app.Spec.Arguments, Env: pods.Env,
			Resources: v1.ResourceRequirements{Requests: memory, Limits: memory},
		}}},
	}
}
