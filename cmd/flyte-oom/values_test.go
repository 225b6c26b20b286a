package main

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/flyte-oom/flyte-oom/idl"
)

var update = flag.Bool("update", false, "write the golden files again")

type helmValues = map[string]any

func parseValues(t *testing.T, text string) (parsed helmValues) {
	require.NoError(t, yaml.Unmarshal([]byte(text), &parsed))
	return parsed
}

// mergedOver follows Helm, which merges mappings and replaces all else.
func mergedOver(base, over helmValues) helmValues {
	merged := helmValues{}
	maps.Copy(merged, base)
	for key, value := range over {
		if nested, isMapping := value.(helmValues); isMapping {
			earlier, _ := merged[key].(helmValues)
			value = mergedOver(earlier, nested)
		}
		merged[key] = value
	}
	return merged
}

func siteValues(t *testing.T, name string) (site helmValues) {
	chart, _, _ := strings.Cut(name, "-")
	for _, layer := range []string{chart, name} {
		content, err := os.ReadFile("testdata/values/" + layer + ".yaml")
		require.NoError(t, err)
		site = mergedOver(site, parseValues(t, string(content)))
	}
	return site
}

func valuesFor(t *testing.T, site helmValues, flags ...string) result {
	encoded, err := yaml.Marshal(site)
	require.NoError(t, err)
	return cli(t, string(encoded), append([]string{"values", "--image", "example.com:5000/oom:1"}, flags...)...)
}

func leavesOf(path string, value any, into map[string]string) map[string]string {
	switch value := value.(type) {
	case helmValues:
		for key, nested := range value {
			leavesOf(strings.TrimPrefix(path+"."+key, "."), nested, into)
		}
	case []any:
		for i, item := range value {
			leavesOf(fmt.Sprintf("%s[%d]", path, i), item, into)
		}
	default:
		into[path] = fmt.Sprint(value)
	}
	return into
}

func TestValuesLowerNothingAndAnnounceEachChange(t *testing.T) {
	sites, err := filepath.Glob("testdata/values/*.yaml")
	require.NoError(t, err)
	require.NotEmpty(t, sites)
	for _, path := range sites {
		name := strings.TrimSuffix(filepath.Base(path), ".yaml")
		t.Run(name, func(t *testing.T) {
			before := siteValues(t, name)
			answer := valuesFor(t, before, "--max-memory", "64Gi")
			golden, got := strings.TrimSuffix(path, "yaml")+"golden", answer.stderr+"---\n"+answer.stdout
			if *update {
				require.NoError(t, os.WriteFile(golden, []byte(got), 0o600))
			}
			want, err := os.ReadFile(golden)
			require.NoError(t, err)
			assert.Equal(t, string(want), got)

			after := mergedOver(before, parseValues(t, answer.stdout))
			was, is := leavesOf("", before, map[string]string{}), leavesOf("", after, map[string]string{})
			for _, leaves := range []map[string]string{was, is} {
				for key := range leaves {
					assert.GreaterOrEqual(t, idl.MemoryBytes(is[key]), idl.MemoryBytes(was[key]), key)
					if list, _, _ := strings.Cut(key, "["); was[key] != is[key] {
						assert.True(t, strings.Contains(answer.stderr, key+": ") || strings.Contains(answer.stderr, list+": "), key)
					}
				}
			}
			again := valuesFor(t, after, "--max-memory", "64Gi")
			assert.Equal(t, "{}\n", again.stdout)
			assert.Contains(t, again.stderr, "Nothing changes.")
		})
	}
}

func TestValuesChangeNoLimitUnasked(t *testing.T) {
	for _, name := range []string{"core", "binary"} {
		answer := valuesFor(t, siteValues(t, name))
		assert.Contains(t, answer.stdout, "default: retries=3")
		assert.NotRegexp(t, "task_resources|customData|max-memory", answer.stdout)
	}
}

func TestValuesGiveTheRulesOfTheRBACFile(t *testing.T) {
	content, err := os.ReadFile("../../deploy/rbac.yaml")
	require.NoError(t, err)
	role, _, _ := strings.Cut(string(content), "\n---")
	site := mergedOver(siteValues(t, "binary"), parseValues(t, "rbac: {extraRules: []}"))
	assert.Equal(t, helmValues{"extraRules": parseValues(t, role)["rules"]},
		parseValues(t, valuesFor(t, site).stdout)["rbac"])
}

func TestValuesRefuseAnOldFlyteAndOtherInput(t *testing.T) {
	for old, chart := range map[string]string{
		"flyteadmin: {image: {tag: v1.15.3}}":                                                             "core",
		"configmap: {copilot: {plugins: {k8s: {co-pilot: {image: 'c:v0.0.33'}}}}}":                        "core",
		"deployment: {image: {tag: v1.14.1}}":                                                             "binary",
		"deployment: {image: {tag: v1.15.3}}\nconfiguration: {inline: {plugins: {oom: {mode: observe}}}}": "binary",
		"configuration: {co-pilot: {image: {tag: 1.9.0}}}":                                                "binary",
	} {
		answer := valuesFor(t, mergedOver(siteValues(t, chart), parseValues(t, old)))
		answer.isRefusal(t, "upgrade Flyte first")
		assert.Empty(t, answer.stdout)
	}
	for _, other := range []string{
		"", "null", "[1]", "password: 'SECRET", "SECRET", "kind: ConfigMap", "flytepropeller: {image: {tag: v1.16.8}}",
	} {
		answer := cli(t, other, "values", "--image", "a/b:1")
		answer.isRefusal(t, "--all -o yaml")
		assert.NotContains(t, answer.stderr, "SECRET")
	}
	for _, image := range []string{"", "a/b", "example.com:5000/b", "a/b@sha256:00", "a/b:"} {
		cli(t, "", "values", "--image", image).isRefusal(t, "a repository and a tag")
	}
}

func TestValuesAreReadHoweverTheyWereSaved(t *testing.T) {
	content, err := os.ReadFile("testdata/values/core.yaml")
	require.NoError(t, err)
	want := cli(t, string(content), "values", "--image", "a/b:1")
	require.Zero(t, want.code)
	for _, form := range append(asPeopleSaveIt(t, string(content)), "COMPUTED VALUES:\n"+string(content)) {
		assert.Equal(t, want, cli(t, "", "values", "--image", "a/b:1", file(t, form)))
	}
}
