package facts

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/flyte-oom/flyte-oom/plugin"
)

// Primary is the container that runs a task that is one pod.
var Primary = plugin.ContainerID{}

// Sizes is the memory of each container in a pod or a job.
type Sizes map[plugin.ContainerID]plugin.Size

// IDs lists the containers by group and name, so a group's primary container comes first.
func (s Sizes) IDs() []plugin.ContainerID {
	return slices.SortedFunc(maps.Keys(s), func(a, b plugin.ContainerID) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Name, b.Name))
	})
}

// With returns a copy in which one container has the given size.
func (s Sizes) With(id plugin.ContainerID, size plugin.Size) Sizes {
	changed := make(Sizes, len(s)+1)
	maps.Copy(changed, s)
	changed[id] = size
	return changed
}

// Without returns a copy that lacks one container.
func (s Sizes) Without(id plugin.ContainerID) Sizes {
	changed := maps.Clone(s)
	delete(changed, id)
	return changed
}

// String gives "4Gi", or "4Gi (container cache 512Mi)", or "master 1Gi, worker 4Gi".
func (s Sizes) String() string {
	var primaries, others []string
	for _, id := range s.IDs() {
		switch size := s[id]; {
		case size.Bytes() == 0:
		case id.Name == "":
			primaries = append(primaries, strings.TrimSpace(id.Group+" "+size.String()))
		case id.Name == plugin.WholePod:
			others = append(others, strings.TrimSpace(id.Group+" whole pod "+size.String()))
		default:
			others = append(others, strings.TrimSpace(id.Group+" container "+id.Name+" "+size.String()))
		}
	}
	if len(others) == 0 || len(primaries) == 0 {
		return strings.Join(append(primaries, others...), ", ")
	}
	return strings.Join(primaries, ", ") + " (" + strings.Join(others, ", ") + ")"
}
