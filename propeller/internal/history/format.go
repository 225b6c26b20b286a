package history

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/flyte-oom/flyte-oom/plugin/sizing"
)

const (
	formatVersion = 1
	maxFileBytes  = 256 << 10
	// Clocks of shards differ a little. A file cannot keep an entry for ever by dating it ahead.
	clockSkew = time.Hour
)

var errNewerVersion = errors.New("the history is from a newer flyte-oom")

// Key is what a history belongs to. A change of the declared size starts a new one.
type Key struct {
	Project, Domain, Task string
	Declared              int64
}

func (k Key) path() string {
	task := sha256.Sum256([]byte(k.Task))
	return fmt.Sprintf("%s/%s/%x-%d.json", url.PathEscape(k.Project), url.PathEscape(k.Domain), task[:12], k.Declared)
}

// Entry is one observation as it is stored.
type Entry struct {
	// ID names the attempt, so that a repeated round or a second shard adds it once.
	ID      string         `json:"id"`
	AtMs    int64          `json:"at"`
	Outcome sizing.Outcome `json:"outcome"`
	Size    int64          `json:"size"`
	Peak    int64          `json:"peak,omitempty"`
	// Retry is false for the first attempt of a run.
	Retry bool `json:"retry,omitempty"`
}

type file struct {
	Version int `json:"version"`
	// Task is for people; the path holds only its hash.
	Task    string  `json:"task"`
	Entries []Entry `json:"observations"`
}

func encode(key Key, entries []Entry) ([]byte, error) {
	return json.Marshal(file{Version: formatVersion, Task: key.Task, Entries: entries})
}

func decode(content []byte) ([]Entry, error) {
	var header struct{ Version int }
	if json.Unmarshal(content, &header) == nil && header.Version > formatVersion {
		return nil, errNewerVersion
	}
	var f file
	if err := json.Unmarshal(content, &f); err != nil || f.Version != formatVersion {
		return nil, errors.New("the history is unreadable")
	}
	return slices.DeleteFunc(f.Entries, func(e Entry) bool {
		known := slices.Contains([]sizing.Outcome{sizing.Succeeded, sizing.Killed, sizing.Suspect, sizing.Unplaced}, e.Outcome)
		return !known || e.Size <= 0 || e.Peak < 0 || len(e.ID) > 64
	}), nil
}

// merge returns the newest distinct entries that have not expired, oldest first, in a new slice.
func merge(now time.Time, ttl time.Duration, lists ...[]Entry) []Entry {
	seen := map[string]bool{}
	merged := slices.DeleteFunc(slices.Concat(lists...), func(e Entry) bool {
		repeated := seen[e.ID]
		seen[e.ID] = true
		return repeated || e.AtMs <= now.Add(-ttl).UnixMilli() || e.AtMs > now.Add(clockSkew).UnixMilli()
	})
	slices.SortStableFunc(merged, func(a, b Entry) int { return cmp.Compare(a.AtMs, b.AtMs) })
	return slices.Clone(merged[max(len(merged)-sizing.MaxObservations, 0):])
}
