package e2e_test

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/flow"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
	"github.com/flyte-oom/flyte-oom/e2e/internal/sparkoperator"
)

var sparkCRD = flag.String("spark-crd", "internal/sparkoperator/crd.yaml", "the CRD of SparkApplication")

var sparkClient = sync.OnceValues(func() (client.Client, error) {
	options := envtest.CRDInstallOptions{Paths: []string{*sparkCRD}, ErrorIfPathMissing: true, MaxTime: patience}
	if _, err := envtest.InstallCRDs(local.Config, options); err != nil {
		return nil, err
	}
	return client.New(local.Config, client.Options{})
})

func sparkSite(t *testing.T, configs ...string) site {
	kube, err := sparkClient()
	require.NoError(t, err)
	s := newSite(t, append([]string{"tasks: {task-plugins: {enabled-plugins: [container, spark]}}"}, configs...)...)
	go sparkoperator.Serve(t.Context(), kube, s.Namespace)
	return s
}

// sparkTask has a driver and two executors of 1400Mi each, unless conf says otherwise.
func sparkTask(t *testing.T, conf ...string) flow.Task {
	sparkConf := map[string]any{
		"spark.driver.memory": "1000m", "spark.executor.memory": "1000m", "spark.executor.instances": "2",
	}
	for i := 0; i < len(conf); i += 2 {
		sparkConf[conf[i]] = conf[i+1]
	}
	task := clusterTask(t, "spark", map[string]any{"mainApplicationFile": "local:///job.py", "sparkConf": sparkConf})
	withCustom := task.Edit
	task.Edit = func(template *core.TaskTemplate) {
		withCustom(template)
		template.GetContainer().Args = template.GetContainer().GetCommand()
	}
	return task
}

func (e execution) sparkJob(attempt int) *unstructured.Unstructured {
	kube, err := sparkClient()
	require.NoError(e.t, err)
	job := &unstructured.Unstructured{}
	job.SetGroupVersionKind(sparkoperator.Kind)
	key := client.ObjectKey{Namespace: e.Namespace, Name: fmt.Sprint(e.name, "-n0-", attempt)}
	e.await(e.t, key.Name, func() bool { return kube.Get(e.t.Context(), key, job) == nil })
	return job
}

func TestASparkTaskEndsAsItsApplicationDoes(t *testing.T) {
	t.Parallel()
	s := sparkSite(t)
	e := s.launch(t, cluster.Run{Workflow: sparkTask(t).Workflow(), Script: kubelet.Succeeded}).succeeds()
	app, err := sparkoperator.Read(e.sparkJob(0))
	require.NoError(t, err)
	assert.Equal(t, []any{"1000m", 2}, []any{app.Spec.Driver.Memory, app.Spec.Executor.Instances})

	e = s.launch(t, cluster.Run{Workflow: sparkTask(t).Workflow(), Script: kubelet.Crashed})
	assert.Contains(t, e.fails().GetMessage(), "Spark Job Failed with Error: driver container failed with ExitCode: 1")
}

const (
	sparkPolicy     = "plugins: {oom: {default: retries=3}}"
	sparkAsDeclared = "driver=1400Mi executor=1400Mi"
)

type sparkRun struct{ execution }

func (s site) launchSpark(t *testing.T, task flow.Task) sparkRun {
	return sparkRun{s.launch(t, cluster.Run{Workflow: task.Workflow(), Script: kubelet.Running})}
}

// finish ends the driver, with the recorded error of that name unless it is empty.
func (r sparkRun) finish(attempt int, sample string, end kubelet.Script) {
	r.t.Helper()
	r.running(attempt, "executor", 2)
	driver := &r.running(attempt, "driver", 1)[0]
	if sample != "" {
		r.leaveError(driver, recorded(r.t, "spark", sample))
	}
	r.report(driver, end)
}

