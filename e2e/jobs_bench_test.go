package e2e_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
)

// BenchmarkManyJobs has the training operator delete a killed worker while 3,000 other jobs run. The job must still
// grow.
func BenchmarkManyJobs(b *testing.B) {
	const others, waiting, podsPerJob = 3000, 50, 3
	ctx, idle, end := siteForOneRun(b)
	defer end()
	s, kind := site{idle}, jobKinds[0]
	require.NoError(b, installTrainingOperator())
	s.restart(b, oomJobPlugins, periodicPass)
	defer s.startTrainingOperator(b).Kill()

	run := cluster.Run{Workflow: kind.task(b, "retries=1", "ON_FAILURE").Workflow(), Script: runsUntil(1)}
	// Flyte fails a job that the operator has not looked at within a minute, so few may wait for it at once.
	for i := range others + waiting {
		if run.Name = fmt.Sprint("other", i); i < others {
			require.NoError(b, s.Launch(ctx, run))
		}
		if earlier := fmt.Sprint("other", i-waiting); i >= waiting {
			s.await(b, "the pods of "+earlier, func() bool { return len(s.Node.Pods(earlier)) == podsPerJob })
		}
	}

	run.Name = "killed"
	e := s.launch(b, run)
	victim, leader, start := e.member(0, "worker"), e.member(0, kind.leader), time.Now()
	e.report(victim, kubelet.OOMKilled)
	s.await(b, "the operator to replace the worker", func() bool { return len(e.pods()) > podsPerJob })
	e.report(leader, kubelet.Crashed)
	require.Equal(b, map[string]string{kind.leader: "100Mi", "worker": "200Mi"}, e.succeeds().groupSizes()[1])
	took := time.Since(start)

	running, err := s.Kube.CoreV1().Pods(s.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "status.phase=Running"})
	require.NoError(b, err)
	require.GreaterOrEqual(b, len(running.Items), others*podsPerJob)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(took.Seconds(), "kill-to-success-s")
}
