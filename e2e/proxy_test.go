package e2e_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

// throughAProxy returns the config that sends propeller's calls to intercept, and those that it does not answer on to
// the API server.
func throughAProxy(t testing.TB, intercept func(http.ResponseWriter, *http.Request) (answered bool)) string {
	target, err := url.Parse(local.Config.Host)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(local.Config)
	require.NoError(t, err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !intercept(w, r) {
			proxy.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	path := filepath.Join(t.TempDir(), "kubeconfig")
	const config = `{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c}}],
  clusters: [{name: c, cluster: {server: %q}}]}`
	require.NoError(t, os.WriteFile(path, fmt.Appendf(nil, config, server.URL), 0o600))
	return fmt.Sprintf("propeller: {kube-config: %q}", path)
}

func countLists(t *testing.T, lists *atomic.Int32) string {
	return throughAProxy(t, func(_ http.ResponseWriter, r *http.Request) bool {
		// The metrics API has a list of the same name, which samples every running job.
		ofPods := strings.HasPrefix(r.URL.Path, "/api/v1/") && strings.HasSuffix(r.URL.Path, "/pods")
		if r.Method == http.MethodGet && ofPods && !r.URL.Query().Has("watch") {
			lists.Add(1)
		}
		return false
	})
}
