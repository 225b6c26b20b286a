package idl

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/flyte-oom/flyte-oom/internal/base/scalar"
)

const (
	// KilledAtKey is the execution annotation that holds a KilledAt as JSON.
	KilledAtKey = "flyte-oom/killed-at"
	// MaxKilledAtBytes bounds that annotation, which Flyte copies onto every pod.
	MaxKilledAtBytes = 64 << 10
)

// KilledAt tells a recovered execution which sizes were too small in the one before it.
// It maps a task's name, then a node, then a container to a size.
//
// A node is its ID in its own workflow, or an ElementKey. A container is a ContainerKey, or a DiskKey.
// An empty size stands for the declared one.
type KilledAt map[string]map[string]map[string]string

// ElementKey names an element of a map task in a KilledAt.
func ElementKey(index int) string { return "[" + strconv.Itoa(index) + "]" }

// ContainerKey names a container in a KilledAt. An empty container is the primary one.
func ContainerKey(group, container string) string {
	if group == "" {
		return container
	}
	return group + "/" + container
}

// DiskKey names a container's ephemeral-storage in a KilledAt.
func DiskKey(group, container string) string { return "disk:" + ContainerKey(group, container) }

// Add notes a size unless a larger one is known.
func (k KilledAt) Add(task, node, container, size string) {
	if k[task] == nil {
		k[task] = map[string]map[string]string{}
	}
	if k[task][node] == nil {
		k[task][node] = map[string]string{}
	}
	if MemoryBytes(size) >= MemoryBytes(k[task][node][container]) {
		k[task][node][container] = size
	}
}

// ParseKilledAt reads the annotation. Blank text gives an empty map.
func ParseKilledAt(text string) (KilledAt, error) {
	if len(text) > MaxKilledAtBytes {
		return nil, errors.New("the annotation " + KilledAtKey + " is longer than 64 KiB")
	}
	var killed KilledAt
	if strings.TrimSpace(text) != "" && json.Unmarshal([]byte(text), &killed) != nil {
		return nil, fmt.Errorf("the annotation %s is unreadable: %q", KilledAtKey, scalar.Shorten(text))
	}
	if killed == nil {
		killed = KilledAt{}
	}
	return killed, nil
}
