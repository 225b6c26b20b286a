package cluster

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
)

// Prometheus is a real server on loopback.
type Prometheus struct {
	*Process
	URL string
}

// StartPrometheus scrapes the site's stand-in node, far more often than a cluster would.
func (s *Site) StartPrometheus(ctx context.Context) (*Prometheus, error) {
	return s.startPrometheus(ctx,
		fmt.Sprintf(`scrape_interval: 200ms, static_configs: [{targets: [%q]}]`, s.Node.Metrics.Address()))
}

// Monitor scrapes the propeller that runs now, and evaluates a file of rules.
func (s *Site) Monitor(ctx context.Context, rules string) (*Prometheus, error) {
	return s.startPrometheus(ctx,
		fmt.Sprintf(`scrape_interval: 500ms, static_configs: [{targets: ["127.0.0.1:%d"]}]`, s.metricsPort),
		fmt.Sprintf("global: {evaluation_interval: 500ms}\nrule_files: [%q]\n", rules))
}

// StartPrometheus scrapes the real kubelet. It dates the samples itself, since the guest's clock falls behind.
func (g *Guest) StartPrometheus(ctx context.Context) (*Prometheus, error) {
	return g.cluster.startPrometheus(ctx,
		fmt.Sprintf(`scrape_interval: 4s, honor_timestamps: false, scheme: https, metrics_path: /metrics/cadvisor, `+
			`static_configs: [{targets: [%q]}], tls_config: {cert_file: %q, key_file: %q, insecure_skip_verify: true}`,
			g.kubeletAddress, g.certFile, g.keyFile))
}

// startPrometheus returns once a scrape has succeeded.
func (c *Cluster) startPrometheus(ctx context.Context, job string, sections ...string) (*Prometheus, error) {
	dir, err := os.MkdirTemp(c.dir, "prometheus")
	if err != nil {
		return nil, err
	}
	config := filepath.Join(dir, "config.yaml")
	if err := os.WriteFile(config, []byte(strings.Join(sections, "")+"scrape_configs: [{job_name: kubelet, "+job+"}]"),
		0o600); err != nil {
		return nil, err
	}
	port, err := freePort()
	if err != nil {
		return nil, err
	}
	address := fmt.Sprint("127.0.0.1:", port)
	process, err := c.StartProcess(filepath.Join(dir, "log"),
		filepath.Join(c.root, ".tools", "prometheus", "bin", "prometheus"),
		"--config.file", config, "--storage.tsdb.path", filepath.Join(dir, "data"), "--web.listen-address", address)
	if err != nil {
		return nil, fmt.Errorf("starting Prometheus, which make test-e2e installs: %w", err)
	}
	p := &Prometheus{process, "http://" + address}
	client, err := api.NewClient(api.Config{Address: p.URL})
	if err != nil {
		return nil, err
	}
	return p, p.Await(ctx, func() bool {
		up, _, err := promv1.NewAPI(client).Query(ctx, "up == 1", time.Now())
		return err == nil && up.String() != ""
	})
}
