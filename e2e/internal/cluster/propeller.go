package cluster

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
)

// baseConfig keeps everything on loopback and on disk, where Flyte's defaults point at S3. The short
// intervals only make runs quick.
const baseConfig = `
propeller:
  kube-config: %[1]q
  limit-namespace: %[2]q
  prof-port: %[3]d
  rawoutput-prefix: file://flyte/raw
  workflow-reeval-duration: 1s
  downstream-eval-duration: 1s
  queue: {batching-interval: 50ms}
  kube-client-config: {qps: 2000, burst: 2000}
admin: {endpoint: "dns:///%[4]s", insecure: true}
catalog-cache: {type: datacatalog, endpoint: %[4]q, insecure: true}
event: {type: admin, rate: 10000, capacity: 10000}
storage:
  type: stow
  container: flyte
  enable-multicontainer: true
  stow: {kind: local, config: {path: %[5]q}}
logger: {level: 3}
tasks: {task-plugins: {enabled-plugins: [oom-pod]}}
`

// StartPropeller starts propeller, or kills it with SIGKILL and starts it again. Each piece of YAML
// is merged over the configuration before it.
func (s *Site) StartPropeller(ctx context.Context, configs ...string) (err error) {
	if s.Propeller != nil {
		s.Propeller.Kill()
	}
	if s.metricsPort, err = freePort(); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(s.dir, "config")
	if err != nil {
		return err
	}
	s.configDir = dir
	base := fmt.Sprintf(baseConfig, s.Kubeconfig, s.Namespace, s.metricsPort, s.Admin.Address(), s.Path(""))
	for i, content := range append([]string{base}, configs...) {
		if err := os.WriteFile(filepath.Join(dir, fmt.Sprintf("%02d.yaml", i)), []byte(content), 0o600); err != nil {
			return err
		}
	}
	logPath := filepath.Join(s.dir, "propeller.log")
	if s.Propeller, err = s.StartProcess(logPath, s.Binary(cmp.Or(s.PropellerBinary, "flytepropeller")), "--config",
		s.ConfigFiles()); err != nil {
		return err
	}
	return s.Await(ctx, func() bool {
		_, err := s.Metrics(ctx)
		return err == nil
	})
}

// ConfigFiles is the pattern of the files that propeller was last started with.
func (s *Site) ConfigFiles() string { return filepath.Join(s.configDir, "*.yaml") }

// Rewrite replaces one of the pieces of YAML that StartPropeller was given. Propeller then reloads all its files.
func (s *Site) Rewrite(position int, config string) error {
	return os.WriteFile(filepath.Join(s.configDir, fmt.Sprintf("%02d.yaml", position+1)), []byte(config), 0o600)
}

// Metrics is propeller's Prometheus page.
func (s *Site) Metrics(ctx context.Context) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet,
		fmt.Sprintf("http://127.0.0.1:%d/metrics", s.metricsPort), nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	page, err := io.ReadAll(response.Body)
	return string(page), err
}

// Await polls until done is true. It fails if ctx ends or propeller exits first.
func (s *Site) Await(ctx context.Context, done func() bool) error {
	return s.Propeller.Await(ctx, done)
}