// lose ends an executor, and waits until it has been deleted.
func (r sparkRun) lose(death kubelet.Script) {
	victim := r.running(0, "executor", 2)[0]
	r.report(&victim, death)
	r.await(r.t, "its deletion", func() bool {
		return !slices.ContainsFunc(r.podsNow(), func(pod v1.Pod) bool { return pod.UID == victim.UID })
	})
}

func exits52(pod *v1.Pod) *v1.PodStatus {
	return kubelet.Ended(pod, pod.Spec.Containers[0].Name, 52, "Error")
}

func TestSparkGrowsTheRoleThatRanOut(t *testing.T) {
	t.Parallel()
	s := sparkSite(t, sparkPolicy)
	for name, c := range map[string]struct {
		// executor ends first, unless it is nil. The driver succeeds unless its end is given.
		executor, driver kubelet.Script
		sample, policy   string
		// grown is empty if no retry follows.
		grown string
	}{
		"the driver is killed":               {driver: kubelet.OOMKilled, grown: "driver"},
		"the driver's heap is full":          {sample: "driver-heap", grown: "driver"},
		"the driver exits 52":                {driver: exits52, grown: "driver"},
		"an executor is killed and deleted":  {executor: kubelet.OOMKilled, driver: kubelet.Crashed, grown: "executor"},
		"the driver tells of such a kill":    {sample: "executor-oom-killed-on-kubernetes", grown: "executor"},
		"an executor's heap is full":         {executor: exits52, sample: "executor-heap", grown: "executor"},
		"an executor of a JVM job exits 52":  {executor: exits52, driver: kubelet.Crashed, grown: "executor"},
		"a Python worker raises MemoryError": {sample: "worker-memory-error", grown: "executor"},
		"a Python worker crashes":            {sample: "worker-crashed", grown: "executor"},
		"a kill, and later a ValueError":     {executor: kubelet.OOMKilled, sample: "value-error", grown: "executor"},
		"a kill, and the job succeeds":       {executor: kubelet.OOMKilled},
		"a preemption":                       {executor: kubelet.Preempted, driver: kubelet.Crashed},
		"a ValueError":                       {sample: "value-error"},
		"a kill at the ceiling, and later a ValueError": {
			executor: kubelet.OOMKilled, sample: "value-error", policy: "limit=1400Mi",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			task := sparkTask(t)
			task.Policy = c.policy
			r := s.launchSpark(t, task)
			if c.executor != nil {
				r.lose(c.executor)
			}
			if c.driver == nil {
				c.driver = kubelet.Succeeded
			}
			r.finish(0, c.sample, c.driver)
			if c.grown == "" {
				assert.NotEqual(t, "OOMKilled", r.end().GetError().GetCode())
				assert.Equal(t, []string{sparkAsDeclared}, r.limits())
				return
			}
			r.finish(1, "", kubelet.Succeeded)
			assert.Equal(t, []string{sparkAsDeclared, strings.Replace(sparkAsDeclared, c.grown+"=1400", c.grown+"=2800", 1)},
				r.succeeds().limits())
		})
	}
}

var saveSparkConf = flag.String("save-spark-conf", "", "where to leave the sparkConf of a grown job, as JSON")

