package propeller

import (
	"context"
	"fmt"
	"log"
	"sync"
	"time"

	controllerconfig "github.com/flyteorg/flyte/flytepropeller/pkg/controller/config"
	"github.com/flyteorg/flyte/flytepropeller/pkg/utils"
	"github.com/flyteorg/flyte/flytestdlib/logger"
	metrics "k8s.io/metrics/pkg/client/clientset/versioned/typed/metrics/v1beta1"
	"k8s.io/utils/clock"

	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/usage"
	"github.com/flyte-oom/flyte-oom/propeller/internal/follower"
	"github.com/flyte-oom/flyte-oom/propeller/internal/report"
	"github.com/flyte-oom/flyte-oom/propeller/internal/sampler"
)

// metricsInterval is within the shortest time between two scrapes of metrics-server.
const metricsInterval = 10 * time.Second

// followers has one for each propeller, by the context in which that loads its plugins. They all share its calls.
var followers sync.Map

// startSampling takes nil for a site with no Prometheus.
func (p *oomPlugin) startSampling(ctx context.Context, prometheus *usage.Config, clock clock.WithTicker) error {
	config := fromMetricsAPI(metricsAPI(ctx))
	if prometheus != nil {
		var err error
		if config, err = p.fromPrometheus(ctx, *prometheus, clock); err != nil {
			return err
		}
	}
	start, _ := followers.LoadOrStore(ctx, sync.OnceValue(func() *follower.Follower {
		context.AfterFunc(ctx, func() { followers.Delete(ctx) })
		return follower.Start(ctx, config, clock)
	}))
	p.follower = start.(func() *follower.Follower)()
	return nil
}

// fromPrometheus also starts to ask for the peaks of pods that have ended.
func (p *oomPlugin) fromPrometheus(ctx context.Context, config usage.Config,
	clock clock.WithTicker) (follower.Config, error) {
	client, err := usage.NewClient(config)
	if err != nil {
		return follower.Config{}, fmt.Errorf("plugins.oom.prometheus: %w", err)
	}
	failed := func(err error) {
		logger.Warnf(ctx, "flyte-oom: %v", err)
		p.metrics.Fault(report.FaultOfPrometheus(err))
	}
	p.sampler = sampler.Start(ctx, client, config.Interval, clock, failed)
	return follower.Config{
		Source: client, Kind: sizing.Prometheus, Interval: config.Interval, SampledAfter: config.ShortestRun,
		Wake:   p.alarms.Add,
		Failed: func(err error, _ bool) { failed(fmt.Errorf("no running pod is sampled or resized for now: %w", err)) },
	}, nil
}

// fromMetricsAPI needs no setting, so a cluster that lacks the API is no fault.
func fromMetricsAPI(source follower.MetricsAPI) follower.Config {
	return follower.Config{
		Source: source, Kind: sizing.MetricsAPI, Interval: metricsInterval,
		Failed: func(err error, isNew bool) {
			if isNew { // Flyte's logger would hide a warning at the charts' level.
				log.Printf("flyte-oom: pods' use is not sampled, since %v", err)
			}
		},
	}
}

func metricsAPI(ctx context.Context) follower.MetricsAPI {
	return follower.MetricsAPI{
		Timeout: metricsInterval,
		Connect: sync.OnceValues(func() (*metrics.MetricsV1beta1Client, error) {
			_, config, err := utils.GetKubeConfig(ctx, controllerconfig.GetConfig())
			if err != nil {
				return nil, err
			}
			return metrics.NewForConfig(config)
		}),
	}
}
