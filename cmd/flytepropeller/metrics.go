package main

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
)

// envFlyteMetrics tells our propeller where "flyte start" serves its metrics.
const envFlyteMetrics = "FLYTE_OOM_FLYTE_METRICS"

// serveMetricsOf adds another process's metrics to ours, so that flyteadmin's stay on the port that sites scrape.
func serveMetricsOf(address string) {
	own := prometheus.DefaultGatherer
	prometheus.DefaultGatherer = prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		families, err := own.Gather()
		theirs := scrape(address)
		for _, family := range families {
			delete(theirs, family.GetName())
		}
		idlePropeller := ":" + strings.ReplaceAll(unusedNamespace, "-", "_") + ":"
		for name, family := range theirs {
			if !strings.Contains(name, idlePropeller) || strings.Contains(name, ":webhook:") {
				families = append(families, family)
			}
		}
		slices.SortFunc(families, func(a, b *dto.MetricFamily) int { return strings.Compare(a.GetName(), b.GetName()) })
		return families, err
	})
}

// scrape returns nothing while the other process starts, so that our own metrics are still served.
func scrape(address string) map[string]*dto.MetricFamily {
	response, err := (&http.Client{Timeout: 3 * time.Second}).Get(address)
	if err != nil {
		return nil
	}
	defer func() { _ = response.Body.Close() }()
	families, _ := new(expfmt.TextParser).TextToMetricFamilies(response.Body)
	return families
}
