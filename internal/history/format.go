package history

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine/learn"
)

const (
	formatVersion = 1
	maxFileBytes  = 256 << 10
	// Clocks of shards differ a little. A file cannot keep an entry for ever by dating it ahead.
	clockSkew = time.Hour
)

var (
	errNewerVersion = errors.New("the history is from a newer flyte-oom")
	errUnreadable   = errors.New("the history is unreadable")
)

// Key is what a history belongs to. A change of the declared size starts a new one.
type Key struct {
	Project, Domain, Task string
	Declared              int64
	// Group and Replicas are set for a job. Fewer workers each need more.
	Group    string
	Replicas int
}

// path has more than a number after the dash for a group, so releases before 0.4.0 pass over it.
func (k Key) path() string {
	name := fmt.Sprint(hashOf(k.Task), "-", k.Declared)
	if k.Group != "" {
		name += fmt.Sprint("-", hashOf(k.Group), "x", k.Replicas)
	}
	return fmt.Sprintf("%s/%s/%s.json", url.PathEscape(k.Project), url.PathEscape(k.Domain), name)
}

func hashOf(task string) string {
	sum := sha256.Sum256([]byte(task))
	return hex.EncodeToString(sum[:12])
}

// Entry is one observation as it is stored.
type Entry struct {
	// ID names the attempt, so that a repeated round or a second shard adds it once.
	ID      string        `json:"id"`
	AtMs    int64         `json:"at"`
	Outcome learn.Outcome `json:"outcome"`
	Size    int64         `json:"size"`
	Peak    int64         `json:"peak,omitempty"`
	// Retry is false for the first attempt of a run.
	Retry bool `json:"retry,omitempty"`
	// Sampled means that Peak is from Prometheus.
	Sampled bool `json:"sampled,omitempty"`
	// Input and InputOf are the run's learn.Input.
	Input   float64 `json:"input,omitempty"`
	InputOf string  `json:"inputOf,omitempty"`
	// Seconds is how long a successful attempt ran.
	Seconds float64 `json:"seconds,omitempty"`
	// WorkingSet is the highest sample from the metrics API, or the use that an eviction named.
	WorkingSet int64     `json:"workingSet,omitempty"`
	CPU        learn.CPU `json:"cpu,omitzero"`
}

// EntryOf leaves out what identifies the run, and its input.
func EntryOf(seen learn.Observation) Entry {
	entry := Entry{Outcome: seen.Outcome, Size: seen.Size, Peak: seen.Peak.Proven(), Seconds: seen.Seconds, CPU: seen.CPU}
	if entry.Peak == 0 {
		entry.WorkingSet = seen.Peak.Bytes
	}
	entry.Sampled = entry.Peak > 0 && !seen.Peak.IsExact()
	return entry
}

func (e Entry) peak() sizing.Peak {
	switch {
	case e.Peak > 0 && e.Sampled:
		return sizing.Peak{Bytes: e.Peak, Source: sizing.Prometheus}
	case e.Peak > 0:
		return sizing.Peak{Bytes: e.Peak, Source: sizing.Reported}
	case e.WorkingSet > 0:
		return sizing.Peak{Bytes: e.WorkingSet, Source: sizing.MetricsAPI}
	default:
		return sizing.Peak{}
	}
}

// addSamples takes what Prometheus has said after the run.
func (e *Entry) addSamples(later Entry) {
	if e.Peak == 0 {
		e.Peak, e.Sampled = later.Peak, later.Sampled
	}
	if e.CPU.Used == 0 && later.CPU.Used > 0 {
		e.CPU = later.CPU
	}
}

// Known returns what the entries tell the learner about a run with the given input.
func Known(entries []Entry, input learn.Input) learn.History {
	known := learn.History{Input: input, Observations: make([]learn.Observation, 0, len(entries))}
	open := 0
	for _, entry := range entries {
		if entry.InputOf != input.Of {
			entry.Input = 0
		}
		known.Observations = append(known.Observations, learn.Observation{
			Outcome: entry.Outcome, Size: entry.Size, Peak: entry.peak(), Input: entry.Input,
			Seconds: entry.Seconds, CPU: entry.CPU,
		})
		// A success is a run, also if its first attempt has taught nothing. So is a failure that no success has followed.
		switch {
		case !entry.Retry && entry.Outcome != learn.Succeeded:
			known.Runs++
			open++
		case entry.Retry && entry.Outcome == learn.Succeeded && open > 0:
			open--
		case entry.Outcome == learn.Succeeded || known.Runs == 0:
			known.Runs++
		}
	}
	return known
}

type file struct {
	Version int `json:"version"`
	// The path holds only the hashes of Task and Group.
	Task     string  `json:"task"`
	Group    string  `json:"group,omitempty"`
	Replicas int     `json:"replicas,omitempty"`
	Entries  []Entry `json:"observations"`
	// ForgottenMs voids the entries up to that time, wherever they are still held.
	ForgottenMs int64 `json:"forgotten,omitempty"`
}

func encode(key Key, content file) ([]byte, error) {
	content.Version, content.Task, content.Group, content.Replicas = formatVersion, key.Task, key.Group, key.Replicas
	return json.Marshal(content)
}

func decode(content []byte) (file, error) {
	var header struct{ Version int }
	if json.Unmarshal(content, &header) == nil && header.Version > formatVersion {
		return file{}, errNewerVersion
	}
	var f file
	if err := json.Unmarshal(content, &f); err != nil || f.Version != formatVersion {
		return file{}, errUnreadable
	}
	f.Entries = slices.DeleteFunc(f.Entries, func(e Entry) bool {
		known := []learn.Outcome{learn.Succeeded, learn.Killed, learn.Suspect, learn.Unplaced, learn.Evicted}
		return !slices.Contains(known, e.Outcome) || e.Size <= 0 || e.Peak < 0 || len(e.ID) > 64
	})
	for i := 1; i < len(f.Entries); i++ {
		if f.Entries[i].InputOf == f.Entries[i-1].InputOf {
			f.Entries[i].InputOf = f.Entries[i-1].InputOf // One copy serves them all.
		}
	}
	return f, nil
}

// merged returns the newest distinct entries that are neither expired nor forgotten, oldest first, in a new slice.
func (f file) merged(now time.Time, ttl time.Duration, others ...file) file {
	var merged file
	position, latest := map[string]int{}, now.Add(clockSkew).UnixMilli()
	for _, part := range append([]file{f}, others...) {
		if part.ForgottenMs <= latest {
			merged.ForgottenMs = max(merged.ForgottenMs, part.ForgottenMs)
		}
		for _, entry := range part.Entries {
			if i, repeated := position[entry.ID]; !repeated {
				position[entry.ID], merged.Entries = len(merged.Entries), append(merged.Entries, entry)
			} else {
				merged.Entries[i].addSamples(entry)
			}
		}
	}
	oldest := max(now.Add(-ttl).UnixMilli(), merged.ForgottenMs)
	entries := slices.DeleteFunc(merged.Entries, func(e Entry) bool { return e.AtMs <= oldest || e.AtMs > latest })
	slices.SortStableFunc(entries, func(a, b Entry) int { return cmp.Compare(a.AtMs, b.AtMs) })
	merged.Entries = slices.Clone(entries[max(len(entries)-learn.MaxObservations, 0):])
	return merged
}
