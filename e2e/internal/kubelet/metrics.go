package kubelet

import (
	"net/http/httptest"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	v1 "k8s.io/api/core/v1"
)

// Metrics serves the memory of running containers on loopback, under the names that a kubelet uses.
type Metrics struct {
	server                           *httptest.Server
	workingSet, activeFile, rss, cpu *prometheus.GaugeVec
}

func newMetrics() *Metrics {
	registry := prometheus.NewRegistry()
	gauge := func(name string) *prometheus.GaugeVec {
		vector := prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "container_" + name},
			[]string{"namespace", "pod", "container"})
		registry.MustRegister(vector)
		return vector
	}
	return &Metrics{
		server:     httptest.NewServer(promhttp.HandlerFor(registry, promhttp.HandlerOpts{})),
		workingSet: gauge("memory_working_set_bytes"), activeFile: gauge("memory_total_active_file_bytes"),
		rss: gauge("memory_rss"), cpu: gauge("cpu_usage_seconds_total"),
	}
}

// Address is host:port.
func (m *Metrics) Address() string { return m.server.Listener.Addr().String() }

// Set says that a container holds so many bytes, and has read so many bytes of files twice.
func (m *Metrics) Set(pod *v1.Pod, container string, held, cached int64) {
	m.workingSet.WithLabelValues(pod.Namespace, pod.Name, container).Set(float64(held + cached))
	m.activeFile.WithLabelValues(pod.Namespace, pod.Name, container).Set(float64(cached))
	m.rss.WithLabelValues(pod.Namespace, pod.Name, container).Set(float64(held))
}

// SetCPU says how much CPU time a container has used so far.
func (m *Metrics) SetCPU(pod *v1.Pod, container string, seconds float64) {
	m.cpu.WithLabelValues(pod.Namespace, pod.Name, container).Set(seconds)
}

func (m *Metrics) drop(pod *v1.Pod, container string) {
	for _, vector := range []*prometheus.GaugeVec{m.workingSet, m.activeFile, m.rss, m.cpu} {
		vector.DeleteLabelValues(pod.Namespace, pod.Name, container)
	}
}
