package diagnose

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/idl"
)

// trace is what one container has left behind.
type trace struct {
	pod       *v1.Pod
	container *v1.Container
	status    *v1.ContainerStatus
	// errorCode is that of the task's error file.
	errorCode string
	// texts are the error file's message and the tail of the log.
	texts  []string
	causes []raised
}

func traceOf(attempt Attempt, container *v1.Container) trace {
	t := trace{pod: attempt.Pod, container: container, status: statusOf(attempt.Pod, container.Name)}
	if ended := lastFailure(t.status); ended != nil && ended.Reason != "ContainerStatusUnknown" {
		t.texts, t.causes = []string{ended.Message}, causesInLog(ended.Message)
	}
	if container.Name == attempt.Primary && attempt.Error != nil {
		t.errorCode, t.texts = attempt.Error.GetCode(), append(t.texts, attempt.Error.GetMessage())
		t.causes = causesInErrorFile(attempt.Error.GetMessage())
	}
	t.causes = unwrapped(t.causes)
	return t
}

// examine returns the strongest evidence against the container, in a Kill that says no more.
func (t trace) examine(policy *idl.Policy) Kill {
	if evidence := kernelEvidence(t.pod, t.status); evidence != "" {
		return Kill{Evidence: evidence}
	}
	if t.errorCode == OutOfMemoryCode {
		kill := Kill{Evidence: Exception, Exception: OutOfMemoryCode}
		if len(t.causes) > 0 {
			kill.Allocation = allocationIn(t.causes[0].message)
		}
		return kill
	}
	if cause, found := matchException(t.causes, policy.GetExceptions().GetNames()); found {
		return Kill{Evidence: Exception, Exception: plain(cause.name), Allocation: allocationIn(cause.message)}
	}
	if message, rest, found := t.findMessage(policy.GetMessages().GetValues()); found {
		line, _, _ := strings.Cut(clip(rest), "\n")
		return Kill{Evidence: Message, Exception: plain(message), Allocation: allocationIn(line)}
	}
	// A SIGKILL stays a guess even if the policy lists its code, since a probe or a drain sends it too.
	if childWasKilled(t.causes) || unexplainedSigkill(t.pod, t.container, t.status) {
		return Kill{Evidence: Sigkill}
	}
	if t.hasExitCodeIn(policy) {
		return Kill{Evidence: ExitCode, Exception: strconv.Itoa(t.exitCode())}
	}
	return Kill{}
}

// searchBudget bounds the bytes compared, for a policy with thousands of messages and an error of megabytes.
const searchBudget = 256 << 20

// findMessage also returns the text from the match on.
func (t trace) findMessage(messages []string) (message, rest string, found bool) {
	for _, message := range messages {
		for _, text := range t.texts {
			text = text[max(len(text)-searchBudget/len(messages), 0):]
			if at := strings.Index(text, message); at >= 0 {
				return message, text[at:], true
			}
		}
	}
	return "", "", false
}

// How ShellTask and subprocess give the exit code of the program that they ran.
var childExitPattern = regexp.MustCompile(`(?:return-code|returned non-zero exit status) (-?\d{1,3})\b`)

// exitCode is that of the program that failed, or zero.
func (t trace) exitCode() int {
	if len(t.causes) > 0 {
		if match := childExitPattern.FindStringSubmatch(clip(t.causes[0].message)); match != nil {
			code, _ := strconv.Atoi(match[1])
			if code < 0 {
				return 128 - code // A signal, as a shell would give it.
			}
			return code
		}
	}
	// The kubelet ends a native sidecar and a deleted pod by a signal, and makes up a code for a container that it lost.
	ended := lastFailure(t.status)
	if ended == nil || isNativeSidecar(t.container) || t.pod.DeletionTimestamp != nil || ended.Reason == "ContainerStatusUnknown" || failedToStart(ended) {
		return 0
	}
	return int(ended.ExitCode)
}

func (t trace) hasExitCodeIn(policy *idl.Policy) bool {
	return slices.Contains(policy.GetExitCodes().GetCodes(), uint32(t.exitCode()))
}

var memoryWordsPattern = regexp.MustCompile(`(?i)(heap )?out of memory|cannot allocate (memory|vector)|can't allocate memory|memory allocation of`)

// hint names the key that would count a likely sign of an OOM, or returns "".
func (t trace) hint() string {
	for _, cause := range t.causes {
		if cause.name == "java.lang.OutOfMemoryError" || cause.name == "std::bad_alloc" {
			return cause.name + " does not count by default, since the program may have a limit of its own; " +
				"if more memory helps it, set exceptions=" + cause.name
		}
	}
	for _, text := range t.texts {
		for line := range strings.Lines(text[max(len(text)-longestMessage, 0):]) {
			if words := memoryWordsPattern.FindString(line); words != "" && !isAboutAGPU(line) {
				return "the error says " + strconv.Quote(words) + ", which does not count by default; if more memory helps, set messages=" + words
			}
		}
	}
	return ""
}

func unitHint(container *v1.Container) string {
	limit := container.Resources.Limits[v1.ResourceMemory]
	if bytes := idl.QuantityBytes(limit); bytes == 0 || bytes >= idl.Mi {
		return ""
	}
	return "container " + plain(container.Name) + " has a memory limit of " + limit.String() +
		", which is less than 1Mi; check the unit: 512 is bytes and 512m is half a byte, so write 512Mi"
}
