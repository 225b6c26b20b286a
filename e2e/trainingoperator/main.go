// Command trainingoperator runs the real controllers of Kubeflow's training operator for the
// end-to-end tests, without its webhooks and listeners. It is a module of its own because those
// controllers need an older controller-runtime than Flyte does.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"

	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"github.com/kubeflow/training-operator/pkg/config"
	controllers "github.com/kubeflow/training-operator/pkg/controller.v1"
	"github.com/kubeflow/training-operator/pkg/controller.v1/common"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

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
	config.Config.PyTorchInitContainerImage = config.PyTorchInitContainerImageDefault
	config.Config.PyTorchInitContainerMaxTries = config.PyTorchInitContainerMaxTriesDefault
	config.Config.MPIKubectlDeliveryImage = config.MPIKubectlDeliveryImageDefault
	if err := kubeflowv1.AddToScheme(scheme.Scheme); err != nil {
		return err
	}
	cluster := ctrl.GetConfigOrDie()
	cluster.QPS = -1 // The default of 20 would take a quarter of an hour to start 3,000 jobs.
	manager, err := ctrl.NewManager(cluster, ctrl.Options{
		Metrics: metrics.Options{BindAddress: "0"},
		Cache:   cache.Options{DefaultNamespaces: map[string]cache.Config{namespace: {}}},
	})
	if err != nil {
		return err
	}
	for _, kind := range []string{kubeflowv1.PyTorchJobKind, kubeflowv1.TFJobKind, kubeflowv1.MPIJobKind} {
		if err := controllers.SupportedSchemeReconciler[kind](manager, common.GenNonGangSchedulerSetupFunc(), 1); err != nil {
			return fmt.Errorf("setting up %s: %w", kind, err)
		}
	}
	return manager.Start(ctrl.SetupSignalHandler())
}
