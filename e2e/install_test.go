package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/flow"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
)

// chartPlugins is what both charts of v1.16.8 render, with room for a site's own additions.
const chartPlugins = `
tasks:
  task-plugins:
    enabled-plugins: [container, sidecar, k8s-array, connector-service, echo%s]
    default-for-task-types: {container: container, sidecar: sidecar, container_array: k8s-array}
plugins: {oom: {default: retries=3}}
`

func (s site) assertGrows(t *testing.T) {
	for shape, workflow := range shapes {
		e := s.launch(t, cluster.Run{Workflow: workflow(flow.Task{}), Script: kubelet.Needs("200Mi")})
		assert.Equal(t, []string{"100Mi", "200Mi"}, e.succeeds().sizes(), shape)
	}
}

func TestTheChartsListGrowsATaskAMapAndAJob(t *testing.T) {
	t.Parallel()
	s := trainingSite(t, fmt.Sprintf(chartPlugins, ", pytorch"))
	s.assertGrows(t)

	e := s.launch(t, cluster.Run{Workflow: jobKinds[0].task(t, "", "NEVER").Workflow(), Script: runsUntil(1)})
	e.report(e.member(0, "worker"), kubelet.OOMKilled)
	assert.Equal(t, map[string]string{"master": "100Mi", "worker": "200Mi"}, e.succeeds().groupSizes()[1])

	e = s.launch(t, cluster.Run{Workflow: flow.Task{}.Workflow(), Script: kubelet.Needs("200Mi"), Plugin: "container"})
	e.fails()
	assert.Equal(t, []string{"100Mi"}, e.sizes(), "a plugin override returns a project to Flyte's plugin")
}

func TestOverridesRollOutToOneProject(t *testing.T) {
	t.Parallel()
	s := newSite(t, fmt.Sprintf(chartPlugins, ""),
		"plugins: {oom: {mode: disabled, overrides: [{project: examples, mode: enforce}]}}")
	s.assertGrows(t)
	s.launch(t, cluster.Run{Workflow: flow.Task{}.Workflow(), Script: kubelet.Needs("200Mi"), Project: "other"}).fails()
}

func TestAReloadOnAStandbyChangesNothing(t *testing.T) {
	t.Parallel()
	// With no defaults in the file, a reload resets the list and keeps ours.
	const plugins = "tasks: {task-plugins: {enabled-plugins: [container, sidecar]}}\nlogger: {level: 4}\n"
	s := idleSite(t)
	leases := s.Kube.CoordinationV1().Leases(s.Namespace)
	_, err := leases.Create(t.Context(), &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: "leader"},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: ptr.To("another"), LeaseDurationSeconds: ptr.To[int32](3600)},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	s.restart(t, plugins, fmt.Sprintf("propeller: {leader-election: {enabled: true, lock-config-map: {name: leader, "+
		"namespace: %s}}}", s.Namespace))

	for reload := 1; reload <= 2; reload++ {
		before := strings.Count(s.Propeller.Log(), "Refreshed config")
		require.NoError(t, s.Rewrite(0, fmt.Sprint(plugins, "# ", reload)))
		s.await(t, "the reload", func() bool { return strings.Count(s.Propeller.Log(), "Refreshed config") > before })
	}
	require.NotContains(t, s.Propeller.Log(), "Loading Plugin", "a standby has loaded no plugin")
	require.NoError(t, leases.Delete(t.Context(), "leader", metav1.DeleteOptions{}))
	e := s.launch(t, cluster.Run{Workflow: flow.Task{Policy: "retries=1"}.Workflow(), Script: kubelet.Needs("200Mi")})
	assert.Equal(t, []string{"100Mi", "200Mi"}, e.succeeds().sizes())
	assert.Contains(t, s.Propeller.Log(), "Loading Plugin")
}

func TestAMapIsWideRightAfterAReload(t *testing.T) {
	t.Parallel()
	const config = "propeller: {node-config: {max-node-retries-system-failures: 3}}\nlogger: {level: 4}\n"
	s := newSite(t, config)
	for reload := range 4 {
		before := strings.Count(s.Propeller.Log(), "Refreshed config")
		require.NoError(t, s.Rewrite(0, fmt.Sprint(config, "# ", reload)))
		s.await(t, "the reload", func() bool { return strings.Count(s.Propeller.Log(), "Refreshed config") > before })
		e := s.launch(t, cluster.Run{
			Workflow: shapes["element"](flow.Task{Policy: "retries=9,factor=1.1"}), Script: kubelet.OOMKilled,
		})
		e.fails()
		assert.Len(t, e.pods(), 10)
	}
}

