package sizing

import (
	"fmt"
	"strings"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/plugin"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
)

// Describe says what was killed, and what the retry gets.
func Describe(growths []Growth) string { return growReason(growths, Failure{}) }

func growReason(growths []Growth, failure Failure) string {
	var kills []diagnose.Kill
	var sizes []string
	for _, growth := range growths {
		kills = append(kills, growth.Kill)
		if growth.Evidence == diagnose.Eviction {
			sizes = append(sizes, "a request of "+idl.FormatMemory(growth.Next.Request))
		} else {
			sizes = append(sizes, growth.Next.String())
		}
	}
	next := strings.Join(sizes, " and ")
	if failure.LastTry {
		return describeKills(kills) + "; no retries are left (" + triedList(failure.Tried, kills[0]) +
			"). More retries would have grown further, next to " + next + ": raise retries, on the task or in its OOM policy, or declare more memory"
	}
	return describeKills(kills) + "; retrying with " + next
}

func stopReason(kills []diagnose.Kill, failure Failure) string {
	return describeKills(kills) + "; " + failure.Ceiling.String() + " leaves no room to grow (" +
		triedList(failure.Tried, kills[0]) + "). To go further, " + failure.Ceiling.Remedy()
}

func hugeAllocationReason(kill diagnose.Kill, ceiling Ceiling) string {
	amount, unit := float64(kill.Allocation)/float64(idl.Mi), 0
	for ; amount >= 1024; unit++ {
		amount /= 1024
	}
	return fmt.Sprintf("%s; one allocation of %.4g%ci is more than %s. That looks like a bug, such as a wrong shape, so it is not retried. If it is none, %s",
		describeKill(kill), amount, "MGTPE"[unit], ceiling, ceiling.Remedy())
}

func unsizedReason(kills []diagnose.Kill) string {
	return describeKills(kills) + "; it has no memory request or limit to grow, so declare one"
}

func triedList(earlier []string, last diagnose.Kill) string {
	return "tried " + strings.Join(append(earlier[:len(earlier):len(earlier)], last.Size.String()), ", ")
}

func describeKills(kills []diagnose.Kill) string {
	descriptions := make([]string, len(kills))
	for i, kill := range kills {
		descriptions[i] = describeKill(kill)
	}
	return strings.Join(descriptions, ", ")
}

func describeKill(kill diagnose.Kill) string {
	text := "OOMKilled"
	switch kill.Evidence {
	case diagnose.Eviction:
		return subject(kill.ID) + "Evicted for using " + idl.FormatMemory(kill.Usage) + " with a request of " + orNone(kill.Size.Request)
	case diagnose.StartKill:
		text = "OOMKilled while starting"
	case diagnose.Sigkill:
		text = "SIGKILL (counted as OOM)"
	case diagnose.Exception:
		if text = kill.Exception; text == "" || text == diagnose.OutOfMemoryCode {
			text = "Out-of-memory exception"
		}
	case diagnose.Message:
		text = fmt.Sprintf("%q (counted as OOM)", kill.Exception)
	case diagnose.ExitCode:
		text = "Exit code " + kill.Exception + " (counted as OOM)"
	case diagnose.OOMKilled:
	}
	if kill.Size.Bytes() > 0 {
		text += " at " + kill.Size.String()
	}
	if limit := kill.Size.Limit; limit > 0 && limit < idl.Mi {
		text += " bytes (check the unit: 512 is bytes and 512m is half a byte, so write 512Mi)"
	}
	return subject(kill.ID) + text
}

// subject says where a kill happened, unless that is the task's own container.
func subject(id plugin.ContainerID) string {
	switch {
	case id.Name == "" && id.Group == "":
		return ""
	case id.Name == plugin.WholePod:
		return strings.TrimSpace(id.Group+" whole pod") + ": "
	case id.Name == "":
		return id.Group + ": "
	default:
		return strings.TrimSpace(id.Group+" container "+id.Name) + ": "
	}
}

func orNone(bytes int64) string {
	if bytes == 0 {
		return "none"
	}
	return idl.FormatMemory(bytes)
}
