// Command flytepropeller is stock flytepropeller with the flyte-oom plugins. Given "start", it also runs Flyte's single
// binary, and is the entry point of the image for the flyte-binary chart.
package main

import (
	"os"

	"github.com/flyteorg/flyte/flytepropeller/cmd/controller/cmd"
	_ "github.com/flyteorg/flyte/flytepropeller/plugins"

	_ "github.com/flyte-oom/flyte-oom/propeller"
	_ "github.com/flyte-oom/flyte-oom/propeller/dask"
	_ "github.com/flyte-oom/flyte-oom/propeller/kubeflow"
	_ "github.com/flyte-oom/flyte-oom/propeller/ray"
	"github.com/flyte-oom/flyte-oom/propeller/spark"
)

//go:generate go test -count=1 -run TestCheckKnowsEachPlugin .

func init() { spark.Register() }

func main() {
	if len(os.Args) > 1 && os.Args[1] == "start" {
		os.Exit(start(os.Args[2:]))
	}
	if address := os.Getenv(envFlyteMetrics); address != "" {
		serveMetricsOf(address)
	}
	cmd.Execute()
}
