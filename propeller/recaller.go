package propeller

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine"
	"github.com/flyte-oom/flyte-oom/internal/engine/learn"
	"github.com/flyte-oom/flyte-oom/internal/engine/placement"
	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
	"github.com/flyte-oom/flyte-oom/internal/history"
	"github.com/flyte-oom/flyte-oom/internal/usage"
	"github.com/flyte-oom/flyte-oom/propeller/internal/floors"
	"github.com/flyte-oom/flyte-oom/propeller/internal/learning"
	"github.com/flyte-oom/flyte-oom/propeller/internal/report"
	"github.com/flyte-oom/flyte-oom/propeller/internal/sampler"
)

// recaller connects a round to other executions of its task.
type recaller struct{ *round }

func (r recaller) Recall(ctx context.Context, declared sizing.Sizes) engine.Past {
	recovered, note := r.recovered()
	past := engine.Past{Recovered: recovered, Notes: []string{note}}
	if r.policy.GetResize() && r.plugin.whyNoResize != "" {
		past.Notes = append(past.Notes, r.plugin.whyNoResize)
	}
	if r.policy.GetLearnCpu() && !engine.LearnsRequest(r.policy) {
		past.Notes = append(past.Notes, "learn-cpu has no effect without learn=request")
	}
	if !learn.Enabled(r.policy) {
		if len(r.policy.GetScalesWith().GetValues()) > 0 {
			past.Notes = append(past.Notes, "scales-with has no effect without learn=request, raise or fit")
		}
		return past
	}
	primaries := slices.DeleteFunc(declared.Of(sizing.Memory).IDs(), func(id sizing.ContainerID) bool {
		return id.Name != "" || declared[id].Limit == 0
	})
	if len(primaries) == 0 {
		past.Notes = append(past.Notes, "learn needs a memory limit on the primary container, so the task starts as declared")
		return past
	}
	input, unknown := r.input(ctx)
	past.Histories, past.Notes = engine.Histories{}, append(past.Notes, unknown)
	for _, id := range primaries {
		task := r.history(id.Group, declared[id].Limit)
		var known learn.History
		if r.node.Launching() || r.workload.Gone() || r.isJob() {
			known = task.Recall(ctx, input)
		} else {
			known = task.Cached(input) // A running pod asks in every round.
		}
		if id == sizing.Primary && engine.LearnsRequest(r.policy) {
			known.Running = r.plugin.follower.Running(r.key(declared[id].Limit))
			r.addRequests(ctx, &past)
		}
		past.Histories[id] = known
	}
	return past
}

// addRequests adds what learn=request needs.
func (r recaller) addRequests(ctx context.Context, past *engine.Past) {
	work := r.asBuilt()
	metadata := r.node.Task.TaskExecutionMetadata()
	past.Floor = r.plugin.floors.Of(ctx, floors.Question{
		Namespace: metadata.GetNamespace(), AboutCPU: engine.LearnsCPU(r.policy),
	}, metadata.GetLabels(), work.PrimaryPod())
	past.DeclaredCPU = workload.CPURequest(work.Primary())
	past.LeastCPU = past.Floor.CPU.RequestFor(work.Primary().Resources.Limits.Cpu().MilliValue())
	past.PodHasDeadline = work.PrimaryPod().Spec.ActiveDeadlineSeconds != nil
	past.WhyNoSamples = r.plugin.follower.Failure()
}

// asBuilt is the workload before the cluster has changed it, if this round has built it.
func (r recaller) asBuilt() workload.Workload {
	if r.drafted.Gone() {
		return r.workload
	}
	return r.drafted
}

// history is that of a group whose primary container declares the limit. A task that is one pod has the group "".
func (r recaller) history(group string, declared int64) learning.Task {
	key := r.key(declared)
	for _, set := range r.asBuilt().Sets {
		if set.Name == group {
			key.Group, key.Replicas = group, set.Replicas
		}
	}
	return r.plugin.histories.Of(r.node.Task.DataStore(), key)
}

func (r recaller) run(ctx context.Context, summary report.Summary) learning.Run {
	input, _ := r.input(ctx)
	return learning.Run{ID: summary.AttemptID(), IsRetry: r.node.Attempt > 0, At: r.now, Input: input}
}

// teach adds the round's lesson to the history, and a sampled peak once Prometheus has given one.
func (r recaller) teach(ctx context.Context, summary report.Summary) {
	for group, lesson := range summary.GroupLessons {
		r.history(group, r.drafted.Sizes()[sizing.ContainerID{Group: group}].Limit).Remember(r.run(ctx, summary), lesson)
	}
	declared := summary.Launched.Declared.Limit
	unmeasured := summary.Success != nil && r.plugin.sampler != nil &&
		(!summary.Success.Peak.IsExact() || (summary.Success.MeanCPU == 0 && engine.LearnsCPU(r.policy)))
	if (summary.Lesson == nil && !unmeasured) || !r.learns() || declared <= 0 {
		return
	}
	known, run := r.history("", declared), r.run(ctx, summary)
	if summary.Success != nil {
		if earlier := summary.Success.EarlierLesson(); earlier != nil {
			known.Remember(learning.Run{ID: run.ID + "/suspect", At: run.At, Input: run.Input}, *earlier)
		}
	}
	if summary.Lesson != nil {
		known.Remember(run, *summary.Lesson)
	}
	if !unmeasured {
		return
	}
	pod := r.workload.PrimaryPod()
	success := *summary.Success
	ran := placement.ReadWait(pod)
	r.plugin.sampler.Ask(sampler.Request{
		Container: usage.Container{Namespace: pod.Namespace, Pod: pod.Name, Name: r.workload.Primary().Name},
		Started:   cmp.Or(ran.Started, r.now),
		Ended:     ran.Ended,
		Found: func(peak usage.Peak) {
			if !success.Peak.IsExact() {
				success.Peak = sizing.Peak{Bytes: peak.Bytes, Source: sizing.Prometheus}
			}
			success.MeanCPU = cmp.Or(success.MeanCPU, peak.MeanCPU())
			if lesson := success.Lesson(); lesson != nil {
				known.Remember(run, *lesson)
			}
		},
	})
}

func (r recaller) key(declared int64) history.Key {
	return history.Key{
		Project: r.scope.Project, Domain: r.scope.Domain, Task: r.template.GetId().GetName(), Declared: declared,
	}
}

// input is unknown unless the policy has scales-with. The note says why it is unknown all the same.
func (r recaller) input(ctx context.Context) (input learn.Input, note string) {
	names := r.policy.GetScalesWith().GetValues()
	if len(names) == 0 {
		return input, ""
	}
	task := r.node.Task
	input, err := r.plugin.inputs.Measure(ctx, r.node.RunID(), names, task.InputReader(), task.DataStore())
	if err != nil {
		note = fmt.Sprintf("the task starts with no less than it declares, since the size of %s is unknown: %v",
			strings.Join(names, " and "), err)
	}
	return input, note
}

// recovered returns the sizes that killed this node in the execution that is being recovered.
func (r recaller) recovered() (sizes map[string]string, note string) {
	text := r.node.Task.TaskExecutionMetadata().GetAnnotations()[idl.KilledAtKey]
	if text == "" {
		return nil, ""
	}
	if !r.settings.AllowUserPolicy {
		return nil, "the sizes from the recovered execution are ignored, since plugins.oom.allow-user-policy is false"
	}
	all, err := idl.ParseKilledAt(text)
	if err != nil {
		return nil, err.Error() + "; going on without it"
	}
	return all[r.template.GetId().GetName()][r.node.KilledAtKey()], ""
}
