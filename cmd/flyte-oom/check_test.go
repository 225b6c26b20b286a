package main

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

const goodConfig = `tasks:
  task-plugins:
    enabled-plugins: [oom-pod, k8s-array]
    default-for-task-types: {container: oom-pod, container_array: k8s-array}
plugins:
  oom:
    max-memory: 64Gi
    default: {factor: 2}
`

const goodVerdict = `valid: factor=2; ceiling 64Gi
Covered task types: container, python-task, raw-container, sidecar, and any other that Flyte runs as a pod.
A task that declares 1Gi and retries=0 can reach 1Gi, where its retries end.
No task grows past the operator's max-memory of 64Gi.
Nothing is learnt, so every run starts as declared.
`

func TestCheckReadsFilesHoweverTheyWereSaved(t *testing.T) {
	for _, form := range append(asPeopleSaveIt(t, "# ours\nFactor: \"2\"\nlimit: 16Gi\n"),
		asPeopleSaveIt(t, "factor=2\nLIMIT=16Gi # enough\n")...) {
		assert.Equal(t, result{stdout: "valid: factor=2,limit=16Gi; ceiling 16Gi\n"},
			cli(t, "", "check", "--policy-file", file(t, form)))
	}
	shouted := strings.NewReplacer("plugins:", "Plugins:", "max-memory", "Max-Memory", "factor: 2", `FACTOR: "2"`,
		"oom-pod", "OOM-Pod").Replace(goodConfig)
	configMap := "kind: ConfigMap\ndata:\n  core.yaml: |\n    " + strings.ReplaceAll(goodConfig, "\n", "\n    ")
	for _, form := range append(asPeopleSaveIt(t, goodConfig), shouted, configMap,
		"kind: ConfigMap\ndata: {a.yaml: 'server: {}'}\n---\n"+configMap, "---\nlogger: {}\n---\n"+goodConfig,
		// This is constructed after the output of helm upgrade --dry-run.
		"Release \"flyte\" has been upgraded.\nNAME: flyte\nHOOKS:\nMANIFEST:\n---\n"+configMap+"\nNOTES:\nsee: it: run") {
		assert.Equal(t, result{stdout: goodVerdict},
			cli(t, "", "check", "--propeller-config", file(t, form)))
	}
}

func TestCheckFindsWhatMakesPropellerExit(t *testing.T) {
	for cause, override := range map[string]string{
		`default-for-task-types.sidecar names "sidecar", which is not in enabled-plugins`: "tasks: {task-plugins: " +
			"{default-for-task-types: {sidecar: sidecar}}}",
		"the plugins container, oom-pod all take python-task tasks": "tasks: {task-plugins: " +
			"{enabled-plugins: [oom-pod, container, k8s-array]}}",
		"all take spark tasks":              "tasks: {task-plugins: {enabled-plugins: []}}",
		"plugins.oom.max-memory: not a":     "plugins: {oom: {max-memory: 16GB}}",
		"plugins.oom must be a mapping":     "plugins: {oom: factor=2}",
		"ignores oom; indent":               "oom: {default: retries=3}",
		"ignores plugins.k8s.oom; indent":   "plugins: {k8s: {oom: {mode: observe}}}",
		"so that it is plugins.oom.default": "plugins: {oom: null, default: retries=3}",
		"in the ConfigMap admin, which propeller does not read": "{kind: ConfigMap, metadata: {name: flyte-propeller-config}}\n" +
			"---\n{kind: ConfigMap, metadata: {name: admin}, data: {a.yaml: 'plugins: {oom: {mode: observe}}'}}",
		"these are Helm values":                     "configmap: {}",
		"not a propeller configuration in YAML":     "plugins:\n\toom: {}",
		`mapping key "plugins" already defined at `: "plugins: {}\nplugins: {}",
	} {
		cli(t, "", "check", "--propeller-config", file(t, goodConfig), file(t, override)).isRefusal(t, cause)
	}
	cli(t, "logger: {}", "check", "--propeller-config", "-").isRefusal(t,
		"found neither plugins.oom nor tasks.task-plugins")
}

