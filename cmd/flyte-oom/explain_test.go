package main

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"sigs.k8s.io/yaml"
)

type decision struct {
	Action, Reason   string
	Containers, Disk []map[string]string
}

type failureCase struct {
	Name, Policy string
	Pod, Error   json.RawMessage
	Want         decision
	WantDisk     string `json:"want_disk"`
}

func loadCases(t *testing.T, name string) (cases []failureCase) {
	content, err := os.ReadFile("../../plugin/diagnose/testdata/" + name)
	require.NoError(t, err)
	require.NoError(t, yaml.Unmarshal(content, &cases))
	require.NotEmpty(t, cases)
	return cases
}

func TestEveryCaseGetsItsAnswer(t *testing.T) {
	for _, c := range slices.Concat(loadCases(t, "pods.yaml"), loadCases(t, "exceptions.yaml"),
		loadCases(t, "programs.yaml"), loadCases(t, "recorded.yaml"), loadCases(t, "runtimes.yaml"),
		loadCases(t, "words.yaml"), loadCases(t, "disk.yaml"), loadCases(t, "caps.yaml")) {
		t.Run(c.Name, func(t *testing.T) {
			errorFlags := [][]string{nil}
			if c.Error != nil {
				document := &core.ErrorDocument{}
				require.NoError(t, protojson.Unmarshal(c.Error, document))
				binary, err := proto.Marshal(document)
				require.NoError(t, err)
				errorFlags = [][]string{{"--error", file(t, string(c.Error))}, {"--error", file(t, string(binary))}}
			}
			for _, flags := range errorFlags {
				answer := cli(t, string(c.Pod),
					append([]string{"explain", "--pod", "-", "--policy", c.Policy, "-o", "json"}, flags...)...)
				if c.Want.Action == "refuse" {
					answer.isRefusal(t, "bad policy")
					continue
				}
				var got decision
				answer.decode(t, &got)
				if c.WantDisk == "grow" {
					c.Want.Action = "grow"
				}
				assert.Equal(t, c.Want.Action, got.Action)
				assert.Equal(t, c.WantDisk == "grow", len(got.Disk) > 0)
				assert.NotEmpty(t, got.Reason)
				assert.Equal(t, append([]map[string]string{}, c.Want.Containers...), got.Containers)
			}
		})
	}
}

const killedPod = `kind: Pod
spec:
  containers:
  - name: main
    resources: {limits: {memory: 1Gi}}
status:
  phase: Failed
  containerStatuses:
  - name: main
    state: {terminated: {reason: OOMKilled, exitCode: 137}}
`

func TestExplainReadsAPodHoweverItWasSaved(t *testing.T) {
	asJSON, err := yaml.YAMLToJSON([]byte(killedPod))
	require.NoError(t, err)
	forms := append(asPeopleSaveIt(t, killedPod), "# a pod\n---\n"+killedPod+"---\n",
		`{"kind": "List", "items": [`+string(asJSON)+`]}`)
	for _, form := range forms {
		want := "grow: OOMKilled at 1Gi; retrying with 1536Mi\nCONTAINER  REQUEST  LIMIT\nmain       -        1536Mi\n"
		answer := cli(t, "", "explain", "--pod", file(t, form), "--policy", "factor=1.5")
		answer.stdout, _, _ = strings.Cut(answer.stdout, "This assumes")
		assert.Equal(t, result{stdout: want}, answer)
	}
}

func TestExplainAppliesOtherCeilingsAndSwitches(t *testing.T) {
	explain := func(args ...string) string {
		return cli(t, killedPod, append([]string{"explain", "--pod", "-"}, args...)...).stdout
	}
	assert.Contains(t, explain("--policy", "factor=2", "--platform-limit", "1Gi"),
		"stop: OOMKilled at 1Gi; the platform's memory limit")
	assert.Contains(t, explain("--policy", "factor=2", "--max-memory", "1Gi"),
		"stop: OOMKilled at 1Gi; the operator's max-memory")
	assert.Contains(t, explain("--policy", "enabled=false"), "keep: the policy is switched off")
}

func TestExplainRefusesBadInput(t *testing.T) {
	for cause, pod := range map[string]string{
		"found 0 pods":               "",
		"found 2 pods":               killedPod + "---\n" + killedPod,
		`found a "Deployment"`:       "kind: Deployment",
		"has no spec.containers":     "{}",
		"not a pod in YAML or JSON":  "NAME READY STATUS\ntask 0/1 OOMKilled",
		"quantity is out of range":   `{"spec": {"containers": [{"resources": {"limits": {"memory": "1e999999999"}}}]}}`,
		"quantities must match the ": "spec: {containers: [{resources: {limits: {memory: lots}}}]}",
	} {
		cli(t, pod, "explain", "--pod", "-", "--policy", "factor=2").isRefusal(t, cause)
	}
	cli(t, killedPod, "explain", "--pod", "-").isRefusal(t, "give a policy")
	cli(t, killedPod, "explain", "--pod", "-", "--policy", "factor=2", "--error", file(t, "MemoryError")).isRefusal(t,
		"not an error document")
}

func TestTextFromAPodNeverReachesTheTerminalRaw(t *testing.T) {
	answer := cli(t,
		`{"spec": {"containers": [{"name": "a"}]}, "status": {"phase": "Failed", "reason": "\u001b[2J\u202e"}}`, "explain",
		"--pod", "-", "--policy", "{}")
	assert.Contains(t, answer.stdout, "(?[2J?)")
}

func TestExplainSurvivesQuantitiesThatTakeForEverToRead(t *testing.T) {
	for _, quantity := range []string{`"1e-999999999"`, `"1E999999999"`} {
		pod := `{"kind": "Pod", "spec": {"containers": [{"name": "a", "resources": {"requests": {"cpu": ` +
			quantity + `}}}]}}`
		assert.Zero(t, cli(t, pod, "explain", "--pod", "-", "--policy", "factor=2").code)
	}
}

func TestExplainKnowsOfAResize(t *testing.T) {
	const resized = `
metadata: {generation: 2}
spec:
  containers:
  - name: main
    env: [{name: FLYTE_OOM_MEMORY_LIMIT, value: "209715200"}, {name: FLYTE_OOM_RESIZE, value: "true"}, {name: FLYTE_OOM_COUNT, value: "0"}]
    resources: {limits: {memory: 400Mi}}
status: {phase: Failed, containerStatuses: [{name: main, state: {terminated: %s}}]}`
	for end, want := range map[string]string{
		"{exitCode: 1, message: MemoryError}": "400Mi", "{exitCode: 137, reason: OOMKilled}": "800Mi",
	} {
		assert.Regexp(t, "main +- +"+want,
			cli(t, fmt.Sprintf(resized, end), "explain", "--pod", "-", "--policy", "resize=true").stdout)
	}
}

func TestExplainStatesWhatItAssumes(t *testing.T) {
	assert.Contains(t, cli(t, killedPod, "explain", "--pod", "-", "--policy", "factor=2").stdout,
		"This assumes that no ceiling is lower")
	assert.Regexp(t, `^stop: .*\nThis assumes that the task has no retries`,
		cli(t, killedPod, "explain", "--pod", "-", "--policy", "limit=1Gi").stdout)
}
