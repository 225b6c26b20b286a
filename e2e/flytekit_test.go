package e2e_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/flyteorg/flyte/flyteidl/clients/go/coreutils"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/api/resource"

	oomadmin "github.com/flyte-oom/flyte-oom/admin"
	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/flow"
)

func pythonEnv(t *testing.T) []string {
	root, err := filepath.Abs("..")
	require.NoError(t, err)
	bin := filepath.Join(root, ".tools", "python", "bin")
	require.FileExists(t, filepath.Join(bin, "pyflyte"), "run make test-e2e, which installs flytekit")
	return []string{
		"PATH=" + bin + ":" + os.Getenv("PATH"),
		"PYTHONPATH=" + filepath.Join(root, "python", "src") + ":" + filepath.Join(root, "examples"),
		"AWS_EC2_METADATA_DISABLED=true",
	}
}

func packageExamples(t *testing.T, module string) map[string]flow.Workflow {
	return packageIn(t, "../examples", module, "")
}

// packageIn runs pyflyte package, and returns the workflows by name. With a codePath, it packages as for a fast
// registration, and writes the archive of the code there.
func packageIn(t *testing.T, dir, module, codePath string) map[string]flow.Workflow {
	archive := filepath.Join(t.TempDir(), "package.tgz")
	pyflyte := exec.Command("env", "pyflyte", "--pkgs", module, "package", "--image", "example/task:1",
		"--output", archive)
	if codePath != "" {
		pyflyte.Args = append(pyflyte.Args, "--copy", "all", "--in-container-source-path", "/tmp")
	}
	pyflyte.Dir, pyflyte.Env = dir, append(pythonEnv(t), "HOME="+t.TempDir())
	output, err := pyflyte.CombinedOutput()
	require.NoError(t, err, "%s", output)

	file, err := os.Open(archive)
	require.NoError(t, err)
	defer func() { _ = file.Close() }()
	unzipped, err := gzip.NewReader(file)
	require.NoError(t, err)
	var tasks []*core.TaskTemplate
	var specs []*admin.WorkflowSpec
	for entries := tar.NewReader(unzipped); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		require.NoError(t, err)
		content, err := io.ReadAll(entries)
		require.NoError(t, err)
		// The suffix is the number of the resource type.
		switch task, workflow := (&admin.TaskSpec{}), (&admin.WorkflowSpec{}); {
		case strings.HasSuffix(header.Name, ".tar.gz"):
			code, err := gzip.NewReader(bytes.NewReader(content)) // The guest's tar does not look for compression.
			require.NoError(t, err)
			content, err = io.ReadAll(code)
			require.NoError(t, errors.Join(err, os.WriteFile(codePath, content, 0o600)))
		case strings.HasSuffix(header.Name, "_1.pb"):
			require.NoError(t, proto.Unmarshal(content, task))
			require.NoError(t, oomadmin.Validate(&admin.TaskCreateRequest{Spec: task}))
			tasks = append(tasks, task.GetTemplate())
		case strings.HasSuffix(header.Name, "_2.pb"):
			require.NoError(t, proto.Unmarshal(content, workflow))
			require.NoError(t, oomadmin.Validate(&admin.WorkflowCreateRequest{Spec: workflow}))
			specs = append(specs, workflow)
		}
	}
	workflows := map[string]flow.Workflow{}
	for _, spec := range specs {
		workflow := flow.Workflow{Template: spec.GetTemplate(), Subworkflows: spec.GetSubWorkflows(), Tasks: tasks}
		workflows[spec.GetTemplate().GetId().GetName()] = workflow.Registered()
	}
	return workflows
}

func literals(values map[string]any) *core.LiteralMap {
	return coreutils.MustMakeLiteral(values).GetMap()
}

func (e execution) outputs() any {
	content, err := os.ReadFile(e.Path(e.succeeds().end().GetOutputUri()))
	require.NoError(e.t, err)
	outputs := &core.LiteralMap{}
	require.NoError(e.t, proto.Unmarshal(content, outputs))
	values, err := coreutils.ExtractFromLiteral(&core.Literal{Value: &core.Literal_Map{Map: outputs}})
	require.NoError(e.t, err)
	return values
}

