package report

import (
	"slices"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	controllerconfig "github.com/flyteorg/flyte/flytepropeller/pkg/controller/config"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/flyte-oom/flyte-oom/idl"
)

// Flyte puts all elements that a round has touched into one event, and a map whose event flyteadmin refuses is lost.
const (
	// mostEventBytes leaves some of flyteadmin's 4 MiB for the rest of the event.
	mostEventBytes = 4<<20 - 128<<10
	// entryBytes bounds an element's entry without its log links and our report: a name, three numbers and the framing.
	entryBytes = 80
	// unknownLogBytes stands in for links that an element does not have yet, and others in the same event may have.
	unknownLogBytes = 1024
)

// roomFor is how many bytes one element of a map may add, so that the event still fits if all do. It is not positive
// where Flyte's own entries take that share.
func roomFor(width int, phase core.PhaseInfo) int {
	maps := controllerconfig.GetConfig().ArrayNode
	logs := 0
	for _, link := range phase.Info().Logs {
		logs += proto.Size(link) + len("-4294967295") + 4 // Flyte adds the index to a link's name.
	}
	if !phase.Phase().IsTerminal() || maps.UseMapPluginLogs {
		logs = max(logs, unknownLogBytes)
	}
	switch {
	case maps.EventVersion != 0: // Each element has events of its own.
		return mostEventBytes
	case width == 0:
		return 0
	default:
		return mostEventBytes/width - entryBytes - logs
	}
}

// omissions shorten a report step by step. The commands can do without the first, and show no CPU without the second.
var omissions = []func(*idl.Report){
	func(r *idl.Report) {
		r.Notes, r.Reason, r.Memory, r.InstanceClass, r.LearntFromRuns = nil, "", "", "", 0
		if r.Action == "" {
			r.Ceiling = ""
		}
		r.Containers = slices.DeleteFunc(r.Containers,
			func(c idl.ContainerReport) bool { return c.Name != "" && c.Evidence == "" })
		r.Disk = slices.DeleteFunc(r.Disk, func(c idl.ContainerReport) bool { return c.Evidence == "" })
	},
	func(r *idl.Report) { r.CPURequest, r.CPUUsed, r.DeclaredCPU = "", "", "" },
}

// within returns the longest form of the report that takes no more than room, or nil.
func within(room int, report *idl.Report) *structpb.Struct {
	for step := 0; room > 0; step++ {
		if customInfo := shared(report); proto.Size(customInfo) <= room {
			return customInfo
		}
		if step == len(omissions) {
			break
		}
		omissions[step](report)
	}
	return nil
}
