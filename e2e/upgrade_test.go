//go:build upgrade

package e2e_test

import (
	"cmp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/flow"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine/learn"
)

// cut is a run that the last release starts, and today's propeller finishes.
type cut struct {
	task flow.Task
	// history is the peak in Mi of the task's earlier runs, or zero.
	history int64
	// before ends the attempts under the old release. The last one is left running or waiting.
	before []kubelet.Script
	// reach takes that attempt further. It may be nil.
	reach func(running)
	// ends is how it ends after the upgrade, or nil if it is to be ended by the plugin or has no pod.
	ends  kubelet.Script
	sizes []string
}

func cuts() map[string]cut {
	scripts := func(all ...kubelet.Script) []kubelet.Script { return all }
	resized := func(r running) {
		r.await(r.t, "the pod to run", func() bool { return r.now().Status.Phase == v1.PodRunning })
		r.holds(180, 0)
		r.growsTo("400Mi")
	}
	return map[string]cut{
		"running": {
			task: flow.Task{Policy: "retries=2"}, before: scripts(kubelet.OOMKilled, kubelet.Running),
			ends: kubelet.OOMKilled, sizes: []string{"100Mi", "200Mi", "400Mi"},
		},
		"delay": {
			task: flow.Task{Policy: "retries=1,delay=45s"}, before: scripts(kubelet.OOMKilled),
			reach: func(r running) {
				r.await(r.t, "the delay", func() bool {
					return strings.Contains(r.comparable(r.Admin.TaskEvents(r.name)), "retrying with 200Mi")
				})
			},
			sizes: []string{"100Mi", "200Mi"},
		},
		// With no retry of its own, it finishes only if the plugin pays for the error.
		"free-try": {
			task: flow.Task{Memory: "2Gi", Policy: "learn=fit,retries=1"}, history: 300, before: scripts(kubelet.Running),
			ends: kubelet.Crashed, sizes: []string{"341Mi", "2Gi"},
		},
		"after-a-free-try": {
			task: flow.Task{Memory: "2Gi", Policy: "learn=fit,retries=1"}, history: 300,
			before: scripts(kubelet.OOMKilled, kubelet.Running),
			ends:   kubelet.OOMKilled, sizes: []string{"341Mi", "2Gi", "4Gi"},
		},
		// Its request is 1Mi below the declared one, and its stamp says "lowered".
		"lowerable": {
			task: flow.Task{Memory: "2Gi", Policy: "learn=request,retries=1"}, before: scripts(kubelet.Running),
			ends: kubelet.OOMKilled, sizes: []string{"2Gi", "4Gi"},
		},
		"lowered": {
			task: flow.Task{Memory: "2Gi", Policy: "learn=request,retries=1"}, history: 300, before: scripts(kubelet.Running),
			ends: evicted, sizes: []string{"2Gi", "2Gi"},
		},
		"larger-free-try": {
			task: flow.Task{Policy: "learn=raise,retries=1"}, history: 300, before: scripts(kubelet.Running),
			ends: kubelet.OOMKilled, sizes: []string{"341Mi", "400Mi"},
		},
		"guess": {
			task: flow.Task{Policy: "factor=2"}, before: scripts(evicted, unschedulable),
			sizes: []string{"100Mi", "300Mi", "100Mi"},
		},
		"resize": {
			task: flow.Task{Memory: "200Mi", Policy: "resize=true,retries=1"}, before: scripts(kubelet.Running), reach: resized,
			ends: kubelet.OOMKilled, sizes: []string{"200Mi", "800Mi"},
		},
		"carried-size": {
			task: flow.Task{Memory: "200Mi", Policy: "resize=true"}, before: scripts(kubelet.Running, unschedulable),
			reach: func(r running) {
				resized(r)
				r.report(r.now(), kubelet.Preempted)
			},
			sizes: []string{"200Mi", "400Mi", "200Mi"},
		},
	}
}

