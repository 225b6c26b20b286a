// Package spark adds OOM retry to Spark jobs. It reads and writes them as JSON, so it needs no module of the
// operator's.
package spark

import (
	"cmp"
	"encoding/json"
	"regexp"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
	"github.com/flyte-oom/flyte-oom/propeller"
)

// The groups have Spark's names for its roles.
const (
	driver   = "driver"
	executor = "executor"
)

// outOfMemoryExit is the code with which Spark ends a JVM whose heap is full.
const outOfMemoryExit = 52

// Register adds the plugin oom-spark. Call it from the package main of a program that imports Flyte's Spark plugin.
func Register() { propeller.RegisterJob("spark", sparkJob{}) }

type sparkJob struct{}

// IgnoresPlatformLimit marks the kind: Flyte passes spark_conf on as it is.
func (sparkJob) IgnoresPlatformLimit() {}

func (sparkJob) Validate(job client.Object) error {
	app := read(job)
	_, driverErr := app.memoryOf(driver)
	_, executorErr := app.memoryOf(executor)
	return cmp.Or(driverErr, executorErr)
}

// ReplicaGroups makes up a template for each role, since the job has none.
func (sparkJob) ReplicaGroups(job client.Object) []propeller.ReplicaGroup {
	app := read(job)
	group := func(role string) propeller.ReplicaGroup {
		parts, _ := app.memoryOf(role) // Validate has the error.
		pods := app.pods(role)
		resources := v1.ResourceList{
			v1.ResourceMemory: sizing.Quantity(sum(parts)),
			v1.ResourceCPU:    *resource.NewQuantity(max(pods.Cores, 1), resource.DecimalSI),
		}
		name := cmp.Or(app.Spec.SparkConf["spark.kubernetes."+role+".podTemplateContainerName"], "spark-kubernetes-"+role)
		container := v1.Container{
			Name: name, Image: pods.Image, Env: pods.Env,
			Resources: v1.ResourceRequirements{Requests: resources, Limits: resources.DeepCopy()},
		}
		return propeller.ReplicaGroup{
			Name: role, Replicas: max(pods.Instances, 1), Template: &v1.PodSpec{Containers: []v1.Container{container}},
			Primary: container.Name, Parts: parts, ExitCodes: []uint32{outOfMemoryExit},
		}
	}
	executors := group(executor)
	executors.Replaceable, executors.Optional = true, executors.Replicas-1
	if app.isSet("spark.dynamicAllocation.enabled") {
		executors.Optional = executors.Replicas
	}
	return []propeller.ReplicaGroup{group(driver), executors}
}

func (sparkJob) Locate(pod *v1.Pod) (job, group string, found bool) {
	job, group = pod.Labels["sparkoperator.k8s.io/app-name"], pod.Labels["spark-role"]
	return job, group, job != "" && group != ""
}

// Store writes each size into the job's fields and into sparkConf, since a field overrides its key.
func (sparkJob) Store(job client.Object, groups []propeller.ReplicaGroup) {
	for _, group := range groups {
		container := group.Template.Containers[0]
		conf, pods := map[string]string{}, map[string]any{"env": container.Env}
		if granted := sizing.SizeOf(container.Resources).Limit; granted != sum(group.Parts) {
			conf = scaled(group.Name, group.Parts, granted)
			pods["memory"], pods["memoryOverhead"] = conf[heapKey(group.Name)], conf[overheadKey(group.Name)]
		}
		// Decoding into a list would reuse its entries, so the old one goes first.
		for _, fields := range []map[string]any{{"env": nil}, pods} {
			patch, _ := json.Marshal(map[string]any{"spec": map[string]any{group.Name: fields, "sparkConf": conf}})
			_ = json.Unmarshal(patch, job) // The fields are those of the CRD, so they decode.
		}
	}
}

var (
	// Spark says this of a task that failed in an executor, and PySpark of a function that ran in one.
	inExecutorPattern = regexp.MustCompile(`\bLost task \d|An exception was thrown from the Python worker`)
	heapPattern       = regexp.MustCompile(`(?m)(^\s*(Caused by)?:|\bLost task .*\):) (java\.lang\.OutOfMemoryError: ` +
		`(Java heap space|GC overhead limit exceeded)|org\.apache\.spark\.memory\.SparkOutOfMemoryError)` +
		`|ExecutorLostFailure(?s:.*)exited with exit code 52\b`)
	// A database's driver may quote the heap error of its server.
	databasePattern = regexp.MustCompile(`SQL\w*Exception`)
	// Spark calls any exit code 137 a "possible container OOM", so only the kubelet's reason counts.
	killedPattern  = regexp.MustCompile(`ExecutorLostFailure(?s:.*)termination reason: OOMKilled`)
	crashedPattern = regexp.MustCompile(`Python worker exited unexpectedly \(crashed\)`)
	// The operator's status outlasts the driver's pod.
	driverKilledPattern = regexp.MustCompile(`driver container failed with ExitCode: \d+, Reason: OOMKilled`)
	driverHeapPattern   = regexp.MustCompile(`driver container failed with ExitCode: 52\b`)
)

func (sparkJob) Blame(message string, _ func(string) string) string {
	if inExecutorPattern.MatchString(message) {
		return executor
	}
	return driver
}

func (s sparkJob) Testify(job client.Object, message string) (string, diagnose.Evidence) {
	switch status := read(job).Status.ApplicationState.ErrorMessage; {
	case driverKilledPattern.MatchString(status):
		return driver, diagnose.OOMKilled
	case driverHeapPattern.MatchString(status):
		return driver, diagnose.Exception
	case killedPattern.MatchString(message):
		return executor, diagnose.OOMKilled
	case heapPattern.MatchString(message) && !databasePattern.MatchString(message):
		return s.Blame(message, nil), diagnose.Exception
	case crashedPattern.MatchString(message):
		return executor, diagnose.LostWorker
	default:
		return "", ""
	}
}