func TestCheckWarnsOfAUselessPolicy(t *testing.T) {
	config := func(override string) []string {
		return []string{"--propeller-config", file(t, goodConfig), file(t, override)}
	}
	for warning, args := range map[string][]string{
		"growth stops at the platform's memory limit of 1Gi, below limit=16Gi": {"--platform-limit", "1Gi"},
		"a task of 16Gi cannot grow":               {"--memory", "16Gi"},
		"with no retries the task never grows":     {"--retries", "0"},
		"with retries=2 the task reaches only 4Gi": {"--retries", "2", "--memory", "1Gi"},
		"the platform's memory limit of 2Gi":       config("task_resources: {limits: {memory: 2Gi}}"),
		"the policy is ignored": append(config("plugins: {oom: {overrides: [{project: "+
			"a, allow-user-policy: false}]}}"), "-p", "a"),
		"resize=true has no effect without plugins.oom.prometheus": config("plugins: {oom: {default: {resize: true}}}"),
		"headroom have no effect without learn":                    config("plugins: {oom: {default: {headroom: 20}}}"),
		"ray tasks go to Flyte's plugin ray": config("tasks: {task-plugins: {enabled-plugins: " +
			"[oom-pod, k8s-array, ray]}}"),
		`has no plugin "flink"`: config("tasks: {task-plugins: {enabled-plugins: " +
			"[oom-pod, k8s-array, flink]}}"),
		"projectQuotaMemory for the domain staging is 3000Mi": config(`cluster_resources: {customData: [{staging: [{projectQuotaMemory: {value: 3000Mi}}]}]}`),
		"c:v1.15.3 is older than Flyte 1.16":                  config("plugins: {k8s: {co-pilot: {image: 'c:v1.15.3'}}}"),
		"the tag of a:latest is no version": config("{kind: Deployment, spec: {template: {spec: {containers: " +
			"[{name: flyteadmin, image: 'a:latest'}]}}}}"),
		"the ResourceQuota a/b is 2Gi": config("logger: {}\n---\n{kind: List, items: [{kind: " +
			"ResourceQuota, metadata: {namespace: a, name: b}, spec: {hard: {limits.memory: 2Gi}}}]}"),
	} {
		var got struct {
			Valid    bool
			Warnings []string
		}
		cli(t, "", append([]string{"check", "--policy", "limit=16Gi", "-o", "json"}, args...)...).decode(t, &got)
		assert.True(t, got.Valid)
		assert.Contains(t, strings.Join(got.Warnings, "\n"), warning)
	}
	assert.NotContains(t, cli(t, "", "check", "--policy", "limit=16Gi", "--retries", "4", "--memory", "1Gi").stdout,
		"warning")
	quotas := config(
		`cluster_resources: {customData: [{staging: [{projectQuotaMemory: {value: 3000Mi}}]}, {production: [{projectQuotaMemory: {value: 1Ti}}]}]}`,
	)
	assert.Equal(t, result{stdout: goodVerdict},
		cli(t, "", append([]string{"check", "-d", "production"}, quotas...)...))
}

func TestCheckFindsATemplateThatNamesAMissingValue(t *testing.T) {
	const chart = goodConfig + `---
kind: ConfigMap
data:
  account.yaml: |
    apiVersion: v1
    metadata: {namespace: {{ namespace }}, annotations: {role: {{ defaultIamRole }}}}
---
cluster_resources:
  customData:
  - production: [{defaultIamRole: {value: a}}]
  - staging: [{projectQuotaCpu: {value: "1"}}]
`
	cli(t, chart, "check", "--propeller-config", "-").isRefusal(t,
		"the template account.yaml names defaultIamRole, which cluster_resources.customData lacks for staging")
	assert.Zero(t, cli(t, chart+"  templateData: {defaultIamRole: {value: b}}\n", "check", "--propeller-config", "-").code)
}

func TestCheckReadsASecretAndWarnsOfASecondBucket(t *testing.T) {
	for storage, warns := range map[string]bool{
		"storage: {type: s3}": true, "storage: {type: s3, enable-multicontainer: true}": false,
	} {
		for _, data := range []string{
			"data: {storage.yaml: " + base64.StdEncoding.EncodeToString([]byte(storage)) + "}",
			fmt.Sprintf("stringData: {storage.yaml: %q}", storage),
		} {
			answer := cli(t, goodConfig+"---\nkind: Secret\n"+data, "check", "--propeller-config", "-", "--policy",
				"learn=request,scales-with=reads")
			assert.Equal(t, warns, strings.Contains(answer.stdout, "storage.enable-multicontainer is off"), answer)
		}
	}
}

