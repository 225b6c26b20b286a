package diagnose

import (
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
)

// PeakPrefix starts the line of a termination message that gives peak resident memory in bytes.
const PeakPrefix = "flyte-oom/peak-bytes="

// Peak returns the peak that a container reported, or zero. The last valid line wins.
func Peak(pod *v1.Pod, container string) int64 {
	ended := statusOf(pod, container).State.Terminated
	if ended == nil {
		return 0
	}
	var peak int64
	for line := range strings.Lines(ended.Message) {
		if digits, found := strings.CutPrefix(strings.TrimSpace(line), PeakPrefix); found {
			if bytes, err := strconv.ParseInt(digits, 10, 64); err == nil && bytes > 0 {
				peak = bytes
			}
		}
	}
	return peak
}
