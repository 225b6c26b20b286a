package propeller

import (
	"cmp"

	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine"
	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
	"github.com/flyte-oom/flyte-oom/propeller/internal/follower"
	"github.com/flyte-oom/flyte-oom/propeller/internal/node"
)

// runningPods are those that a source can sample.
func runningPods(work workload.Workload) (pods []follower.Pod) {
	for _, member := range work.Pods {
		if pod := member.Pod; member.MemberState == workload.Live && pod.Status.Phase == v1.PodRunning {
			pods = append(pods, follower.Pod{
				Name: pod.Name, Group: member.Group, Primary: member.Primary, Created: pod.CreationTimestamp.Time,
			})
		}
	}
	return pods
}

// measure finds what each group of an attempt that has ended has used. The pods' own reports replace the samples.
func (r *round) measure() map[string]sizing.Use {
	uses := r.plugin.follower.UsesOf(node.PodName(r.node.Task))
	for _, set := range r.workload.Sets {
		if own := reportedBy(set, r.workload.Pods); own.Peak.Bytes > 0 {
			uses[set.Name] = sizing.Use{Peak: own.Peak, MeanCPU: cmp.Or(own.MeanCPU, uses[set.Name].MeanCPU)}
		}
	}
	if failure := r.plugin.follower.Failure(); failure != "" && len(uses) == 0 && r.plugin.sampler == nil &&
		engine.LearnsRequest(r.policy) {
		r.remarks = append(r.remarks, "this run has no peak, since "+failure)
	}
	return uses
}

// reportedBy is the use of the set's pod that has reported most. It is zero unless they all have reported.
func reportedBy(set workload.PodSet, pods []workload.Member) (most sizing.Use) {
	reports := 0
	for _, member := range pods {
		peak := diagnose.Peak(member.Pod, member.Primary)
		if member.Group != set.Name || member.MemberState != workload.Live || peak == 0 {
			continue
		}
		reports++
		if peak > most.Peak.Bytes {
			most.Peak = sizing.Peak{Bytes: peak, Source: sizing.Reported}
			most.MeanCPU = diagnose.MeanCPU(member.Pod, member.Primary)
		}
	}
	if reports < set.Replicas {
		return sizing.Use{}
	}
	return most
}
