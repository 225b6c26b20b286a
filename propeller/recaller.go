package propeller

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine"
	"github.com/flyte-oom/flyte-oom/internal/engine/learn"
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
	switch limit := declared[sizing.Primary].Limit; {
	case !learn.Enabled(r.policy):
		if len(r.policy.GetScalesWith().GetValues()) > 0 {
			past.Notes = append(past.Notes, "scales-with has no effect without learn=request, raise or fit")
		}
	case r.isJob():
		input, _ := r.input(ctx)
		past.Groups = map[string]learn.History{}
		for group, known := range r.groupHistories(declared) {
			past.Groups[group] = known.Recall(ctx, input)
		}
	case limit == 0:
		past.Notes = append(past.Notes, "learn needs a memory limit on the primary container, so the task starts as declared")
	default:
		input, unknown := r.input(ctx)
		if r.node.Launching() || r.workload.Gone() {
			past.History = ptr.To(r.history(limit).Recall(ctx, input))
		} else {
			past.History = ptr.To(r.history(limit).Cached(input))
		}
		past.Notes = append(past.Notes, unknown)
		if engine.LearnsRequest(r.policy) {
			r.addRequests(ctx, &past, limit)
		}
	}
	return past
}

// addRequests adds what learn=request needs.
func (r recaller) addRequests(ctx context.Context, past *engine.Past, declared int64) {
	work := r.asBuilt()
	metadata := r.node.Task.TaskExecutionMetadata()
	past.Floor = r.plugin.floors.Of(ctx, floors.Question{
		Namespace: metadata.GetNamespace(), AboutCPU: engine.LearnsCPU(r.policy),
	}, metadata.GetLabels(), work.PrimaryPod())
	past.DeclaredCPU, past.LeastCPU = workload.CPURequest(work.Primary()), past.Floor.CPURequestFor(work.Primary())
	past.PodHasDeadline = work.PrimaryPod().Spec.ActiveDeadlineSeconds != nil
	past.History.Running = r.plugin.follower.Running(r.key(declared))
	past.WhyNoSamples = r.plugin.follower.Failure()
}

// asBuilt is the workload before the cluster has changed it, if this round has built it.
func (r recaller) asBuilt() workload.Workload {
	if r.drafted.Gone() {
		return r.workload
	}
	return r.drafted
}

// groupHistories has that of each group of the job that declares a limit.
func (r recaller) groupHistories(declared sizing.Sizes) map[string]learning.Task {
	histories := map[string]learning.Task{}
	for _, set := range r.asBuilt().Sets {
		if key := r.key(declared[sizing.ContainerID{Group: set.Name}].Limit); key.Declared > 0 {
			key.Group, key.Replicas = set.Name, set.Replicas
			histories[set.Name] = r.plugin.histories.Of(r.node.Task.DataStore(), key)
		}
	}
	return histories
}

func (r recaller) run(ctx context.Context, summary report.Summary) learning.Run {
	input, _ := r.input(ctx)
	return learning.Run{ID: summary.AttemptID(), IsRetry: r.node.Attempt > 0, At: r.now, Input: input}
}

// teach adds the round's lesson to the history, and a sampled peak once Prometheus has given one.
func (r recaller) teach(ctx context.Context, summary report.Summary) {
	for group, lesson := range summary.GroupLessons {
		r.groupHistories(r.drafted.Sizes())[group].Remember(r.run(ctx, summary), lesson)
	}
	declared := summary.Launched.Declared.Limit
	unmeasured := summary.Success != nil && r.plugin.sampler != nil &&
		(!summary.Success.Peak.IsExact() || (summary.Success.MeanCPU == 0 && engine.LearnsCPU(r.policy)))
	if (summary.Lesson == nil && !unmeasured) || !r.learns() || declared <= 0 {
		return
	}
	known, run := r.history(declared), r.run(ctx, summary)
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
	started, ended := workload.Ran(pod)
	r.plugin.sampler.Ask(sampler.Request{
		Container: usage.Container{Namespace: pod.Namespace, Pod: pod.Name, Name: r.workload.Primary().Name},
		Started:   cmp.Or(started, r.now),
		Ended:     ended,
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

// history is that of the task at a declared size.
func (r recaller) history(declared int64) learning.Task {
	return r.plugin.histories.Of(r.node.Task.DataStore(), r.key(declared))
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
