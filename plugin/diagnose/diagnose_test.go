package diagnose

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
)

const podSpec = `
spec:
  initContainers: [{name: fetch}, {name: native, restartPolicy: Always}]
  containers:
    - {name: proxy, resources: {requests: {memory: 64Mi}}}
    - {name: main, resources: {requests: {memory: 1Gi}, limits: {memory: 8Gi}}}
`

func attemptWith(t testing.TB, rest string) Attempt {
	pod := &v1.Pod{}
	require.NoError(t, yaml.UnmarshalStrict([]byte(podSpec+rest), pod))
	return Attempt{Pod: pod, Primary: "main"}
}

func policyOf(t testing.TB, text string) *idl.Policy {
	policy, err := idl.ParsePolicy(text)
	require.NoError(t, err)
	return policy
}

func summary(diagnosis Diagnosis) string {
	var parts []string
	for _, kill := range diagnosis.Kills {
		parts = append(parts, strings.TrimSpace(fmt.Sprintf("%s:%s %s", kill.Name, kill.Evidence,
			idl.FormatMemory(kill.Usage))))
	}
	if diagnosis.Disrupted {
		parts = append(parts, "disrupted")
	}
	if diagnosis.OwnFailure {
		parts = append(parts, "own")
	}
	return strings.Join(parts, ", ")
}

// These add other versions' shapes to the cases in testdata. The policy has sigkill=true.
func TestPodShapes(t *testing.T) {
	const (
		killed = "{terminated: {reason: OOMKilled, exitCode: 137}}"
		exit1  = "{terminated: {reason: Error, exitCode: 1}}"
		bare   = "{terminated: {reason: Error, exitCode: 137}}"
	)
	for name, c := range map[string]struct{ pod, want string }{
		"eviction before 1.26": {
			pod:  `status: {reason: Evicted, message: "The node was low on resource: memory. Container main was using 2Gi, which exceeds its request of 1Gi. "}`,
			want: "main:eviction 2Gi, disrupted",
		},
		"eviction of two containers, in the condition alone": {
			pod: `status: {conditions: [{type: DisruptionTarget, status: "True", message: "The node was low on resource: memory. ` +
				`Container main was using 2097152Ki, request is 1Gi. Container proxy was using 134217728, request is 64Mi."}]}`,
			want: "proxy:eviction 128Mi, main:eviction 2Gi, disrupted",
		},
		"eviction within the request": {
			pod: `status: {reason: Evicted, message: "The node was low on resource: memory. Container main was using 1Mi, request is 1Gi."}`, want: "disrupted",
		},
		"eviction that names nobody": {
			pod: `status: {reason: Evicted, message: "The node was low on resource: memory. "}`, want: "disrupted",
		},
		"refused under pressure": {
			pod: `status: {reason: Evicted, message: "Pod The node had condition: [MemoryPressure]. "}`, want: "disrupted",
		},
		"preempted by the scheduler": {
			pod:  `status: {conditions: [{type: DisruptionTarget, status: "True", reason: PreemptionByScheduler}], containerStatuses: [{name: main, state: ` + bare + `}]}`,
			want: "disrupted",
		},
		"a disruption that was called off": {
			pod: `status: {conditions: [{type: DisruptionTarget, status: "False"}], containerStatuses: [{name: main, state: ` +
				killed + `}]}`, want: "main:oom-killed",
		},
		"past its deadline": {
			pod: `status: {reason: DeadlineExceeded, containerStatuses: [{name: main, state: ` + bare + `}]}`, want: "disrupted",
		},
		"killed, then past its deadline": {
			pod:  `status: {reason: DeadlineExceeded, containerStatuses: [{name: main, state: ` + killed + `}]}`,
			want: "main:oom-killed, disrupted",
		},
		"deleted by hand": {
			pod: "metadata: {deletionTimestamp: '2020-01-01T00:00:00Z'}\nstatus: {containerStatuses: [{name: main, state: " +
				bare + "}]}", want: "",
		},
		"lost by the kubelet": {
			pod: `status: {containerStatuses: [{name: main, state: {terminated: {reason: ContainerStatusUnknown, exitCode: 137}}}]}`, want: "",
		},
		"a sidecar's last state": {
			pod: `status: {initContainerStatuses: [{name: native, state: {running: {}}, lastState: ` + killed +
				`}], containerStatuses: [{name: main, state: ` + exit1 + `}]}`,
			want: "native:oom-killed",
		},
		"a sidecar killed at shutdown": {
			pod: `status: {initContainerStatuses: [{name: native, state: ` + bare +
				`}], containerStatuses: [{name: main, state: ` + exit1 + `}]}`, want: "own",
		},
		"both killed": {
			pod:  `status: {containerStatuses: [{name: main, state: ` + killed + `}, {name: proxy, state: ` + killed + `}]}`,
			want: "proxy:oom-killed, main:oom-killed",
		},
		"a guess beside a kill": {
			pod:  `status: {containerStatuses: [{name: main, state: ` + bare + `}, {name: proxy, state: ` + killed + `}]}`,
			want: "proxy:oom-killed",
		},
		"two guesses": {
			pod:  `status: {containerStatuses: [{name: main, state: ` + bare + `}, {name: proxy, state: ` + bare + `}]}`,
			want: "main:sigkill",
		},
		"exit 247": {
			pod: `status: {containerStatuses: [{name: main, state: {terminated: {exitCode: 247}}}]}`, want: "main:sigkill",
		},
		"CRI-O's start kill": {
			pod:  `status: {containerStatuses: [{name: main, state: {waiting: {reason: CreateContainerError, message: "container init was OOM-killed (memory limit too low?)"}}}]}`,
			want: "main:start-kill",
		},
		"another start error": {
			pod: `status: {containerStatuses: [{name: main, state: {terminated: {reason: StartError, exitCode: 128, message: "no such file"}}}]}`, want: "",
		},
		"a log that talks of kills": {
			pod: `status: {containerStatuses: [{name: main, state: {terminated: {reason: Error, exitCode: 1, message: "0 jobs were OOM-killed"}}}]}`, want: "own",
		},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, c.want, summary(Diagnose(attemptWith(t, c.pod), policyOf(t, "sigkill=true"))))
		})
	}
}

