package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	idladmin "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/service"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// login serves an admin that wants a token from the handler, and returns the text of a config file.
func login(t *testing.T, tokens http.HandlerFunc, authType string) string {
	provider := httptest.NewServer(tokens)
	t.Cleanup(provider.Close)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := grpc.NewServer()
	service.RegisterAdminServiceServer(server, lockedAdmin{})
	service.RegisterAuthMetadataServiceServer(server, discovery{url: provider.URL})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return fmt.Sprintf("admin: {endpoint: 'dns:///%s', insecure: true, authType: %s, clientId: reports, "+
		"clientSecretLocation: %q}", listener.Addr(), authType, file(t, "secret"))
}

type lockedAdmin struct {
	service.UnimplementedAdminServiceServer
}

func (lockedAdmin) GetExecution(context.Context, *idladmin.WorkflowExecutionGetRequest) (*idladmin.Execution, error) {
	return nil, status.Error(codes.Unauthenticated, "no token")
}

type discovery struct {
	service.UnimplementedAuthMetadataServiceServer
	url string
}

func (d discovery) GetOAuth2Metadata(context.Context,
	*service.OAuth2MetadataRequest) (*service.OAuth2MetadataResponse, error) {
	return &service.OAuth2MetadataResponse{TokenEndpoint: d.url, DeviceAuthorizationEndpoint: d.url}, nil
}

func (discovery) GetPublicClientConfig(context.Context,
	*service.PublicClientAuthConfigRequest) (*service.PublicClientAuthConfigResponse, error) {
	return &service.PublicClientAuthConfigResponse{ClientId: "reports", Scopes: []string{"all"}}, nil
}

func TestALoginThatFails(t *testing.T) {
	attempts := func(config string, args ...string) string {
		answer := cli(t, "", append([]string{"attempts", "run", "-p", "p", "-d", "d", "-c", file(t, config)}, args...)...)
		assert.Equal(t, exitFailed, answer.code)
		return answer.stderr
	}
	assert.Contains(t, attempts(login(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusUnauthorized)
		_, _ = fmt.Fprint(w, `{"error": "invalid_client"}`)
	}, "ClientSecret")), "the login as reports was refused (invalid_client); check admin.clientId and its secret")

	hangs := func(http.ResponseWriter, *http.Request) { <-t.Context().Done() }
	for _, authType := range []string{"ClientSecret", "DeviceFlow"} {
		assert.Contains(t, attempts(login(t, hangs, authType), "--timeout", "200ms"), "within --timeout")
	}
}