// The manifests are constructed, from the parts of each chart's that check reads.
func TestCheckSaysWhatWillHappen(t *testing.T) {
	manifest := func(container, image, files string) string {
		return fmt.Sprintf(`kind: Deployment
spec: {template: {spec: {containers: [{name: %s, image: %q, resources: {limits: {memory: 200Mi}}}]}}}
---
kind: ConfigMap
data:
  plugins.yaml: |
    tasks: {task-plugins: {enabled-plugins: [container, sidecar, k8s-array, ray], default-for-task-types: {container: container}}}
    plugins: {oom: {default: "retries=3,learn=request", max-memory: 64Gi}}
    %s
`, container, image, files)
	}
	const ours, covered = "registry.example.com/oom:1",
		"Covered task types: container, python-task, raw-container, ray, sidecar, and any other that Flyte runs as a pod.\n"
	const learns = "Memory requests follow what runs use, as the metrics API measures it.\n"
	for name, c := range map[string]struct{ manifest, warning, ending string }{
		"flyte-core": {
			manifest: manifest("flytepropeller", ours, "task_resources: {limits: {memory: 32Gi}}"),
			warning:  "propeller's own memory limit is 200Mi",
			ending: covered + "A task that declares 1Gi and retries=0 can reach 8Gi, where its retries end.\n" +
				"No task grows past the platform's memory limit of 32Gi.\n",
		},
		"its quotas": {
			manifest: manifest("flytepropeller", "oom:1",
				"cluster_resources: {customData: [{staging: [{projectQuotaMemory: {value: 3000Mi}}]}]}"),
			warning: "the image oom:1 names no registry",
			ending: "can reach 3000Mi, where it has no more room.\n" +
				"No task grows past 3000Mi, which is cluster_resources' projectQuotaMemory for the domain staging.\n",
		},
		"flyte-binary with flyteadmin's default limit": {
			manifest: manifest("flyte", ours, "flyte: {propeller: {disabled: false}}"),
			warning:  "flyte-oom values adds the rules",
			ending:   "can reach 1Gi, where it has no more room.\nNo task grows past the platform's memory limit of 1Gi.\n",
		},
		"Flyte's own image": {
			manifest: manifest("flytepropeller", "cr.flyte.org/flyteorg/flytepropeller-release:v1.16.8", ""),
			ending:   "propeller runs Flyte's own image, cr.flyte.org/flyteorg/flytepropeller-release:v1.16.8.\n",
		},
	} {
		answer := cli(t, c.manifest, "check", "--propeller-config", "-")
		assert.Zero(t, answer.code, name, answer.stderr)
		assert.Contains(t, answer.stdout, c.warning, name)
		assert.Contains(t, answer.stdout, c.ending, name)
		assert.Equal(t, name != "Flyte's own image", strings.HasSuffix(answer.stdout, learns), name)
	}
}

func TestCheckPromisesNoGrowthWhereThereIsNone(t *testing.T) {
	for why, override := range map[string]string{
		"the plugin is no task type's default": "tasks: {task-plugins: {enabled-plugins: [k8s-array, echo], " +
			"default-for-task-types: {container: echo}}}",
		"plugins.oom.mode is disabled":     "plugins: {oom: {mode: disabled}}",
		"flyte.propeller.disabled is true": "flyte: {propeller: {disabled: true}}",
	} {
		answer := cli(t, "", "check", "--propeller-config", file(t, goodConfig), file(t, override))
		assert.Contains(t, answer.stdout, "No task will grow, since "+why)
		assert.NotRegexp(t, "can reach|Covered", answer.stdout)
	}
	assert.Contains(t, cli(t, "tasks: {task-plugins: {enabled-plugins: [container]}}", "check", "--propeller-config",
		"-").stdout, "found no plugins.oom")
}
