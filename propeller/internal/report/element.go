package report

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	controllerconfig "github.com/flyteorg/flyte/flytepropeller/pkg/controller/config"
	lru "github.com/hashicorp/golang-lru/v2"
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

// withElementReport adds as much of the report to the phase's custom info as an element has room for.
func withElementReport(phase core.PhaseInfo, width int, report *idl.Report) *structpb.Struct {
	theirs := &structpb.Struct{Fields: maps.Clone(phase.Info().CustomInfo.GetFields())}
	delete(theirs.Fields, idl.ReportKey)
	ours := within(roomFor(width, phase)-proto.Size(theirs), report)
	if len(theirs.Fields) == 0 {
		return ours
	}
	maps.Copy(theirs.Fields, ours.GetFields())
	return theirs
}

// roomFor is how many bytes one element of a map may add, so that the event still fits if all do. It is not positive
// where Flyte's own entries take that share.
func roomFor(width int, phase core.PhaseInfo) int {
	config := controllerconfig.GetConfig().ArrayNode
	logs := 0
	for _, link := range phase.Info().Logs {
		logs += proto.Size(link) + len("-4294967295") + 4 // Flyte adds the index to a link's name.
	}
	if !phase.Phase().IsTerminal() || config.UseMapPluginLogs {
		logs = max(logs, unknownLogBytes)
	}
	switch {
	case config.EventVersion != 0: // Each element has events of its own.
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

var recentReports, _ = lru.New[string, *structpb.Struct](256) // It fails only for a size below one.

// shared gives one struct for like reports. Flyte holds the events of all of a map's elements at once, and only reads
// them.
func shared(report *idl.Report) *structpb.Struct {
	key, err := json.Marshal(report)
	customInfo, found := recentReports.Get(string(key))
	if !found || err != nil {
		customInfo = withReport(nil, report)
		recentReports.Add(string(key), customInfo)
	}
	return customInfo
}
