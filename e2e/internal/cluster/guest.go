package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const (
	guestNode = "guest"
	// guestAPIServer is where QEMU shows the guest the API server.
	guestAPIServer = "https://10.0.2.100:6443"
)

// Guest is a real node in QEMU: a kernel, containerd and a kubelet. e2e/guest builds and boots it.
type Guest struct {
	cluster *Cluster
	qemu    *Process
	// kubeletAddress is on the host's loopback. The kubelet serves a client that has certFile and keyFile.
	kubeletAddress, certFile, keyFile string
}

// StartGuest also starts a real scheduler, so that each pod in the cluster goes to the guest. It returns
// once the node takes pods. Both run until the cluster stops.
func (c *Cluster) StartGuest(ctx context.Context) (*Guest, error) {
	server, err := url.Parse(c.Config.Host)
	if err != nil {
		return nil, err
	}
	port, err := freePort()
	if err != nil {
		return nil, err
	}
	g := &Guest{
		cluster: c, kubeletAddress: "127.0.0.1:" + strconv.Itoa(port), certFile: filepath.Join(c.dir, "client.crt"),
		keyFile: filepath.Join(c.dir, "client.key"),
	}
	if err := errors.Join(g.writeKubeconfig(), g.writeClientCertificate()); err != nil {
		return nil, err
	}
	scheduler := filepath.Join(c.root, ".tools", "kubernetes", "bin", "kube-scheduler")
	if _, err := c.StartProcess(filepath.Join(c.dir, "scheduler.log"), scheduler, "--kubeconfig", c.Kubeconfig,
		"--leader-elect=false", "--secure-port=0"); err != nil {
		return nil, fmt.Errorf("starting the scheduler, which make test-node installs from conda-forge: %w", err)
	}
	// The guest mounts the cluster's folder, which holds each site's store.
	if g.qemu, err = c.StartProcess(filepath.Join(c.dir, "console.log"), filepath.Join(c.root, "e2e", "guest", "boot"),
		c.dir, server.Port(), strconv.Itoa(port)); err != nil {
		return nil, err
	}
	if err := g.AwaitCondition(ctx, v1.NodeReady, v1.ConditionTrue); err != nil {
		return nil, err
	}
	// No controller runs that would lift the taint of a new node.
	_, err = c.Kube.CoreV1().Nodes().Patch(ctx, guestNode, types.MergePatchType, []byte(`{"spec":{"taints":null}}`),
		metav1.PatchOptions{})
	return g, err
}

func (g *Guest) writeKubeconfig() error {
	config, err := clientcmd.LoadFromFile(g.cluster.Kubeconfig)
	if err != nil {
		return err
	}
	for _, cluster := range config.Clusters {
		cluster.Server, cluster.TLSServerName = guestAPIServer, "localhost"
	}
	return clientcmd.WriteToFile(*config, filepath.Join(g.cluster.dir, "node.kubeconfig"))
}

// AwaitCondition fails if the guest dies first.
func (g *Guest) AwaitCondition(ctx context.Context, kind v1.NodeConditionType, status v1.ConditionStatus) error {
	err := g.qemu.Await(ctx, func() bool {
		node, err := g.cluster.Kube.CoreV1().Nodes().Get(ctx, guestNode, metav1.GetOptions{})
		return err == nil && slices.ContainsFunc(node.Status.Conditions, func(c v1.NodeCondition) bool {
			return c.Type == kind && c.Status == status
		})
	})
	if err != nil {
		return fmt.Errorf("waiting for the guest to have %s=%s: %w", kind, status, err)
	}
	return nil
}

// Import gives the guest the image in an archive.
func (g *Guest) Import(ctx context.Context, archive string) error {
	content, err := os.ReadFile(archive)
	if err != nil {
		return err
	}
	shared := filepath.Join(g.cluster.dir, "image.tar")
	if err := cmp.Or(os.WriteFile(shared+".part", content, 0o600), os.Rename(shared+".part", shared)); err != nil {
		return err
	}
	return g.qemu.Await(ctx, func() bool {
		_, err := os.Stat(shared)
		return err != nil
	})
}

// Kubeconfig is for a pod on the host's network, with its ServiceAccount's token in the given file.
func (g *Guest) Kubeconfig(tokenFile string) (string, error) {
	config, err := clientcmd.LoadFromFile(filepath.Join(g.cluster.dir, "node.kubeconfig"))
	if err != nil {
		return "", err
	}
	for name := range config.AuthInfos {
		config.AuthInfos[name] = &clientcmdapi.AuthInfo{TokenFile: tokenFile}
	}
	content, err := clientcmd.Write(*config)
	return string(content), err
}

// Logs is what a container has printed.
func (g *Guest) Logs(ctx context.Context, namespace, pod, container string) (string, error) {
	client, err := kubernetes.NewForConfig(&rest.Config{
		Host:            "https://" + g.kubeletAddress,
		TLSClientConfig: rest.TLSClientConfig{CertFile: g.certFile, KeyFile: g.keyFile, Insecure: true},
	})
	if err != nil {
		return "", err
	}
	content, err := client.RESTClient().Get().AbsPath("containerLogs", namespace, pod, container).DoRaw(ctx)
	return string(content), err
}

// LogTail is the end of the kubelet's log.
func (g *Guest) LogTail() string {
	content, _ := os.ReadFile(filepath.Join(g.cluster.dir, "logs", "kubelet.log"))
	return string(content[max(len(content)-4096, 0):])
}

// PythonPod is what a flytekit task needs in the guest: the interpreter, and the site's store at the path
// that it has on the host.
func (g *Guest) PythonPod(s *Site, container string) v1.PodSpec {
	store := s.Path("")
	hostPath := func(name, path string) v1.Volume {
		return v1.Volume{Name: name, VolumeSource: v1.VolumeSource{HostPath: &v1.HostPathVolumeSource{Path: path}}}
	}
	return v1.PodSpec{
		Volumes: []v1.Volume{hostPath("python", "/opt/python"),
			hostPath("store", "/share"+strings.TrimPrefix(store, g.cluster.dir))},
		Containers: []v1.Container{{
			Name: container, Image: "example/python:1", WorkingDir: store,
			VolumeMounts: []v1.VolumeMount{
				{Name: "python", MountPath: "/opt/python", ReadOnly: true}, {Name: "store", MountPath: store},
			},
		}},
	}
}

// writeClientCertificate makes one that signs itself. It is dated back, since the guest's clock falls behind.
func (g *Guest) writeClientCertificate() error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	certificate, err := certutil.NewSelfSignedCACert(certutil.Config{
		CommonName: "prometheus", NotBefore: time.Now().Add(-24 * time.Hour),
	}, key)
	if err != nil {
		return err
	}
	keyPEM, keyErr := keyutil.MarshalPrivateKeyToPEM(key)
	certPEM, certErr := certutil.EncodeCertificates(certificate)
	return errors.Join(keyErr, certErr, keyutil.WriteKey(g.keyFile, keyPEM),
		certutil.WriteCert(g.certFile, certPEM), certutil.WriteCert(filepath.Join(g.cluster.dir, "client-ca.crt"), certPEM))
}
