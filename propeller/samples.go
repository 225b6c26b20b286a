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

	"github.com/flyte-oom/flyte-oom/internal/usage"
	"github.com/flyte-oom/flyte-oom/propeller/internal/follower"
	"github.com/flyte-oom/flyte-oom/propeller/internal/report"
	"github.com/flyte-oom/flyte-oom/propeller/internal/sampler"
)

// metricsInterval is within the shortest time between two scrapes of metrics-server.
const metricsInterval = 10 * time.Second

// sampleFromPrometheus follows running pods, and asks for the peaks of those that have ended.
func (p *oomPlugin) sampleFromPrometheus(ctx context.Context, config usage.Config, clock clock.WithTicker) error {
	client, err := usage.NewClient(config)
	if err != nil {
		return fmt.Errorf("plugins.oom.prometheus: %w", err)
	}
	failed := func(err error) {
		logger.Warnf(ctx, "flyte-oom: %v", err)
		p.metrics.Fault(report.FaultOfPrometheus(err))
	}
	p.sampler = sampler.Start(ctx, client, config.Interval, clock, failed)
	p.follower = follower.Start(ctx, follower.Config{
		Source: client, Interval: config.Interval, SampledAfter: config.ShortestRun, Wake: p.alarms.Add,
		Failed: func(err error, _ bool) { failed(fmt.Errorf("no pod can be resized for now: %w", err)) },
	}, clock)
	return nil
}

// sampleFromMetricsAPI needs no setting, so a cluster that lacks the API is no fault.
func (p *oomPlugin) sampleFromMetricsAPI(ctx context.Context, source follower.MetricsAPI, clock clock.WithTicker) {
	p.whyNoResize = "resize needs plugins.oom.prometheus, so the task grows only by a retry"
	p.follower = follower.Start(ctx, follower.Config{
		Source: source, Interval: metricsInterval,
		Failed: func(err error, isNew bool) {
			if isNew { // Flyte's logger would hide a warning at the charts' level.
				log.Printf("flyte-oom: pods' use is not sampled, since %v", err)
			}
		},
	}, clock)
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
