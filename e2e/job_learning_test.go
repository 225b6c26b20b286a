package e2e_test

import (
	"slices"
	"strings"
	"testing"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
)

// Under this policy a pod would get less than it declares.
const jobsLearn = "plugins: {oom: {default: 'retries=3,learn=request'}}"

// restartOnceLearnt waits until the store has the success of each group.
func (s site) restartOnceLearnt(t *testing.T, groups int, configs ...string) {
	s.await(t, "the histories", func() bool { return s.storedSuccesses() == groups })
	s.restart(t, configs...)
}

func TestATrainingJobStartsAtTheSizeThatWorked(t *testing.T) {
	t.Parallel()
	for _, kind := range jobKinds {
		t.Run(kind.taskType, func(t *testing.T) {
			t.Parallel()
			s := trainingSite(t, oomJobPlugins)
			workflow := kind.task(t, "learn=request", "NEVER").Workflow()
			first := s.launch(t, cluster.Run{Workflow: workflow, Script: runsUntil(1)})
			first.report(first.member(0, "worker"), kubelet.OOMKilled)
			declared := map[string]string{kind.leader: "100Mi", "worker": "100Mi"}
			grown := map[string]string{kind.leader: "100Mi", "worker": "200Mi"}
			assert.Equal(t, []map[string]string{declared, grown}, first.succeeds().groupSizes())
			assert.Contains(t, first.reasons(), `limits=Resources(mem="200Mi") for worker`)

			s.restartOnceLearnt(t, 2, oomJobPlugins)
			second := s.launch(t, cluster.Run{Workflow: workflow, Script: runsUntil(0)}).succeeds()
			assert.Equal(t, []map[string]string{grown}, second.groupSizes())
			for _, pod := range second.pods() {
				assert.Equal(t, limit(pod.Spec.Containers[0]), request(pod.Pod))
			}
			assert.Contains(t, second.reasons(), "learnt from 1 run")
			assert.Contains(t, s.cli(t, "attempts", second.name), `task worker: requests=Resources(mem="200Mi")`)
			if kind.taskType != "pytorch" {
				return
			}

			s.limitPodsTo(t, v1.ResourceLimitsMemory, "150Mi")
			refused := s.launch(t, cluster.Run{Workflow: workflow, Script: kubelet.Running})
			assert.Equal(t, "100Mi", limit(refused.pod(0).Spec.Containers[0]))
			assert.Contains(t, refused.reasons(), "so the task starts as declared")
		})
	}
}

// The quota holds each pod, and the declared job, but not all of the learnt one.
func TestALearntJobThatAQuotaCannotHoldGoesBack(t *testing.T) {
	t.Parallel()
	s, kind := trainingSite(t, oomJobPlugins), jobKinds[0]
	task := kind.task(t, "learn=raise,retries=1", "NEVER")
	task.Retries = 0
	first := s.launch(t, cluster.Run{Workflow: task.Workflow(), Script: runsUntil(1)})
	first.report(first.member(0, "worker"), kubelet.OOMKilled)
	first.succeeds()
	s.restartOnceLearnt(t, 2, oomJobPlugins, "plugins: {oom: {unschedulable-timeout: 5s}}")

	// The local cluster has no quota controller, so what the pods take stays counted until the test frees it.
	s.setQuota(t, v1.ResourceLimitsMemory, "350Mi", "0")
	second := s.launch(t, cluster.Run{Workflow: task.Workflow(), Script: runsUntil(1)})
	s.await(t, "the learnt size to be taken back",
		func() bool { return strings.Contains(second.reasons(), "Retrying as declared") })
	s.await(t, "the job to finish", func() bool {
		s.setQuota(t, v1.ResourceLimitsMemory, "350Mi", "0")
		return s.Admin.End(second.name) != nil
	})
	sizes := second.succeeds().groupSizes()
	assert.Equal(t, map[string]string{"master": "100Mi", "worker": "100Mi"}, sizes[1])
	assert.Contains(t, second.reasons(), "at no cost to the task's retries")
}

func TestARayJobStartsAtTheSizeThatWorked(t *testing.T) {
	t.Parallel()
	s := raySite(t, jobsLearn)
	first := s.launchRay(t, "")
	first.lose(kubelet.OOMKilled) // The job outlives this one, so it teaches nothing.
	first.raise(strings.ReplaceAll(recorded(t, "ray", "memory-monitor"), "IP: 127.0.0.1",
		"IP: "+first.running(0, "small", 1)[0].Status.PodIP))
	first.finish(1, rayv1.JobStatusSucceeded, "")
	assert.Equal(t, []string{rayAsDeclared, "big=2Gi headgroup=1Gi small=2Gi"}, first.succeeds().limits())

	s.restartOnceLearnt(t, 2, clusterPlugins, jobsLearn)
	second := s.launchRay(t, "")
	second.finish(0, rayv1.JobStatusSucceeded, "")
	assert.Equal(t, []string{"big=1Gi headgroup=1Gi small=2Gi"}, second.succeeds().limits())
}

