package report

import (
	"github.com/flyteorg/flyte/flytestdlib/promutils"
	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/prometheus/client_golang/prometheus"
)

// Fault is a problem of the plugin itself.
type Fault string

// The faults.
const (
	Panic            Fault = "panic"
	UnsupportedFlyte Fault = "unsupported-flyte"
	UnreadableRecord Fault = "unreadable-record"
	MetadataStore    Fault = "metadata-store"
)

// Metrics has only labels with a fixed set of values.
type Metrics struct {
	ooms, growths, stops, rescued, bytesAdded, faults *prometheus.CounterVec
	// counted holds recent attempts, since a round is repeated when its status write fails.
	counted *lru.Cache[string, struct{}]
}

// NewMetrics registers the counters.
func NewMetrics(scope promutils.Scope) *Metrics {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return scope.MustNewCounterVec(name, help, append([]string{"mode", "instance_class"}, labels...)...)
	}
	counted, _ := lru.New[string, struct{}](8192) // It fails only for a size below one.
	return &Metrics{
		ooms:       counter("ooms_total", "Attempts that ran out of memory.", "evidence"),
		growths:    counter("growths_total", "Retries that were given more memory."),
		stops:      counter("stops_total", "Tasks that failed for want of room to grow.", "ceiling"),
		rescued:    counter("rescued_total", "Tasks that succeeded after an OOM."),
		bytesAdded: counter("added_bytes_total", "Memory added to retries, for one pod of each group."),
		faults:     scope.MustNewCounterVec("faults_total", "Problems of the plugin itself; see propeller's log.", "kind"),
		counted:    counted,
	}
}

// Fault counts one.
func (m *Metrics) Fault(fault Fault) { m.faults.WithLabelValues(string(fault)).Inc() }

// Count counts how an attempt has ended, once however often the round is repeated.
func (m *Metrics) Count(r Round) {
	outcome := r.Outcome
	if len(outcome.Kills) == 0 && outcome.StoppedBy == "" && !outcome.Rescued {
		return
	}
	if seen, _ := m.counted.ContainsOrAdd(r.AttemptID(), struct{}{}); seen {
		return
	}
	add := func(counter *prometheus.CounterVec, amount int64, labels ...string) {
		counter.WithLabelValues(append([]string{string(r.Mode), r.instanceClass()}, labels...)...).Add(float64(amount))
	}
	if len(outcome.Kills) > 0 {
		add(m.ooms, 1, string(outcome.Kills[0].Evidence))
	}
	switch {
	case outcome.Rescued:
		add(m.rescued, 1)
	case outcome.StoppedBy != "":
		// In observe mode the task goes on, and its next attempt would count the same stop.
		if seen, _ := m.counted.ContainsOrAdd(r.runID(), struct{}{}); !seen {
			add(m.stops, 1, outcome.StoppedBy)
		}
	case len(outcome.Growths) > 0:
		add(m.growths, 1)
		for _, growth := range outcome.Growths {
			add(m.bytesAdded, max(growth.Next.Limit-growth.Size.Limit, growth.Next.Request-growth.Size.Request, 0))
		}
	}
}
