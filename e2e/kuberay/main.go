// Command kuberay runs the real controllers of KubeRay for the end-to-end tests. No Ray runs, so what its
// dashboard would say of a job comes from two annotations on the RayCluster. It is a module of its own, so that
// the controllers' dependencies stay out of the product's.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"log"
	"strings"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	controllers "github.com/ray-project/kuberay/ray-operator/controllers/ray"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils/dashboardclient"
	utiltypes "github.com/ray-project/kuberay/ray-operator/controllers/ray/utils/types"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

var oldNames = flag.Bool("old-names", false, "name a job's cluster as KubeRay did before 1.4")

func main() {
	namespace := flag.String("namespace", "", "the one namespace to serve")
	flag.Parse()
	if err := run(*namespace); err != nil {
		log.Fatal(err)
	}
}

func run(namespace string) error {
	if namespace == "" || flag.Lookup("kubeconfig").Value.String() == "" {
		return errors.New("give -namespace and -kubeconfig")
	}
	ctrl.SetLogger(zap.New())
	if err := rayv1.AddToScheme(scheme.Scheme); err != nil {
		return err
	}
	manager, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{
		Metrics: metrics.Options{BindAddress: "0"},
		Cache:   cache.Options{DefaultNamespaces: map[string]cache.Config{namespace: {}}},
		NewClient: func(config *rest.Config, options client.Options) (client.Client, error) {
			kube, err := client.NewWithWatch(config, options)
			return interceptor.NewClient(kube, interceptor.Funcs{SubResourceUpdate: updateWithOldName}), err
		},
	})
	if err != nil {
		return err
	}
	ctx := ctrl.SetupSignalHandler()
	err = errors.Join(
		controllers.NewReconciler(ctx, manager, controllers.RayClusterReconcilerOptions{}).SetupWithManager(manager, 2),
		controllers.NewRayJobReconciler(ctx, manager, controllers.RayJobReconcilerOptions{},
			annotated{}).SetupWithManager(manager, 2),
	)
	if err != nil {
		return err
	}
	return manager.Start(ctx)
}

// updateWithOldName changes the name in a job's status before its cluster is made.
func updateWithOldName(ctx context.Context, kube client.Client, subresource string, object client.Object,
	options ...client.SubResourceUpdateOption) error {
	if job, ok := object.(*rayv1.RayJob); ok && *oldNames && !strings.Contains(job.Status.RayClusterName, "-raycluster-") {
		job.Status.RayClusterName = strings.Replace(job.Status.RayClusterName, job.Name, job.Name+"-raycluster", 1)
	}
	return kube.SubResource(subresource).Update(ctx, object, options...)
}

// annotated makes no network call.
type annotated struct{}

func (annotated) GetDashboardClient(ctrl.Manager) func(*rayv1.RayCluster,
	string) (dashboardclient.RayDashboardClientInterface, error) {
	return func(cluster *rayv1.RayCluster, _ string) (dashboardclient.RayDashboardClientInterface, error) {
		//nolint:unparam // KubeRay fixes the signature.
		info := func(context.Context, string) (*utiltypes.RayJobInfo, error) {
			status := cmp.Or(rayv1.JobStatus(cluster.Annotations["job-status"]), rayv1.JobStatusRunning)
			return &utiltypes.RayJobInfo{JobStatus: status, Message: cluster.Annotations["job-message"]}, nil
		}
		dashboard := &utils.FakeRayDashboardClient{}
		dashboard.GetJobInfoMock.Store(&info)
		return dashboard, nil
	}
}

//nolint:revive // KubeRay names it.
func (annotated) GetHttpProxyClient(ctrl.Manager) func(string, string, string, int) utils.RayHttpProxyClientInterface {
	return func(string, string, string, int) utils.RayHttpProxyClientInterface {
		return &utils.FakeRayHttpProxyClient{}
	}
}
