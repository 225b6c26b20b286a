// Package ray adds OOM retry to Ray jobs. Importing it registers the plugin oom-ray.
package ray

import (
	"cmp"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"

	stock "github.com/flyteorg/flyte/flyteplugins/go/tasks/plugins/k8s/ray"
	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
	"github.com/flyte-oom/flyte-oom/propeller"
)

// head is KubeRay's name for the group of the pod that runs the task's code.
const head = "headgroup"

func init() { propeller.RegisterJob("ray", rayJob{}) }

type rayJob struct{}

func (rayJob) ReplicaGroups(job client.Object) []propeller.ReplicaGroup {
	cluster := job.(*rayv1.RayJob).Spec.RayClusterSpec
	if cluster == nil {
		return nil
	}
	groups := []propeller.ReplicaGroup{
		{Name: head, Replicas: 1, Template: &cluster.HeadGroupSpec.Template.Spec, Primary: "ray-head"},
	}
	for i := range cluster.WorkerGroupSpecs {
		workers := &cluster.WorkerGroupSpecs[i]
		group := propeller.ReplicaGroup{
			Name: workers.GroupName, Replicas: int(ptr.Deref(workers.Replicas, 0)), Template: &workers.Template.Spec,
			Primary: "ray-worker",
		}
		if ptr.Deref(cluster.EnableInTreeAutoscaling, false) {
			group.Optional = group.Replicas - int(ptr.Deref(workers.MinReplicas, 0))
		}
		if group.Name != "" && group.Name != head {
			groups = append(groups, group)
		}
	}
	return groups
}

// Locate gives the name of the pod's cluster, since no label or owner of a pod names the job.
func (rayJob) Locate(pod *v1.Pod) (cluster, group string, found bool) {
	cluster, group = pod.Labels["ray.io/cluster"], pod.Labels["ray.io/group"]
	return cluster, group, cluster != "" && group != ""
}

func (rayJob) NameInPods(job client.Object) string { return job.(*rayv1.RayJob).Status.RayClusterName }

var (
	// The memory monitor names the node that it acted on.
	monitoredPattern = regexp.MustCompile(`Memory on the node \(IP: ([\da-fA-F.:]+)`)
	// An exception names each node that it has passed through, and last the one that raised it.
	raisedPattern = regexp.MustCompile(`\(pid=\d+, ip=([\da-fA-F.:]+)`)
	// Ray says this of a driver that got SIGKILL.
	driverKilledPattern = regexp.MustCompile(`failed with exit code (137|-9)\b`)
	// A status that ends with the driver's log may quote this further down, about a task that Ray has retried.
	supervisorKilledPattern = regexp.MustCompile(`^.*due to the node running low on memory`)
)

func (rayJob) Blame(message string, groupAt func(podIP string) string) string {
	for _, pattern := range []*regexp.Regexp{monitoredPattern, raisedPattern} {
		if matches := pattern.FindAllStringSubmatch(message, -1); len(matches) > 0 {
			return cmp.Or(groupAt(matches[len(matches)-1][1]), head)
		}
	}
	return head
}

func (rayJob) Testify(job client.Object, _ string) (string, diagnose.Evidence) {
	switch status := job.(*rayv1.RayJob).Status.Message; {
	case driverKilledPattern.MatchString(status):
		return head, diagnose.Sigkill
	case supervisorKilledPattern.MatchString(status):
		return head, diagnose.Exception
	default:
		return "", ""
	}
}

// Restate keeps each start parameter's share of the limit. KubeRay derives those that are not given.
func (rayJob) Restate(job client.Object, group string, declared, granted int64) string {
	cluster := job.(*rayv1.RayJob).Spec.RayClusterSpec
	parameters := cluster.HeadGroupSpec.RayStartParams
	for _, workers := range cluster.WorkerGroupSpecs {
		if workers.GroupName == group && group != head {
			parameters = workers.RayStartParams
		}
	}
	var fixed []string
	for _, name := range []string{"memory", "object-store-memory"} {
		text, given := parameters[name]
		if bytes, err := strconv.ParseInt(text, 10, 64); err == nil && bytes > 0 {
			parameters[name] = strconv.FormatInt(sizing.ScaleBytes(bytes, big.NewRat(granted, declared)), 10)
		} else if given {
			fixed = append(fixed, name)
		}
	}
	if len(fixed) == 0 {
		return ""
	}
	return fmt.Sprintf("the start parameter %s of %s stays fixed, since it is no plain number of bytes",
		strings.Join(fixed, " and "), group)
}

func (rayJob) Abstain() string {
	if stock.GetConfig().RemoteClusterConfig.Enabled {
		return "plugins.ray.remoteClusterConfig sends Ray jobs to another cluster, whose pods propeller does not watch"
	}
	return ""
}
