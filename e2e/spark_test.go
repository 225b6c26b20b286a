package e2e_test

import (
	"flag"
	"fmt"
	"sync"
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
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