// standInFlyte outlives a SIGTERM, as Flyte's single binary does.
const standInFlyte = `#!/bin/sh
trap '' TERM
tr '\0' '\n' </proc/$$/environ >"$0.env"
exec sleep 600
`

func TestTheEntryPointEndsAllItsChildren(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		victim   string
		signal   syscall.Signal
		exitCode int
	}{
		"on SIGTERM":          {victim: "entry point", signal: syscall.SIGTERM, exitCode: 0},
		"when flyte dies":     {victim: "flyte", signal: syscall.SIGKILL, exitCode: 1},
		"when propeller dies": {victim: "propeller", signal: syscall.SIGKILL, exitCode: 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, fmt.Sprintf(chartPlugins, ""))
			s.Propeller.Kill()
			s.launch(t, cluster.Run{Workflow: flow.Task{}.Workflow(), Script: kubelet.Succeeded})
			flyte := filepath.Join(t.TempDir(), "flyte")
			require.NoError(t, os.WriteFile(flyte, []byte(standInFlyte), 0o700))
			entry := exec.Command(s.Binary("flytepropeller"), "start", "--config", s.ConfigFiles())
			entry.Env = []string{"PATH=" + filepath.Dir(flyte) + ":" + os.Getenv("PATH"), "AWS_EC2_METADATA_DISABLED=true"}
			require.NoError(t, entry.Start())
			t.Cleanup(func() { _ = entry.Process.Signal(syscall.SIGTERM) })

			var env []byte
			require.Eventually(t, func() bool {
				env, _ = os.ReadFile(flyte + ".env")
				_, err := s.Metrics(t.Context())
				return len(env) > 0 && err == nil
			}, patience, 50*time.Millisecond)
			assertServesMetricsOf(t, s, string(env))

			pids := map[string]int{"entry point": entry.Process.Pid}
			for _, child := range childrenOf(t, entry.Process.Pid) {
				program, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", child))
				pids[map[bool]string{true: "propeller", false: "flyte"}[filepath.Base(program) == "flytepropeller"]] = child
			}
			require.Len(t, pids, 3)
			require.NoError(t, syscall.Kill(pids[c.victim], c.signal))
			_ = entry.Wait()
			assert.Equal(t, c.exitCode, entry.ProcessState.ExitCode())
			for who, pid := range pids {
				assert.ErrorIs(t, syscall.Kill(pid, 0), syscall.ESRCH, who)
			}
		})
	}
}

func TestTheEntryPointIsFlytesOwnWherePropellerIsDisabled(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/flyte", []byte("#!/bin/sh\necho \"flyte $*\"; exit 7\n"), 0o700))
	require.NoError(t, os.WriteFile(dir+"/0.yaml", []byte("flyte: {propeller: {disabled: true}}"), 0o600))
	require.NoError(t, os.WriteFile(dir+"/1.yaml", []byte("propeller: {kube-config: /dev/null}"), 0o600))
	entry := exec.Command(local.Binary("flytepropeller"), "start", "--config", dir+"/*.yaml")
	entry.Env = []string{"PATH=" + dir, "AWS_EC2_METADATA_DISABLED=true"}
	output, _ := entry.Output()
	assert.Equal(t, 7, entry.ProcessState.ExitCode())
	assert.Equal(t, "flyte start --config "+dir+"/*.yaml\n", string(output))
}

// assertServesMetricsOf answers in the place of the stand-in, on the port that its environment names.
func assertServesMetricsOf(t *testing.T, s site, env string) {
	_, rest, _ := strings.Cut(env, "PROPELLER.PROF_PORT=")
	port, _, _ := strings.Cut(rest, "\n")
	server := &http.Server{Addr: "127.0.0.1:" + port,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = fmt.Fprint(w, "flyte:admin:calls 7\ngo_goroutines 0\nflyte:propeller:flyte_oom_unused:rounds 0\n")
		})}
	go func() { _ = server.ListenAndServe() }()
	defer func() { _ = server.Close() }()
	singleBinaryLabels := regexp.MustCompile(`flyte:propeller:.*app_name=.*runtime_version=`)
	require.Eventually(t, func() bool {
		page := s.metrics(t)
		return strings.Contains(page, "\nflyte:admin:calls 7\n") && singleBinaryLabels.MatchString(page)
	}, patience, 50*time.Millisecond)
	assert.NotRegexp(t, `go_goroutines 0\n|flyte_oom_unused`, s.metrics(t))
}

func childrenOf(t *testing.T, pid int) (children []int) {
	processes, err := procfs.AllProcs()
	require.NoError(t, err)
	for _, process := range processes {
		if stat, err := process.Stat(); err == nil && stat.PPID == pid {
			children = append(children, process.PID)
		}
	}
	return children
}
