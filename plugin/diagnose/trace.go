package diagnose

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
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
	// report has the part of the texts that says why the program ended. localReport has only what the task's own
	// process or a child has said there, and ownLines the first lines of general exceptions.
	report, localReport, ownLines string
}

func traceOf(attempt Attempt, container *v1.Container) trace {
	t := trace{pod: attempt.Pod, container: container, status: sizing.StatusOf(attempt.Pod, container.Name)}
	if ended := lastFailure(t.status); ended != nil && ended.Reason != "ContainerStatusUnknown" {
		t.texts = []string{ended.Message}
		t.causes = causesInLog(ended.Message)
	}
	if container.Name == attempt.Primary && attempt.Error != nil {
		t.errorCode = attempt.Error.GetCode()
		t.texts = append(t.texts, attempt.Error.GetMessage())
		t.causes = causesInErrorFile(attempt.Error.GetMessage())
	}
	t.causes = unwrapped(t.causes)
	t.report, t.localReport, t.ownLines = reportsOf(t.causes, t.texts)
	return t
}

// reportsOf leaves out what a program has logged before its exception, since it has handled that.
func reportsOf(causes []raised, texts []string) (all, local, ownLines string) {
	if len(causes) == 0 || causes[0].unframed || causes[0].is(closing) {
		for _, text := range texts {
			all += tail(text) + "\n"
		}
	}
	local = all
	for _, cause := range causes[:min(len(causes), mostWrappers)] {
		text := cause.text() + "\n"
		all += cause.site + "\n" + text
		if cause.quotes {
			text, _, _ = strings.Cut(text, "\n") // The quoted crash speaks for itself.
		}
		if cause.isLocal() {
			local += text + "\n"
		}
		ownLines += cause.ownLine() + "\n"
	}
	return all, local, ownLines
}

// examine returns the strongest evidence against the container, in a Kill that says no more.
func (t trace) examine(policy *idl.Policy) Kill {
	if evidence := kernelEvidence(t.pod, t.status); evidence != "" {
		return Kill{Evidence: evidence}
	}
	ownCap, follows := t.duckDBCap()
	if ownCap > 0 && !follows && !unexplainedSigkill(t.pod, t.container, t.status) && !t.isListedIn(policy) {
		return Kill{}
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
	if _, incurable := findSign(noCure, t.report); incurable && !unexplainedSigkill(t.pod, t.container, t.status) {
		return Kill{}
	}
	if message, rest, found := t.findMessage(policy.GetMessages().GetValues()); found {
		line, _, _ := strings.Cut(clip(rest), "\n")
		return Kill{Evidence: Message, Exception: plain(message), Allocation: allocationIn(line)}
	}
	if follows {
		return Kill{Evidence: Exception, Exception: "DuckDB's Out of Memory Error"}
	}
	if said, found := findSign(refusal, t.localReport); found && !t.hasExitCodeIn(policy) &&
		!tellsOfAFullGPU(t.localReport) {
		return Kill{Evidence: Refusal, Exception: said.words, Allocation: allocationIn(said.line)}
	}
	// A SIGKILL stays a guess even if the policy lists its code, since a probe or a drain sends it too.
	if t.lostAChild() || unexplainedSigkill(t.pod, t.container, t.status) {
		return Kill{Evidence: Sigkill}
	}
	if t.hasExitCodeIn(policy) {
		return Kill{Evidence: ExitCode, Exception: strconv.Itoa(t.exitCode())}
	}
	return Kill{}
}

// isListedIn reports whether the policy itself names the error, as it does for a task that derives a cap from its size.
func (t trace) isListedIn(policy *idl.Policy) bool {
	_, _, found := t.findMessage(policy.GetMessages().GetValues())
	return found || t.hasExitCodeIn(policy) || slices.ContainsFunc(t.causes, func(cause raised) bool {
		return slices.ContainsFunc(policy.GetExceptions().GetNames(), cause.goesBy)
	})
}

func (t trace) lostAChild() bool {
	_, said := findSign(lostWorker, t.ownLines)
	// A pool knows only that a worker is gone. A crash in that worker would look the same.
	return said || t.tellsOfSigkill() || slices.ContainsFunc(t.causes, raised.isLostWorker)
}

func (r raised) isLostWorker() bool {
	return r.is(lostWorker) && !otherSignalPattern.MatchString(clip(r.message))
}

// tellsOfSigkill reports whether the task says that signal 9 has ended one of its children.
func (t trace) tellsOfSigkill() bool {
	for line := range strings.Lines(t.localReport + t.ownLines) {
		if line = clip(line); sigkillPattern.MatchString(line) && !sendingPattern.MatchString(line) {
			return true
		}
	}
	return false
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
	if ended == nil || isNativeSidecar(t.container) || t.pod.DeletionTimestamp != nil ||
		ended.Reason == "ContainerStatusUnknown" || failedToStart(ended) {
		return 0
	}
	return int(ended.ExitCode)
}

func (t trace) hasExitCodeIn(policy *idl.Policy) bool {
	codes := policy.GetExitCodes().GetCodes()
	return slices.Contains(codes, uint32(t.exitCode())) || (slices.Contains(codes, exitSigkill) && t.tellsOfSigkill())
}

// hint says why a likely sign of an OOM does not count, or returns "".
func (t trace) hint() string {
	if said, found := findSign(noCure, t.report); found {
		return "the error is about " + said.note + ", which a larger container does not cure"
	}
	if ownCap, _ := t.duckDBCap(); ownCap > 0 {
		return duckDBHint(ownCap)
	}
	if tellsOfAFullGPU(t.report) {
		return "the error is about a GPU's memory, which a larger container does not cure"
	}
	said, _ := findSign(optIn, t.report)
	return cmp.Or(said.note, t.noSpaceHint())
}

func unitHint(container *v1.Container) string {
	limit := container.Resources.Limits[v1.ResourceMemory]
	if bytes := idl.QuantityBytes(limit); bytes == 0 || bytes >= idl.Mi {
		return ""
	}
	return "container " + plain(container.Name) + " has a memory limit of " + limit.String() +
		", which is less than 1Mi; check the unit: 512 is bytes and 512m is half a byte, so write 512Mi"
}
