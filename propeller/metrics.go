package propeller

import (
	"github.com/flyteorg/flyte/flytestdlib/promutils"
	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
	"github.com/flyte-oom/flyte-oom/plugin/sizing"
)

const (
	faultPanic            = "panic"
	faultUnsupported      = "unsupported-flyte"
	faultUnreadableRecord = "unreadable-record"
	faultStore            = "metadata-store"
)

// metrics has only labels with a fixed set of values.
type metrics struct {
	ooms, growths, stops, rescued, bytesAdded, faults *prometheus.CounterVec
	// counted holds recent attempts, since a round is repeated when its status write fails.
	counted *lru.Cache[string, struct{}]
}

func newMetrics(scope promutils.Scope) *metrics {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return scope.MustNewCounterVec(name, help, append([]string{"mode", "instance_class"}, labels...)...)
	}
	return &metrics{
		ooms:       counter("ooms_total", "Attempts that ran out of memory.", "evidence"),
		growths:    counter("growths_total", "Retries that were given more memory."),
		stops:      counter("stops_total", "Tasks that failed for want of room to grow.", "ceiling"),
		rescued:    counter("rescued_total", "Tasks that succeeded after an OOM."),
		bytesAdded: counter("added_bytes_total", "Memory added to retries, for one pod of each group."),
		faults:     scope.MustNewCounterVec("faults_total", "Problems of the plugin itself; see propeller's log.", "kind"),
		counted:    newCache[string, struct{}](8192),
	}
}

func (m *metrics) fault(kind string) { m.faults.WithLabelValues(kind).Inc() }

// firstCount reports whether this attempt's end is yet to be counted.
func (r *round) firstCount() bool {
	seen, _ := r.metrics.counted.ContainsOrAdd(r.objectID(), struct{}{})
	return !seen
}

func (r *round) add(counter *prometheus.CounterVec, amount float64, labels ...string) {
	counter.WithLabelValues(append([]string{string(r.settings.Mode), r.instanceClass()}, labels...)...).Add(amount)
}

func (r *round) countFailure(kills []diagnose.Kill, decision sizing.Decision) {
	if len(kills) == 0 || !r.firstCount() {
		return
	}
	r.add(r.metrics.ooms, 1, string(kills[0].Evidence))
	switch {
	case decision.Action == sizing.Stop:
		r.add(r.metrics.stops, 1, string(r.ceiling().Source))
	case decision.Action == sizing.Grow && retriesLeft(r.node) == 0:
		r.add(r.metrics.stops, 1, "retries")
	case decision.Action == sizing.Grow:
		r.add(r.metrics.growths, 1)
		for _, growth := range decision.Growths {
			added := max(growth.Next.Limit-growth.Size.Limit, growth.Next.Request-growth.Size.Request, 0)
			r.add(r.metrics.bytesAdded, float64(added))
		}
	}
}

func (r *round) countStop(wall string) {
	if r.firstCount() {
		r.add(r.metrics.stops, 1, wall)
	}
}

func (r *round) countRescue() {
	if r.stamp().oomCount > 0 && r.firstCount() {
		r.add(r.metrics.rescued, 1)
	}
}
