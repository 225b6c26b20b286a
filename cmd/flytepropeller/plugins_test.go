package main

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

// The CLI gets the registry as a file, since importing the plugins would put all of propeller into it.
func TestCheckKnowsEachPlugin(t *testing.T) {
	const path = "../flyte-oom/internal/check/plugins.yaml"
	taskTypes := map[string][]string{}
	add := func(id string, types []string) {
		all := slices.Sorted(slices.Values(append(taskTypes[id], types...)))
		taskTypes[id] = slices.Compact(all)
	}
	for _, entry := range pluginmachinery.PluginRegistry().GetCorePlugins() {
		add(entry.ID, entry.RegisteredTaskTypes)
	}
	for _, entry := range pluginmachinery.PluginRegistry().GetK8sPlugins() {
		add(entry.ID, entry.RegisteredTaskTypes)
	}
	encoded, err := yaml.Marshal(taskTypes)
	require.NoError(t, err)
	want := "# The task types of each plugin in cmd/flytepropeller. make generate writes this file.\n" + string(encoded)
	if os.Getenv("GOPACKAGE") != "" { // go generate sets it.
		require.NoError(t, os.WriteFile(path, []byte(want), 0o600))
	}
	stored, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, want, string(stored), "run make generate")
}

func TestNoStockPluginIsMissing(t *testing.T) {
	list := func(args ...string) []string {
		output, err := exec.Command("go", append([]string{"list"}, args...)...).Output()
		require.NoError(t, err)
		return strings.Fields(string(output))
	}
	stock := list("-f", `{{join .Imports " "}}`, "github.com/flyteorg/flyte/flytepropeller/plugins")
	require.Contains(t, stock, "github.com/flyteorg/flyte/flyteplugins/go/tasks/plugins/k8s/spark")
	assert.Subset(t, list("-deps", "."), stock)
}