func TestFlytekitTasksGrow(t *testing.T) {
	t.Parallel()
	workflows := packageExamples(t, "growing")
	s := idleSite(t, pythonEnv(t)...)
	s.restart(t)
	grown := []string{"300Mi", "600Mi"}
	pipelineInputs := literals(map[string]any{"load_mebibytes": 300, "index_mebibytes": 500})

	t.Run("after a kill and after a MemoryError", func(t *testing.T) {
		e := s.launch(t, cluster.Run{Workflow: workflows["growing.pipeline"], Inputs: pipelineInputs})
		assert.Equal(t, map[string]any{"o0": int64(300), "o1": int64(600)}, e.outputs())
		assert.Equal(t, map[string][]string{"n0": grown, "n1": grown}, e.sizesByNode())
		assert.Contains(t, e.reasons(), "OOMKilled at 300Mi; retrying with 600Mi")
		assert.Contains(t, e.reasons(), "Out-of-memory exception at 300Mi; retrying with 600Mi")
	})
	t.Run("whatever its type", func(t *testing.T) {
		workflow := workflows["growing.custom"]
		require.True(t, slices.ContainsFunc(workflow.Tasks, func(task *core.TaskTemplate) bool {
			return task.GetType() == "in-house"
		}))
		e := s.launch(t, cluster.Run{Workflow: workflow, Inputs: literals(map[string]any{"mebibytes": 300})})
		assert.Equal(t, map[string]any{"o0": int64(300)}, e.outputs())
		assert.Equal(t, grown, e.sizes())
	})
	t.Run("in the large elements of a map", func(t *testing.T) {
		e := s.launch(t, cluster.Run{
			Workflow: workflows["growing.mapped"], Inputs: literals(map[string]any{"sizes": []any{10, 300, 20}}),
		})
		assert.Equal(t, map[string]any{"o0": []any{int64(10), int64(300), int64(20)}}, e.outputs())
		assert.Equal(t, map[string][]string{"n0-0-n0": {"300Mi"}, "n0-0-n1": grown, "n0-0-n2": {"300Mi"}}, e.sizesByNode())
	})
	t.Run("in a dynamic workflow", func(t *testing.T) {
		e := s.launch(t, cluster.Run{
			Workflow: workflows["growing.fan_out"], Inputs: literals(map[string]any{"sizes": []any{10, 300}}),
		})
		// Flyte cannot copy files in a local store, which the dynamic node's last step needs.
		e.end()
		assert.Len(t, e.events(core.TaskExecution_SUCCEEDED), 3)
		assert.Equal(t, []string{"300Mi"}, e.sizesByNode()["n0-0-dn0"])
		assert.Equal(t, grown, e.sizesByNode()["n0-0-dn1"])
	})
	t.Run("by a node override and by an execution override", func(t *testing.T) {
		run := cluster.Run{Workflow: workflows["growing.overridden"], Inputs: literals(map[string]any{"mebibytes": 300})}
		assert.Equal(t, []string{"300Mi", "900Mi"}, s.launch(t, run).succeeds().sizes())
		run.Annotations = policy("factor=2.5")
		assert.Equal(t, []string{"300Mi", "750Mi"}, s.launch(t, run).succeeds().sizes())
	})
}

func TestFitShrinksARealPythonTask(t *testing.T) {
	t.Parallel()
	workflow := packageExamples(t, "learning")["learning.fitted"]
	s := idleSite(t, pythonEnv(t)...)
	s.restart(t)
	run := func(mebibytes int) []string {
		e := s.launch(t, cluster.Run{Workflow: workflow, Inputs: literals(map[string]any{"mebibytes": mebibytes})})
		assert.Equal(t, map[string]any{"o0": int64(mebibytes)}, e.outputs())
		t.Logf("holding %dMi ran at %v", mebibytes, e.sizes())
		return e.sizes()
	}

	// The interpreter takes about 100Mi more.
	assert.Equal(t, []string{"2Gi"}, run(200))
	assert.Len(t, run(200), 1) // This one has gone only part of the way down.
	settled := slices.Concat(run(200), run(200))
	require.Len(t, settled, 2)
	for _, size := range settled {
		quantity := resource.MustParse(size)
		assert.Less(t, quantity.Value(), int64(600<<20))
	}
	assert.Greater(t, len(run(600)), 1)
	assert.Len(t, run(600), 1)
}
