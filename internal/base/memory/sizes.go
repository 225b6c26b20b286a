package memory

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// Primary is the container that runs a task that is one pod.
var Primary = ContainerID{}

// Sizes is the memory of each container in a pod or a job.
type Sizes map[ContainerID]Size

// IDs lists the containers by group and name, so a group's primary container comes first.
func (s Sizes) IDs() []ContainerID {
	return slices.SortedFunc(maps.Keys(s), func(a, b ContainerID) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Name, b.Name))
	})
}

// With returns a copy in which one container has the given size.
func (s Sizes) With(id ContainerID, size Size) Sizes {
	changed := make(Sizes, len(s)+1)
	maps.Copy(changed, s)
	changed[id] = size
	return changed
}

// OverriddenBy returns a copy with the sizes of top in place of its own.
func (s Sizes) OverriddenBy(top Sizes) Sizes {
	merged := make(Sizes, len(s)+len(top))
	maps.Copy(merged, s)
	maps.Copy(merged, top)
	return merged
}

// Without returns a copy that lacks one container.
func (s Sizes) Without(id ContainerID) Sizes {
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
		case id.Name == WholePod:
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