func TestUpgradeFromTheLastRelease(t *testing.T) {
	s := idleSite(t)
	prometheus := usePrometheus(s.prometheus(t).URL)
	s.PropellerBinary = "flytepropeller-released"
	s.restart(t, stockOnly)
	// Its counter has 3 bits, which hold its four attempts and three system retries, and one attempt more.
	narrow := s.launch(t, cluster.Run{
		Workflow: shapes["element"](flow.Task{Name: "narrow", Retries: 3, Policy: "retries=3"}),
		Script:   inTurn(kubelet.Running, kubelet.Preempted, kubelet.Preempted, kubelet.Preempted, kubelet.OOMKilled),
	})
	narrow.pod(0)
	s.restart(t, prometheus)

	started := map[string]running{}
	for name, c := range cuts() {
		for shape, workflow := range shapes {
			c.task.Name = name + "-" + shape
			if c.history > 0 {
				seen := learn.Observation{
					Outcome: learn.Succeeded,
					Size:    2048 * idl.Mi,
					Peak:    sizing.Peak{Bytes: c.history * idl.Mi, Source: sizing.Reported},
				}
				s.writeHistory(t, c.task.Name, idl.MemoryBytes(cmp.Or(c.task.Memory, "100Mi")),
					slices.Repeat([]learn.Observation{seen}, 5)...)
			}
			script := inTurn(append(slices.Clip(c.before), kubelet.Succeeded)...)
			started[c.task.Name] = running{s.launch(t, cluster.Run{Workflow: workflow(c.task), Script: script})}
		}
	}
	each := func(do func(name string, c cut, r running)) {
		for name, c := range cuts() {
			for shape := range shapes {
				do(name+"-"+shape, c, started[name+"-"+shape])
			}
		}
	}
	each(func(_ string, c cut, r running) {
		if c.reach != nil {
			c.reach(r)
		}
		r.pod(len(c.before) - 1)
	})
	each(func(name string, c cut, r running) {
		require.Len(t, r.pods(), len(c.before), "%s is not at its cut", name)
	})

	s.PropellerBinary = ""
	s.restart(t, prometheus, "plugins: {oom: {unschedulable-timeout: 10s}}")
	each(func(_ string, c cut, r running) {
		if c.ends != nil {
			pod, err := s.Kube.CoreV1().Pods(s.Namespace).Get(t.Context(), r.pod(len(c.before)-1).Name, metav1.GetOptions{})
			require.NoError(t, err)
			r.report(pod, c.ends)
		}
	})
	each(func(name string, c cut, r running) {
		t.Run(name, func(t *testing.T) {
			r.t = t
			assert.Equal(t, c.sizes, r.succeeds().sizes())
			assert.NotContains(t, r.reasons(), "unreadable")
		})
	})
	narrow.report(&narrow.podsNow()[0], kubelet.OOMKilled)
	assert.Contains(t, narrow.fails().GetMessage(), "no retries are left")
	assert.Len(t, narrow.pods(), 1<<3, "a map that began with a narrow counter fills it, and does not overflow it")
	for shape := range shapes {
		pods := started["delay-"+shape].pods()
		assert.Greater(t, pods[1].Seen.Sub(pods[0].Reported), 44*time.Second, "the delay is kept")
	}
}

func TestUpgradeCanBeRolledBackWithItsGrownSizes(t *testing.T) {
	s := newSite(t)
	started, ahead := map[string]execution{}, map[string]execution{}
	for shape, workflow := range shapes {
		started[shape] = s.launch(t, cluster.Run{
			Workflow: workflow(writing),
			Script:   inTurn(kubelet.OOMKilled, kubelet.OutOfDisk, kubelet.Pending, kubelet.Succeeded),
		})
		name := "ahead-" + shape
		s.writeHistory(t, name, 100*idl.Mi, learn.Observation{Outcome: learn.Succeeded, Size: 300 * idl.Mi})
		ahead[shape] = s.launch(t, cluster.Run{
			Workflow: workflow(flow.Task{Name: name, Policy: "retries=3,learn=raise,sigkill=true"}),
			Script:   inTurn(sigkilled, kubelet.Pending, kubelet.Succeeded),
		})
		ahead[shape].pod(1)
		started[shape].pod(2)
	}
	s.PropellerBinary = "flytepropeller-released"
	s.restart(t)
	for shape, e := range started {
		e.report(e.pod(2), kubelet.OOMKilled)
		assert.Equal(t, []string{"100Mi+1Gi", "200Mi+1Gi", "200Mi+2Gi", "400Mi+2Gi"}, e.succeeds().disks(), shape)
		assert.NotContains(t, e.reasons(), "unreadable")
		ahead[shape].report(ahead[shape].pod(1), kubelet.Preempted)
		assert.Equal(t, []string{"300Mi", "400Mi", "400Mi"}, ahead[shape].succeeds().sizes(), shape)
	}
}

func TestUpgradeLeavesHistoriesThatTheLastReleasePassesOver(t *testing.T) {
	s, kind := trainingSite(t, oomJobPlugins), jobKinds[0]
	job := kind.task(t, "learn=raise", "NEVER").Workflow()
	first := s.launch(t, cluster.Run{Workflow: job, Script: runsUntil(1)})
	first.report(first.member(0, "worker"), kubelet.OOMKilled)
	first.succeeds()
	s.restartOnceLearnt(t, 2)
	task := flow.Task{Name: "evicted", Memory: "1Gi", Policy: "retries=1,learn=request"}
	for _, script := range []kubelet.Script{peaksAt(100), inTurn(kubelet.Evicted("900Mi"), peaksAt(100))} {
		s.launch(t, cluster.Run{Workflow: task.Workflow(), Script: script}).succeeds()
	}
	s.PropellerBinary = "flytepropeller-released"
	s.restartOnceLearnt(t, 4, "tasks: {task-plugins: {enabled-plugins: [oom-pod, oom-pytorch]}}")

	require.Len(t, s.history(t), 3)
	known := s.historyBy(t, "flyte-oom-released")
	require.Len(t, known, 1)
	assert.Len(t, known[0].Observations, 2)
	assert.Equal(t, []map[string]string{{"master": "100Mi", "worker": "100Mi"}},
		s.launch(t, cluster.Run{Workflow: job, Script: runsUntil(0)}).succeeds().groupSizes())
	assert.Contains(t, s.launch(t, cluster.Run{Workflow: task.Workflow(), Script: peaksAt(100)}).succeeds().reasons(),
		"learnt from")
}
