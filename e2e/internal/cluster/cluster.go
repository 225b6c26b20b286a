// Package cluster is the local cluster that the demo and the tests share: real etcd and kube-apiserver
// on loopback, and in each Site a real propeller process, an event recorder and a stand-in node.
package cluster

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/flyteorg/flyte/flytepropeller/pkg/apis/flyteworkflow"
	flyteclient "github.com/flyteorg/flyte/flytepropeller/pkg/client/clientset/versioned"
	"github.com/go-logr/logr"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
)

// Cluster is a control plane with no controllers.
type Cluster struct {
	Config *rest.Config
	Kube   kubernetes.Interface
	Flyte  flyteclient.Interface
	// Kubeconfig is the path of a file.
	Kubeconfig string

	env *envtest.Environment
	// dir is a temporary folder, and root the top of the repository.
	dir, root string

	mu        sync.Mutex
	processes []*Process
	stopped   bool
}

// Start takes etcd and kube-apiserver from KUBEBUILDER_ASSETS, else from where the Makefile installs
// them, else from envtest's download. root is the top of the repository.
func Start(root string) (*Cluster, error) {
	ctrllog.SetLogger(logr.Discard())
	root, err := filepath.Abs(root)
	if err != nil {
		return nil, err
	}
	binDir, installed := filepath.Join(root, "bin"), filepath.Join(root, ".tools", "kubernetes", "bin")
	if _, err := os.Stat(filepath.Join(binDir, "flytepropeller")); err != nil {
		return nil, fmt.Errorf("run make build first: %w", err)
	}
	c := &Cluster{root: root, env: &envtest.Environment{
		CRDs:                     []*apiextensionsv1.CustomResourceDefinition{flyteworkflow.CRD.DeepCopy()},
		UseExistingCluster:       ptr.To(false),
		ControlPlaneStartTimeout: 2 * time.Minute,
		ControlPlaneStopTimeout:  2 * time.Minute,
	}}
	// No controller deletes the services of finished jobs, and envtest's range has room for 254.
	flags := c.env.ControlPlane.GetAPIServer().Configure().Set("service-cluster-ip-range", "10.0.0.0/16")
	switch _, err := os.Stat(installed); {
	case os.Getenv("KUBEBUILDER_ASSETS") != "":
	case err == nil:
		c.env.BinaryAssetsDirectory = installed
		// conda-forge's etcd is too old for this feature. Each resource's estimate then waits 3 seconds in every minute,
		// and the API server does not stop until all have timed out.
		flags.Append("feature-gates", "SizeBasedListCostEstimate=false")
	default:
		c.env.DownloadBinaryAssets, c.env.DownloadBinaryAssetsVersion = true, "1.34.1"
		c.env.BinaryAssetsDirectory = filepath.Join(root, ".tools", "envtest")
	}
	if c.dir, err = os.MkdirTemp("", "flyte-oom-cluster"); err != nil {
		return nil, err
	}
	if err := c.connect(); err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

func (c *Cluster) connect() (err error) {
	if c.Config, err = c.env.Start(); err != nil {
		return fmt.Errorf("starting etcd and kube-apiserver (set KUBEBUILDER_ASSETS to a directory that has both): %w", err)
	}
	c.Config.QPS, c.Config.WarningHandler = -1, rest.NoWarnings{}
	c.Kubeconfig = filepath.Join(c.dir, "kubeconfig")
	if err = os.WriteFile(c.Kubeconfig, c.env.KubeConfig, 0o600); err != nil {
		return err
	}
	if c.Kube, err = kubernetes.NewForConfig(c.Config); err != nil {
		return err
	}
	c.Flyte, err = flyteclient.NewForConfig(c.Config)
	return err
}

// Binary is the path of one of the programs that make builds.
func (c *Cluster) Binary(name string) string { return filepath.Join(c.root, "bin", name) }

// Stop ends the control plane, and each process that it has started.
func (c *Cluster) Stop() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopped {
		return nil
	}
	c.stopped = true
	for _, process := range c.processes {
		process.Kill()
	}
	return errors.Join(c.env.Stop(), os.RemoveAll(c.dir))
}
