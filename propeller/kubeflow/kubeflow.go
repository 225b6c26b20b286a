// Package kubeflow adds OOM retry to Kubeflow training jobs. Importing it registers the plugins
// oom-pytorch, oom-tensorflow and oom-mpi.
package kubeflow

import (
	"cmp"
	"slices"
	"strings"

	_ "github.com/flyteorg/flyte/flyteplugins/go/tasks/plugins/k8s/kfoperators/mpi"        // The stock plugins
	_ "github.com/flyteorg/flyte/flyteplugins/go/tasks/plugins/k8s/kfoperators/pytorch"    // are found only
	_ "github.com/flyteorg/flyte/flyteplugins/go/tasks/plugins/k8s/kfoperators/tensorflow" // in the registry.
	kubeflowv1 "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-oom/flyte-oom/propeller"
)

func init() {
	propeller.RegisterJob("pytorch", trainingJob{kubeflowv1.PyTorchJobKind, kubeflowv1.PyTorchJobDefaultContainerName})
	propeller.RegisterJob("tensorflow", trainingJob{kubeflowv1.TFJobKind, kubeflowv1.TFJobDefaultContainerName})
	propeller.RegisterJob("mpi", trainingJob{kubeflowv1.MPIJobKind, kubeflowv1.MPIJobDefaultContainerName})
}

// trainingJob is the propeller.JobKind of all the training operator's jobs.
type trainingJob struct {
	kind, primary string
}

func (t trainingJob) ReplicaGroups(job client.Object) []propeller.ReplicaGroup {
	var groups []propeller.ReplicaGroup
	for name, spec := range replicaSpecs(job) {
		if spec == nil || ptr.Deref(spec.Replicas, 1) == 0 {
			continue
		}
		groups = append(groups, propeller.ReplicaGroup{
			Name:         strings.ToLower(string(name)),
			Replicas:     int(ptr.Deref(spec.Replicas, 1)),
			Template:     &spec.Template.Spec,
			Primary:      t.primary,
			OnlyLaunches: name == kubeflowv1.MPIJobReplicaTypeLauncher,
		})
	}
	slices.SortFunc(groups, func(a, b propeller.ReplicaGroup) int { return cmp.Compare(a.Name, b.Name) })
	return groups
}

func (t trainingJob) Locate(pod *v1.Pod) (job, group string, found bool) {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || owner.Kind != t.kind {
		return "", "", false
	}
	// The job-name label is no substitute for the owner: jobs of two kinds can share a name.
	group = strings.ToLower(pod.Labels[kubeflowv1.ReplicaTypeLabel])
	return owner.Name, group, group != ""
}

func replicaSpecs(job client.Object) map[kubeflowv1.ReplicaType]*kubeflowv1.ReplicaSpec {
	switch job := job.(type) {
	case *kubeflowv1.PyTorchJob:
		return job.Spec.PyTorchReplicaSpecs
	case *kubeflowv1.TFJob:
		return job.Spec.TFReplicaSpecs
	case *kubeflowv1.MPIJob:
		return job.Spec.MPIReplicaSpecs
	default:
		return nil
	}
}