func TestADaskJobStartsAtTheSizeThatWorked(t *testing.T) {
	t.Parallel()
	s := daskSite(t, jobsLearn)
	first := s.launchDask(t, daskTask(t, 2))
	first.finish(0, recorded(t, "dask", "killed-worker"), kubelet.Succeeded)
	first.finish(1, "", kubelet.Succeeded)
	const grown = "job-runner=1Gi scheduler=1Gi worker=2Gi"
	assert.Equal(t, []string{daskAsDeclared, grown}, first.succeeds().limits())

	s.restartOnceLearnt(t, 3, clusterPlugins, jobsLearn)
	second, more := s.launchDask(t, daskTask(t, 2)), s.launchDask(t, daskTask(t, 3))
	second.finish(0, "", kubelet.Succeeded)
	assert.Equal(t, []string{grown}, second.succeeds().limits())
	assert.Equal(t, "1Gi", limit(more.running(0, "worker", 3)[0].Spec.Containers[0]), "three workers may each need less")
}

// Flyteadmin's limit is the chart's, which Spark's pods are above as declared.
func TestASparkJobStartsAtTheSizeThatWorked(t *testing.T) {
	t.Parallel()
	s := sparkSite(t, jobsLearn)
	launch := func() sparkRun {
		return sparkRun{
			s.launch(t, cluster.Run{Workflow: sparkTask(t).Workflow(), PlatformLimit: "1Gi", Script: kubelet.Running}),
		}
	}
	first := launch()
	first.lose(kubelet.OOMKilled)
	first.finish(0, "executor-oom-killed-on-kubernetes", kubelet.Succeeded)
	first.finish(1, "", kubelet.Succeeded)
	const grown = "driver=1400Mi executor=2800Mi"
	assert.Equal(t, []string{sparkAsDeclared, grown}, first.succeeds().limits())
	assert.Contains(t, first.reasons(), `declare spark_conf={"spark.executor.memory": "2000m"`)

	s.restartOnceLearnt(t, 2, "tasks: {task-plugins: {enabled-plugins: [container, spark]}}", jobsLearn)
	second := launch()
	second.finish(0, "", kubelet.Succeeded)
	assert.Equal(t, []string{grown}, second.succeeds().limits())
}

func TestAJobSaysWhatEachGroupUsed(t *testing.T) {
	t.Parallel()
	s, kind := trainingSite(t, oomJobPlugins), jobKinds[0]
	task := kind.task(t, "learn=raise,scales-with=reads", "NEVER")
	task.Memory = "1Gi"
	e := s.launch(t, cluster.Run{Workflow: task.Workflow(), Script: runsUntil(1)})
	e.member(0, "worker")
	pods := e.podsNow()
	slices.SortFunc(pods, func(a, b v1.Pod) int { return strings.Compare(b.Name, a.Name) }) // The master ends the job.
	for i, peak := range []int{200, 300, 50} {
		e.report(&pods[i], peaksAt(peak))
	}
	assert.Contains(t, e.succeeds().reasons(),
		"In each group's pod that used most, master used 50Mi of 1Gi; worker used 300Mi of 1Gi.")
	assert.Contains(t, e.reasons(), "the size of reads is unknown")
	attempts := s.cli(t, "attempts", e.name)
	assert.Contains(t, attempts, "master 50Mi, worker 300Mi")
	assert.Contains(t, attempts, `task worker: requests=Resources(mem="384Mi"), limits=Resources(mem="384Mi")`)
	assert.Contains(t, s.cli(t, "report"), "worker 2x1Gi, used 300Mi: declare 384Mi")
	s.await(t, "the histories", func() bool { return s.storedSuccesses() == 2 })
	assert.Equal(t, "300Mi", s.history(t)[1].Observations[0].Peak)
}

func TestARunThatNeededALearntLimitIsCounted(t *testing.T) {
	t.Parallel()
	s, kind := trainingSite(t, oomJobPlugins), jobKinds[0]
	job := kind.task(t, "learn=raise", "NEVER").Workflow()
	first := s.launch(t, cluster.Run{Workflow: job, Script: runsUntil(1)})
	first.report(first.member(0, "worker"), kubelet.OOMKilled)
	first.succeeds()
	s.restartOnceLearnt(t, 2, oomJobPlugins)

	for _, workerPeak := range []int{150, 80} { // The job declares 100Mi.
		e := s.launch(t, cluster.Run{Workflow: job, Script: runsUntil(1)})
		e.member(0, "worker")
		pods := e.podsNow()
		slices.SortFunc(pods, func(a, b v1.Pod) int { return strings.Compare(b.Name, a.Name) }) // The master ends the job.
		for i, peak := range []int{50, workerPeak, 50} {
			e.report(&pods[i], peaksAt(peak))
		}
		assert.Contains(t, e.succeeds().reasons(), "learnt from")
		assert.Regexp(t, `needed_learnt_limit_total\{.*\} 1\n`, s.metrics(t))
	}
}
