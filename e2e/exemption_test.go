package e2e_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/flow"
	"github.com/flyte-oom/flyte-oom/e2e/internal/kubelet"
)

// flytekit registers a mapped task under another name.
func TestAnExemptTaskRunsOnceInAMap(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "mail.py"), []byte(`
from flytekit import map_task, task

@task
def send_mail(x: int) -> None: ...

mapped = map_task(send_mail)
`), 0o600))
	python := exec.Command("env", "python", "-c", "import mail; print(mail.send_mail.name, mail.mapped.name)")
	python.Dir, python.Env = dir, append(pythonEnv(t), "HOME="+dir)
	output, err := python.Output()
	require.NoError(t, err)
	names := strings.Fields(string(output))

	s := newSite(
		t,
		`plugins: {oom: {default: retries=3, overrides: [{task: ["billing.*", "*.send_mail"], default: "retries=0,learn=off"}]}}`,
	)
	for name, workflow := range map[string]flow.Workflow{
		names[0]: flow.Task{Name: names[0]}.Workflow(), names[1]: shapes["element"](flow.Task{Name: names[1]}),
	} {
		e := s.launch(t, cluster.Run{Workflow: workflow, Script: kubelet.OOMKilled})
		e.fails()
		assert.Equal(t, []string{"100Mi"}, e.sizes(), name)
	}
}
