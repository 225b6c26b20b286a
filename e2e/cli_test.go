package e2e_test

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flyte-oom/flyte-oom/admin"
	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/flow"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
)

// cli runs the flyte-oom binary against the site's admin.
func (s site) cli(t testing.TB, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command(s.Binary("flyte-oom"),
		append(args, "--endpoint", s.Admin.Address(), "--insecure", "-p", "examples", "-d", "development")...)
	cmd.Env, cmd.Stderr = []string{"HOME=" + t.TempDir()}, &stderr
	output, err := cmd.Output()
	require.NoError(t, err, stderr.String())
	require.Empty(t, stderr.String())
	return string(output)
}

func TestRecoverStartsAboveTheOldLimit(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	needs := kubelet.Needs("600Mi")
	limited := flow.Task{Name: "limited", Retries: 5, Policy: "limit=400Mi"}
	for name, c := range map[string]struct {
		step    flow.Step
		node    string
		want    []string
		wantRow string
	}{
		"a task": {
			step: limited.Step(), node: "n1", want: []string{"800Mi"}, wantRow: `n1 +limited +3 +400Mi +grown +OOM`,
		},
		"a subworkflow's task": {
			step: limited.Workflow().Step(), node: "n1-0-n0", want: []string{"800Mi"},
			wantRow: `n1-0-n0 +limited +3 +400Mi +grown +OOM`,
		},
		"a map element": {
			step: flow.Map(limited, 1), node: "n1-0-n0", want: []string{"800Mi"},
			wantRow: `n1\[0\] +limited +3 +400Mi +grown +OOM`,
		},
		"a task with no policy": {
			step: flow.Task{Memory: "400Mi"}.Step(), node: "n1", want: []string{"800Mi"}, wantRow: `n1 +task +400Mi +OOM`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			first := s.launch(t, cluster.Run{
				Workflow:    flow.Sequence(flow.Task{Name: "upstream"}.Step(), c.step),
				Script:      byNode(map[string]kubelet.Script{c.node: needs}),
				Annotations: map[string]string{"team": "genomics"},
			})
			first.fails()
			assert.Regexp(t, c.wantRow, s.cli(t, "attempts", first.name))

			var recovery admin.Recovery
			require.NoError(t, json.Unmarshal([]byte(s.cli(t, "recover", first.name, "--policy", "limit=2Gi", "-o", "json")),
				&recovery))
			second := execution{s, t, recovery.Execution}.succeeds()
			assert.Equal(t, map[string][]string{c.node: c.want}, second.sizesByNode())
			assert.Equal(t, "genomics", second.pod(0).Annotations["team"])
			assert.Contains(t, s.cli(t, "attempts", second.name),
				`requests=Resources(mem="800Mi"), limits=Resources(mem="800Mi")`)
		})
	}
}

func TestAttemptsListsElementsThatAreNodes(t *testing.T) {
	t.Parallel()
	s := newSite(t, "propeller: {array-node-config: {event-version: 1}}")
	e := s.launch(t, cluster.Run{
		Workflow: flow.Sequence(flow.Map(growing, 2)),
		Script:   byNode(map[string]kubelet.Script{"n0-0-n1": kubelet.Needs("200Mi")}),
	})
	assert.Regexp(
		t,
		`n0\[0\] +task +1 +100Mi +declared +SUCCEEDED.*\nn0\[1\] +task +1 +100Mi +declared +OOM.*\nn0\[1\] +task +2 +200Mi +grown +SUCCEEDED`,
		s.cli(t, "attempts", e.succeeds().name),
	)
}
