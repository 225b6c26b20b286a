package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	adminclient "github.com/flyteorg/flyte/flyteidl/clients/go/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/service"
	stdconfig "github.com/flyteorg/flyte/flytestdlib/config"
	"github.com/flyteorg/flyte/flytestdlib/config/viper"
	"github.com/spf13/cobra"
	"google.golang.org/grpc"
)

// remoteFlags says how to reach flyteadmin, and which project to look in.
type remoteFlags struct {
	configFile, endpoint string
	insecure             bool
	timeout              time.Duration
	project, domain      string
}

func (r *remoteFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVarP(&r.project, "project", "p", "", "the Flyte project")
	flags.StringVarP(&r.domain, "domain", "d", "", "the Flyte domain")
	flags.StringVarP(&r.configFile, "config", "c", "",
		"flytectl's config file (default $FLYTECTL_CONFIG, or ~/.flyte/config.yaml)")
	flags.StringVar(&r.endpoint, "endpoint", "", "flyteadmin's host:port, in place of admin.endpoint in the config file")
	flags.BoolVar(&r.insecure, "insecure", false, "connect without TLS")
	flags.DurationVar(&r.timeout, "timeout", 2*time.Minute, "the deadline of each call, a login included")
}

// endpointPattern is a gRPC target. Flyte's client panics on a URL.
var endpointPattern = regexp.MustCompile(
	`^(dns:(//[^/\s]*/)?|passthrough:///)?([\w.-]+|\[[\w:.]+\])?(:\d+)?$|^unix:\S+$`,
)

// placePattern finds the line or the key in an error about flytectl's config.
var placePattern = regexp.MustCompile(`\bline \d+|\bdecoding '\w+'`)

var consolePath = regexp.MustCompile(`/projects/([^/]+)/domains/([^/]+)/executions/([^/]+)`)

// execution takes a name, or the URL of an execution's page in the console.
func (r *remoteFlags) execution(argument string) (*core.WorkflowExecutionIdentifier, error) {
	id := &core.WorkflowExecutionIdentifier{Project: r.project, Domain: r.domain, Name: strings.TrimSpace(argument)}
	if !strings.Contains(argument, "/") {
		if r.project == "" || r.domain == "" {
			return nil, errors.New("give the project and domain with -p and -d, or the execution's URL in the console")
		}
		return id, nil
	}
	var match []string
	if page, err := url.Parse(id.GetName()); err == nil {
		match = consolePath.FindStringSubmatch(page.Path)
	}
	switch {
	case match == nil:
		return nil, errors.New("that is no execution's URL; it must hold /projects/PROJECT/domains/DOMAIN/executions/NAME")
	case cmp.Or(r.project, match[1]) != match[1] || cmp.Or(r.domain, match[2]) != match[2]:
		return nil, fmt.Errorf("the URL is of %s/%s, and -p and -d say otherwise; leave them out", match[1], match[2])
	default:
		return &core.WorkflowExecutionIdentifier{Project: match[1], Domain: match[2], Name: match[3]}, nil
	}
}

func (r *remoteFlags) connect(ctx context.Context) (service.AdminServiceClient, error) {
	if r.timeout <= 0 {
		return nil, errors.New("--timeout must be above zero, such as 2m")
	}
	config, err := r.config(ctx)
	if err != nil {
		return nil, err
	}
	// Flyte's own retries give each try 15 seconds, and send a wrong secret again and again.
	config.MaxRetries = 0
	calls := caller{timeout: r.timeout, clientID: config.ClientID}
	clients, err := adminclient.NewClientsetBuilder().WithConfig(config).
		WithDialOptions(grpc.WithChainUnaryInterceptor(calls.intercept)).Build(ctx)
	if err != nil {
		return nil, remoteError{fmt.Errorf("connecting to %s: %w", config.Endpoint.String(), err)}
	}
	return clients.AdminClient(), nil
}

// consoleURL takes the flag's value. By default, Flyte's ingress serves the console at flyteadmin's host.
func (r *remoteFlags) consoleURL(ctx context.Context, given string) (string, error) {
	if given != "" {
		page, err := url.Parse(given)
		if err != nil || (page.Scheme != "http" && page.Scheme != "https") || page.User != nil || page.RawQuery != "" {
			return "", errors.New("--console must be a plain URL such as https://flyte.example.com/console")
		}
		return given, nil
	}
	config, err := r.config(ctx)
	if err != nil {
		return "", err
	}
	endpoint := config.Endpoint.String()
	host := endpoint[strings.LastIndexAny(endpoint, "/@")+1:]
	if config.UseInsecureConnection {
		return "http://" + host + "/console", nil
	}
	return "https://" + strings.TrimSuffix(host, ":443") + "/console", nil
}

func (r *remoteFlags) config(ctx context.Context) (*adminclient.Config, error) {
	config := *adminclient.GetConfig(ctx)
	named := cmp.Or(r.configFile, os.Getenv("FLYTECTL_CONFIG"))
	home, _ := os.UserHomeDir()
	path := cmp.Or(named, filepath.Join(home, ".flyte", "config.yaml"))

	if _, err := os.Stat(path); err == nil {
		root := stdconfig.NewRootSection()
		section := root.MustRegisterSection("admin", &config)
		if err := viper.NewAccessor(stdconfig.Options{SearchPaths: []string{path},
			RootSection: root}).UpdateConfig(ctx); err != nil {
			// The file has secrets, and the loader's error quotes it in many ways.
			place := strings.Join(placePattern.FindAllString(err.Error(), 1), "")
			return nil, fmt.Errorf("reading %s: bad YAML or a bad value%s; in a URL, write %% as %%25", path,
				strings.TrimSuffix(" ("+place+")", " ()"))
		}
		config = *section.GetConfig().(*adminclient.Config)
	} else if named != "" || !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if r.endpoint != "" {
		config.Endpoint = stdconfig.URL{URL: url.URL{Scheme: "dns", Path: "/" + strings.TrimPrefix(r.endpoint, "dns:///")}}
	}
	if config.Endpoint.String() == "" {
		return nil, fmt.Errorf("found no admin.endpoint in %s; run flytectl config init, or give --endpoint", path)
	}
	if !endpointPattern.MatchString(cmp.Or(r.endpoint, config.Endpoint.String())) {
		return nil, errors.New("--endpoint or admin.endpoint must be a host and a port, such as flyte.example.com:443, " +
			"with no https:// before it and no path")
	}
	config.UseInsecureConnection = config.UseInsecureConnection || r.insecure
	// A large map task's attempts are more than gRPC's default of 4 MiB.
	config.MaxMessageSizeBytes = cmp.Or(config.MaxMessageSizeBytes, 256<<20)
	return &config, nil
}
