package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

// metricsAPI registers a server on the host's loopback. The local API server has no certificate with which to vouch
// for its callers, so that server sees them as anonymous.
const metricsAPI = `
{apiVersion: v1, kind: Service, metadata: {namespace: kube-system, name: metrics-server},
 spec: {type: ExternalName, externalName: localhost}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: metrics-server},
 rules: [{apiGroups: [metrics.k8s.io], resources: [pods], verbs: [list]}, {nonResourceURLs: ["/apis*"], verbs: [get]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: metrics-server},
 roleRef: {kind: ClusterRole, name: metrics-server}, subjects: [{kind: User, name: "system:anonymous"}]}
---
{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1beta1.metrics.k8s.io},
 spec: {group: metrics.k8s.io, version: v1beta1, groupPriorityMinimum: 100, versionPriority: 100,
        insecureSkipTLSVerify: true, service: {namespace: kube-system, name: metrics-server, port: %d}}}
`

// StartMetricsServer runs the real one on the host, and has it scrape the guest's kubelet.
func (g *Guest) StartMetricsServer(ctx context.Context) (stop func(), err error) {
	c := g.cluster
	tunnel := httptest.NewServer(http.HandlerFunc(g.tunnel))
	config, err := clientcmd.LoadFromFile(c.Kubeconfig)
	if err != nil {
		return nil, err
	}
	for _, cluster := range config.Clusters {
		cluster.ProxyURL = tunnel.URL
	}
	kubeconfig := filepath.Join(c.dir, "metrics-server.kubeconfig")
	port, portErr := freePort()
	kube, clientErr := client.New(c.Config, client.Options{})
	if err := errors.Join(portErr, clientErr, clientcmd.WriteToFile(*config, kubeconfig)); err != nil {
		return nil, err
	}
	var objects []*unstructured.Unstructured
	for document := range strings.SplitSeq(fmt.Sprintf(metricsAPI, port), "---") {
		object := &unstructured.Unstructured{}
		if err := errors.Join(yaml.Unmarshal([]byte(document), &object.Object), kube.Create(ctx, object)); err != nil {
			return nil, err
		}
		objects = append(objects, object)
	}
	server, err := c.StartProcess(filepath.Join(c.dir, "metrics-server.log"),
		filepath.Join(c.root, ".tools", "metrics-server", "bin", "metrics-server"),
		"--kubeconfig", kubeconfig, "--authorization-kubeconfig", c.Kubeconfig, "--authentication-kubeconfig", c.Kubeconfig,
		"--authentication-skip-lookup", "--bind-address=127.0.0.1", fmt.Sprint("--secure-port=", port),
		"--cert-dir", filepath.Join(c.dir, "metrics-server"), "--metric-resolution=15s", "--kubelet-insecure-tls",
		"--kubelet-preferred-address-types=Hostname", "--kubelet-client-certificate", g.certFile,
		"--kubelet-client-key", g.keyFile)
	if err != nil {
		return nil, fmt.Errorf("starting metrics-server, which make test-node installs: %w", err)
	}
	stop = func() {
		for _, object := range objects {
			_ = kube.Delete(context.Background(), object)
		}
		server.Kill()
		tunnel.Close()
	}
	return stop, server.Await(ctx, func() bool {
		_, err := c.Kube.CoreV1().RESTClient().Get().AbsPath("/apis/metrics.k8s.io/v1beta1/pods").DoRaw(ctx)
		return err == nil
	})
}

// tunnel is an HTTP proxy to the guest's kubelet, whose own address the host cannot reach, and to the API server.
func (g *Guest) tunnel(w http.ResponseWriter, r *http.Request) {
	target := strings.Trim(strings.TrimPrefix(g.cluster.Config.Host, "https://"), "/")
	if strings.HasPrefix(r.Host, guestNode+":") {
		target = g.kubeletAddress
	}
	server, err := net.Dial("tcp", target)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer func() { _ = server.Close() }()
	caller, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer func() { _ = caller.Close() }()
	_, _ = io.WriteString(caller, "HTTP/1.1 200 OK\r\n\r\n")
	go func() { _, _ = io.Copy(caller, server) }()
	_, _ = io.Copy(server, caller)
}
