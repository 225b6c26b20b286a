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
	flags.StringVarP(&r.configFile, "config", "c", "", "flytectl's config file (default $FLYTECTL_CONFIG, or ~/.flyte/config.yaml)")
	flags.StringVar(&r.endpoint, "endpoint", "", "flyteadmin's host:port, in place of admin.endpoint in the config file")
	flags.BoolVar(&r.insecure, "insecure", false, "connect without TLS")
	flags.DurationVar(&r.timeout, "timeout", 2*time.Minute, "the deadline of each call, a login included")
}

// connect also returns the ID of the named execution.
func (r *remoteFlags) connect(ctx context.Context, execution string) (service.AdminServiceClient, *core.WorkflowExecutionIdentifier, error) {
	if r.project == "" || r.domain == "" {
		return nil, nil, errors.New("give the project and domain with -p and -d")
	}
	config, err := r.config(ctx)
	if err != nil {
		return nil, nil, err
	}
	deadline := func(ctx context.Context, method string, in, out any, conn *grpc.ClientConn, call grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		ctx, cancel := context.WithTimeout(ctx, r.timeout)
		defer cancel()
		return call(ctx, method, in, out, conn, opts...)
	}
	clients, err := adminclient.NewClientsetBuilder().WithConfig(config).WithDialOptions(grpc.WithChainUnaryInterceptor(deadline)).Build(ctx)
	if err != nil {
		return nil, nil, remoteError{fmt.Errorf("connecting to %s: %w", config.Endpoint.String(), err)}
	}
	return clients.AdminClient(), &core.WorkflowExecutionIdentifier{Project: r.project, Domain: r.domain, Name: execution}, nil
}

func (r *remoteFlags) config(ctx context.Context) (*adminclient.Config, error) {
	config := *adminclient.GetConfig(ctx)
	named := cmp.Or(r.configFile, os.Getenv("FLYTECTL_CONFIG"))
	home, _ := os.UserHomeDir()
	path := cmp.Or(named, filepath.Join(home, ".flyte", "config.yaml"))

	if _, err := os.Stat(path); err == nil {
		root := stdconfig.NewRootSection()
		section := root.MustRegisterSection("admin", &config)
		if err := viper.NewAccessor(stdconfig.Options{SearchPaths: []string{path}, RootSection: root}).UpdateConfig(ctx); err != nil {
			return nil, fmt.Errorf("reading %s: %w", path, err)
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
	config.UseInsecureConnection = config.UseInsecureConnection || r.insecure
	// A large map task's attempts are more than gRPC's default of 4 MiB.
	config.MaxMessageSizeBytes = cmp.Or(config.MaxMessageSizeBytes, 256<<20)
	return &config, nil
}
