package spark

import (
	"os"
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
	"github.com/flyte-oom/flyte-oom/propeller"
)

var _ interface {
	propeller.Blamer
	propeller.Witness
	propeller.Storer
} = sparkJob{}

func jobOf(t *testing.T, fields string) *unstructured.Unstructured {
	job := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte("{"+fields+"}"), &job.Object))
	return job
}

// The first six are what Spark 3.5.5 gives its pods. The others follow from its documentation and the operator's CRD.
func TestSizesAreReadAsSparkReadsThem(t *testing.T) {
	for spec, want := range map[string][2]int64{
		`type: Python`: {1433, 1433},
		`type: Scala`:  {1408, 1408},
		`type: Python, sparkConf: {spark.driver.memory: 1000m, spark.executor.memory: 4999m}`:          {1400, 6998},
		`type: Python, sparkConf: {spark.driver.memory: 2000m, spark.driver.memoryOverhead: 800m}`:     {2800, 1433},
		`type: Python, sparkConf: {spark.executor.memory: " 2GB ", spark.executor.memoryOverhead: 1m}`: {1433, 2049},
		`type: Python, sparkConf: {spark.driver.memoryOverheadFactor: "1"}`:                            {2048, 1433},

		`type: Python, sparkConf: {spark.executor.memory: "2000", spark.executor.pyspark.memory: "100"}`: {1433, 2900},
		`type: Java, sparkConf: {spark.executor.pyspark.memory: 1g, spark.memory.offHeap.size: 1g}`:      {1408, 1408},
		`sparkConf: {spark.memory.offHeap.enabled: "true", spark.memory.offHeap.size: "104857600"}`:      {1408, 1508},
		`sparkConf: {spark.executor.minMemoryOverhead: 4g}`:                                              {1408, 5120},
		`sparkConf: {spark.kubernetes.memoryOverheadFactor: "2"}`:                                        {3072, 3072},
		`driver: {memory: 2g, memoryOverhead: 1g}, sparkConf: {spark.driver.memory: 9g}`:                 {3072, 1408},
	} {
		groups := sparkJob{}.ReplicaGroups(jobOf(t, "spec: {"+spec+"}"))
		assert.Equal(t, want, [2]int64{sum(groups[0].Parts) / idl.Mi, sum(groups[1].Parts) / idl.Mi}, spec)
	}
}

func TestASizeThatSparkRefusesIsNamed(t *testing.T) {
	for _, size := range []string{"1.5g", "2 g", "2Gi", "2GiB", "-2g", "2e3", "99999999999999999999p"} {
		job := jobOf(t, `spec: {sparkConf: {spark.executor.memory: "`+size+`"}}`)
		require.ErrorContains(t, sparkJob{}.Validate(job), `spark.executor.memory is "`+size)
	}
	assert.ErrorContains(t, sparkJob{}.Validate(jobOf(t, `spec: {memoryOverheadFactor: NaN}`)), "must be a number")
}

func TestThePartsKeepTheirSharesWithinTheTotal(t *testing.T) {
	parts := map[string]int64{
		heapKey(executor): 1000 * idl.Mi, overheadKey(executor): 400 * idl.Mi, pysparkKey: 100 * idl.Mi,
	}
	assert.Equal(t, map[string]string{heapKey(executor): "1365m", overheadKey(executor): "547m", pysparkKey: "136m"},
		scaled(executor, parts, 2048*idl.Mi+1))
}

func TestEachErrorBlamesItsRole(t *testing.T) {
	job := jobOf(t, "spec: {type: Python}")
	diagnosed := func(message string) (kills []string) {
		work := workload.Workload{Blame: func(message string) string { return sparkJob{}.Blame(message, nil) }}
		work.OwnEvidence = func(message string) (string, diagnose.Evidence) { return sparkJob{}.Testify(job, message) }
		work.Sets = sparkJob{}.ReplicaGroups(job)
		for _, kill := range work.Diagnose(&idl.Policy{}, &core.ExecutionError{Message: message}, nil).Kills {
			kills = append(kills, kill.ID.Group+" "+string(kill.Evidence))
		}
		return kills
	}
	for name, want := range map[string][]string{
		"driver-heap":                       {"driver exception"},
		"driver-memory-error":               {"driver exception"},
		"executor-heap":                     {"executor exception"},
		"executor-oom-killed-on-kubernetes": {"executor oom-killed"},
		"worker-memory-error":               {"executor exception"},
		"worker-memory-error-udf":           {"executor exception"},
		"worker-crashed":                    {"executor lost-worker"},
		"executor-evicted-on-kubernetes":    nil,
		"executor-killed":                   nil,
		"result-too-large":                  nil,
		"value-error":                       nil,
	} {
		content, err := os.ReadFile("testdata/" + name + ".txt")
		require.NoError(t, err)
		assert.Equal(t, want, diagnosed(string(content)), name)
	}
	assert.Empty(t, diagnosed("Py4JJavaError: An error occurred while calling o1.load.\n: java.sql.SQLException: failed\n"+
		"Caused by: java.lang.OutOfMemoryError: Java heap space"), "constructed: a server's heap")
}
