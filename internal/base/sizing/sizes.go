package sizing

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// Primary is the container that runs a task that is one pod.
var Primary = ContainerID{}

// Sizes has the memory of each container in a pod or a job, and its disk if it declares any.
type Sizes map[ContainerID]Size

// IDs lists the containers by group and name, so a group's primary container comes first.
func (s Sizes) IDs() []ContainerID {
	return slices.SortedFunc(maps.Keys(s), func(a, b ContainerID) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Resource, b.Resource))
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

// Of returns a copy with the sizes of one resource.
func (s Sizes) Of(resource Resource) Sizes {
	kept := maps.Clone(s)
	maps.DeleteFunc(kept, func(id ContainerID, _ Size) bool { return id.Resource != resource })
	return kept
}

// Label names a container for people, as in "worker container cache". It is empty for the Primary.
func Label(id ContainerID) string {
	switch id.Name {
	case "":
		return id.Group
	case WholePod:
		return strings.TrimSpace(id.Group + " whole pod")
	default:
		return strings.TrimSpace(id.Group + " container " + id.Name)
	}
}

// String gives "4Gi", or "4Gi (disk 10Gi, container cache 512Mi)", or "master 1Gi, worker 4Gi".
func (s Sizes) String() string {
	var primaries, others []string
	for _, id := range s.IDs() {
		words := Label(id)
		if id.Resource == Disk {
			words += " disk"
		}
		switch words = strings.TrimSpace(words + " " + s[id].String()); {
		case s[id].Bytes() == 0:
		case id == ContainerID{Group: id.Group}:
			primaries = append(primaries, words)
		default:
			others = append(others, words)
		}
	}
	if len(others) == 0 || len(primaries) == 0 {
		return strings.Join(append(primaries, others...), ", ")
	}
	return strings.Join(primaries, ", ") + " (" + strings.Join(others, ", ") + ")"
}
