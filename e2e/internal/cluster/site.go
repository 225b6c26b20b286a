package cluster

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
	"github.com/flyte-oom/flyte-oom/internal/testaid/fakeadmin"
)

// Site is one Flyte installation in a namespace of its own.
type Site struct {
	*Cluster
	Namespace string
	Admin     *fakeadmin.Server
	Node      *kubelet.Node
	// Propeller is nil until StartPropeller.
	Propeller *Process
	// PropellerBinary names another build for StartPropeller to take.
	PropellerBinary string

	dir, configDir string
	metricsPort    int
	// runs maps a launch plan's name to its Run.
	runs sync.Map
}

// NewSite makes a site whose task processes get env. Start its propeller next.
func (c *Cluster) NewSite(ctx context.Context, env ...string) (*Site, error) {
	namespace, err := c.Kube.CoreV1().Namespaces().Create(ctx,
		&v1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "flyte-"}}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	s := &Site{Cluster: c, Namespace: namespace.Name, dir: filepath.Join(c.dir, namespace.Name)}
	// The store is a link, so that a test can swap it in one step.
	files := s.Path("files")
	if err := errors.Join(os.MkdirAll(files, 0o700), os.Symlink(files, s.Path("file://flyte"))); err != nil {
		return nil, err
	}
	if s.Admin, err = fakeadmin.Start(); err != nil {
		return nil, err
	}
	s.Admin.Launch = s.createWorkflow
	env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.dir, "TMPDIR=" + s.dir,
		"AWS_EC2_METADATA_DISABLED=true"}, env...)
	// In this directory, a task can open the store's file:// references as relative paths.
	if s.Node, err = kubelet.Start(c.Kube, s.Namespace, s.Path(""), env); err != nil {
		s.Admin.Stop()
		return nil, err
	}
	return s, nil
}

// Path is where a reference into the metadata store lies on disk.
func (s *Site) Path(reference string) string {
	return filepath.Join(s.dir, "store", strings.TrimPrefix(reference, "file://"))
}

// Stop ends the site's processes. Its objects stay in the cluster; see Clear.
func (s *Site) Stop() {
	if s.Propeller != nil {
		s.Propeller.Kill()
	}
	s.Node.Stop()
	s.Admin.Stop()
}

// Clear deletes a stopped site's pods, workflows and files.
func (s *Site) Clear(ctx context.Context) error {
	return errors.Join(
		s.Kube.CoreV1().Pods(s.Namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}),
		s.Flyte.FlyteworkflowV1alpha1().FlyteWorkflows(s.Namespace).DeleteCollection(ctx, metav1.DeleteOptions{},
			metav1.ListOptions{}),
		os.RemoveAll(s.dir),
	)
}