func TestFailedNeverOverturnsASuccess(t *testing.T) {
	const killed, done = "{terminated: {reason: OOMKilled, exitCode: 137}}", "{terminated: {exitCode: 0}}"
	for status, want := range map[string]bool{
		`{phase: Succeeded, initContainerStatuses: [{name: native, state: ` + done + `, lastState: ` + killed +
			`}]}`: false,
		`{phase: Running, containerStatuses: [{name: main, state: ` + done + `}, {name: proxy, state: ` + killed +
			`}]}`: false,
		`{phase: Running, initContainerStatuses: [{name: native, state: ` + killed +
			`}]}`: false,
		`{phase: Running, containerStatuses: [{name: main, state: ` + killed +
			`}, {name: proxy, state: {running: {}}}]}`: true,
		`{phase: Pending, initContainerStatuses: [{name: fetch, state: ` + killed +
			`}]}`: true,
	} {
		assert.Equal(t, want, Failed(attemptWith(t, "status: "+status)), status)
	}
}

func TestCombineDistrustsGuessesAboutPeers(t *testing.T) {
	kill := func(group string, evidence Evidence) Diagnosis {
		return Diagnosis{Kills: []Kill{{ID: sizing.ContainerID{Group: group}, Name: group, Evidence: evidence}}}
	}
	for want, pods := range map[string][]Diagnosis{
		"worker:oom-killed": {
			kill("master", Sigkill), {OwnFailure: true}, kill("worker", Eviction), kill("worker", OOMKilled),
			kill("worker", OOMKilled),
		},
		"disrupted":      {kill("master", Sigkill), {OwnFailure: true}, {Disrupted: true}},
		"master:sigkill": {kill("master", Sigkill), {OwnFailure: true}},
		"own":            {{}, {OwnFailure: true}},
	} {
		assert.Equal(t, want, summary(Combine(pods)))
	}
}

func TestPeak(t *testing.T) {
	for message, want := range map[string]int64{
		`flyte-oom/peak-bytes=5`: 5,
		`done\nflyte-oom/peak-bytes=5\r\nflyte-oom/peak-bytes=7\nflyte-oom/peak-bytes=-1`: 7,
		`flyte-oom/peak-bytes=99999999999999999999`:                                       0,
		`see flyte-oom/peak-bytes=5`:                                                      0,
	} {
		attempt := attemptWith(t,
			`status: {containerStatuses: [{name: main, state: {terminated: {exitCode: 0, message: "`+message+`"}}}]}`)
		assert.Equal(t, want, Peak(attempt.Pod, "main"), message)
	}
}

func FuzzEvictionMessage(f *testing.F) {
	f.Add("The node was low on resource: memory. Container main was using 5242880Ki, request is 1Gi, has larger " +
		"consumption of memory. ")
	f.Add("The node was low on resource: memory. Container main was using 99999999999999999999999Ei, which exceeds its " +
		"request of 0.")
	f.Add("The node was low on resource: ephemeral-storage. Container main was using 9Gi, request is 0")
	attempt := attemptWith(f, "status: {reason: Evicted}")
	f.Fuzz(func(t *testing.T, message string) {
		attempt.Pod.Status.Message = message
		diagnosis := Diagnose(attempt, nil)
		if len(diagnosis.Kills) > 0 && diagnosis.Kills[0].Evidence == DiskLimit {
			return
		}
		require.True(t, diagnosis.Disrupted)
		for _, kill := range diagnosis.Kills {
			require.Contains(t, message, string(kill.ID.Resource.Name()))
			require.Greater(t, kill.Usage, kill.Size.Request)
		}
	})
}
