package main

import (
	"fmt"
	"os"
	"path/filepath"

	promconfig "github.com/prometheus/common/config"
	"github.com/spf13/cobra"

	"github.com/flyte-oom/flyte-oom/cmd/flyte-oom/internal/input"
	"github.com/flyte-oom/flyte-oom/internal/base/scalar"
	"github.com/flyte-oom/flyte-oom/internal/usage"
)

// prometheusFlags says where to find the peaks of tasks that report none.
type prometheusFlags struct {
	config   usage.Config
	httpFile string
}

func (p *prometheusFlags) addTo(cmd *cobra.Command) {
	p.config = usage.NewConfig()
	flags := cmd.Flags()
	flags.StringVar(&p.config.Address, "prometheus", "", "the URL of a Prometheus that scrapes the kubelets")
	flags.StringVar(&p.httpFile, "prometheus-http-config", "",
		"a file with Prometheus's HTTP settings, such as bearer_token_file, basic_auth and tls_config")
	flags.StringVar(&p.config.Query, "prometheus-query", p.config.Query, "a container's memory in bytes")
	flags.DurationVar(&p.config.ShortestRun, "shortest-run", p.config.ShortestRun,
		"the samples of a shorter run give no peak")
}

// client is nil if no Prometheus was given.
func (p *prometheusFlags) client() (*usage.Client, error) {
	if p.config.Address == "" && p.httpFile == "" {
		return nil, nil
	}
	if err := usage.CheckAddress(p.config.Address); err != nil {
		return nil, fmt.Errorf("--prometheus %w", err)
	}
	if err := usage.CheckQuery(p.config.Query); err != nil {
		return nil, fmt.Errorf("--prometheus-query %w", err)
	}
	if p.httpFile != "" {
		content, err := input.Read(p.httpFile, os.Stdin, input.MostForYAML)
		if err != nil {
			return nil, err
		}
		http, err := promconfig.LoadHTTPConfig(string(input.Text(content)))
		if err != nil {
			return nil, fmt.Errorf("reading %s: %s", p.httpFile, scalar.WithoutQuoted(err.Error()))
		}
		http.SetDirectory(filepath.Dir(p.httpFile))
		p.config.HTTP = *http
	}
	return usage.NewClient(p.config)
}
