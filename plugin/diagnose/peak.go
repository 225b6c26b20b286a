package diagnose

import (
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
)

// PeakPrefix starts the line of a termination message that gives peak resident memory in bytes.
const PeakPrefix = "flyte-oom/peak-bytes="

// cpuPrefix starts the line that gives mean CPU use in millicores.
const cpuPrefix = "flyte-oom/cpu-millicores="

// Peak returns the peak that a container reported, or zero.
func Peak(pod *v1.Pod, container string) int64 { return reported(pod, container, PeakPrefix) }

// MeanCPU returns the millicores that a container reported, or zero.
func MeanCPU(pod *v1.Pod, container string) int64 { return reported(pod, container, cpuPrefix) }

// reported takes the last valid line.
func reported(pod *v1.Pod, container, prefix string) (number int64) {
	ended := sizing.StatusOf(pod, container).State.Terminated
	if ended == nil {
		return 0
	}
	for line := range strings.Lines(ended.Message) {
		if digits, found := strings.CutPrefix(strings.TrimSpace(line), prefix); found {
			if parsed, err := strconv.ParseInt(digits, 10, 64); err == nil && parsed > 0 {
				number = parsed
			}
		}
	}
	return number
}
