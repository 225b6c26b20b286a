// Package common has the keys of Spark's configuration that Flyte's plugin takes from the operator.
package common

// The keys of each pod's CPU request and limit.
const (
	SparkKubernetesDriverRequestCores   = "spark.kubernetes.driver.request.cores"
	SparkKubernetesDriverLimitCores     = "spark.kubernetes.driver.limit.cores"
	SparkKubernetesExecutorRequestCores = "spark.kubernetes.executor.request.cores"
	SparkKubernetesExecutorLimitCores   = "spark.kubernetes.executor.limit.cores"
)