func TestSparksPartsKeepTheirSharesUpToTheCeiling(t *testing.T) {
	t.Parallel()
	s := sparkSite(t, sparkPolicy)
	task := sparkTask(t, "spark.executor.memory", "600m", "spark.executor.pyspark.memory", "116m",
		"spark.memory.offHeap.enabled", "true", "spark.memory.offHeap.size", "100m")
	task.Policy = "limit=3000Mi"
	r := s.launchSpark(t, task)
	r.finish(0, "executor-heap", kubelet.Succeeded)
	second := r.sparkJob(1) // Flyte deletes it after its failure.
	r.finish(1, "executor-heap", kubelet.Succeeded)
	r.finish(2, "executor-heap", kubelet.Succeeded)
	assert.Contains(t, r.fails().GetMessage(), "the policy's limit of 3000Mi leaves no room")
	assert.Equal(t, []string{"driver=1400Mi executor=1200Mi", "driver=1400Mi executor=2400Mi",
		"driver=1400Mi executor=3000Mi"},
		r.limits())

	app, err := sparkoperator.Read(second)
	require.NoError(t, err)
	assert.Equal(t, []string{"1200m", "768m", ""},
		[]string{app.Spec.Executor.Memory, app.Spec.Executor.MemoryOverhead, app.Spec.Driver.MemoryOverhead})
	assert.Subset(t, app.Spec.SparkConf, map[string]string{
		"spark.executor.memory": "1200m", "spark.executor.memoryOverhead": "768m", "spark.executor.pyspark.memory": "232m",
		"spark.memory.offHeap.size": "200m", "spark.driver.memory": "1000m",
	})
	if *saveSparkConf != "" {
		encoded, err := json.Marshal(app.Spec.SparkConf)
		require.NoError(t, errors.Join(err, os.WriteFile(*saveSparkConf, encoded, 0o600)))
	}
}

func TestSparkInTheCommands(t *testing.T) {
	t.Parallel()
	s := sparkSite(t, sparkPolicy)
	task := sparkTask(t)
	task.Policy = "retries=0"
	r := s.launchSpark(t, task)
	r.finish(0, "executor-heap", kubelet.Succeeded)
	r.fails()
	const advice = `spark_conf={"spark.executor.memory": "2000m", "spark.executor.memoryOverhead": "800m"}`
	assert.Regexp(t, `(?s)driver 1x1400Mi, executor 2x1400Mi +OOM in executor.*task executor: `+regexp.QuoteMeta(advice),
		s.cli(t, "attempts", r.name))
	assert.Contains(t, s.cli(t, "report"), "executor 2x1400Mi, 1 kill: declare "+advice)

	s.cli(t, "recover", r.name, "--name", "again")
	again := sparkRun{execution{s, t, "again"}}
	again.finish(0, "", kubelet.Succeeded)
	assert.Equal(t, []string{"driver=1400Mi executor=2800Mi"}, again.succeeds().limits())
}

func TestASparkJobMeetsAQuota(t *testing.T) {
	t.Parallel()
	s := sparkSite(t, sparkPolicy)
	r := s.launchSpark(t, sparkTask(t))
	r.running(0, "executor", 2)
	s.limitPodsTo(t, v1.ResourceLimitsMemory, "1400Mi")
	r.finish(0, "executor-heap", kubelet.Succeeded)
	assert.Contains(t, r.fails().GetMessage(), "a ResourceQuota can never hold that size")
}

func TestASparkSizeThatCannotBeReadIsLeftToFlyte(t *testing.T) {
	t.Parallel()
	r := sparkSite(t, sparkPolicy).launchSpark(t, sparkTask(t, "spark.executor.memory", "2Gi"))
	r.finish(0, "", kubelet.OOMKilled)
	assert.NotEqual(t, "OOMKilled", r.fails().GetCode())
	assert.Len(t, r.limits(), 1)
	assert.Contains(t, r.reasons(), `the OOM policy has no effect, since spark.executor.memory is "2Gi"`)
}

func TestWithNoPolicyASparkJobEqualsStock(t *testing.T) {
	t.Parallel()
	job := func(configs ...string) string {
		e := sparkSite(t, configs...).launch(t, cluster.Run{
			Name: "onspark", Workflow: sparkTask(t).Workflow(), Script: kubelet.Pending,
		})
		job := e.sparkJob(0)
		unstructured.RemoveNestedField(job.Object, "spec", "sparkConf", "spark.kubernetes.driverEnv.FLYTE_START_TIME")
		return e.comparable([]any{job.GetLabels(), job.GetAnnotations(), job.GetFinalizers(), job.Object["spec"]})
	}
	assert.Equal(t, job(disabled), job())
}
