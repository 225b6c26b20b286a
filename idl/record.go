package idl

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	flyteoomv1 "github.com/flyte-oom/flyte-oom/idl/gen/flyteoom/v1"
	"github.com/flyte-oom/flyte-oom/internal/base/scalar"
)

// Record is what a task remembers from one attempt to the next.
type Record = flyteoomv1.Record

const (
	// MaxRecordBytes is the longest record that ParseRecord reads.
	MaxRecordBytes = 64 << 10

	recordVersion = 1
	// With the fields around it, a record this long adds 256 bytes to a node status.
	recordBudget = 208
)

// FormatRecord writes a record as one line of JSON in the current version.
// It drops sizes from the middle of Tried to stay small.
func FormatRecord(record *Record) (string, error) {
	record = proto.CloneOf(record)
	record.Version = recordVersion
	for {
		loose, err := protojson.Marshal(record)
		var compact bytes.Buffer
		if err == nil {
			// protojson varies its spacing from build to build.
			err = json.Compact(&compact, loose)
		}
		if err != nil {
			return "", fmt.Errorf("encoding the OOM record: %w", err)
		}
		escaped := compact.Len() + bytes.Count(compact.Bytes(), []byte(`"`))
		if escaped <= recordBudget || len(record.GetTried()) <= 2 {
			return compact.String(), nil
		}
		record.Tried = slices.Delete(record.Tried, 1, 2)
	}
}

// ParseRecord reads a record of any version up to the current one. The sizes in it are not to be
// trusted: clamp them to the ceiling.
func ParseRecord(text string) (*Record, error) {
	if len(text) > MaxRecordBytes {
		return nil, fmt.Errorf("the OOM record is longer than %d bytes", MaxRecordBytes)
	}
	var header struct {
		Version uint64 `json:"v"`
	}
	if err := json.Unmarshal([]byte(text), &header); err != nil || header.Version == 0 {
		return nil, fmt.Errorf("the OOM record is unreadable: %q", scalar.Shorten(text))
	}
	if header.Version > recordVersion {
		return nil, fmt.Errorf("the OOM record has version %d, from a newer flyte-oom; this one reads up to %d",
			header.Version, recordVersion)
	}
	record := &Record{}
	if err := (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal([]byte(text), record); err != nil {
		return nil, fmt.Errorf("the OOM record is unreadable: %q", scalar.Shorten(text))
	}
	quantities := slices.Clone(record.GetTried())
	for _, size := range slices.Concat(record.GetSizes(), record.GetDisk()) {
		quantities = append(quantities, size.GetRequest(), size.GetLimit())
	}
	for _, quantity := range quantities {
		if quantity != "" && MemoryBytes(quantity) == 0 {
			return nil, fmt.Errorf("the OOM record is unreadable: %q is not a size", scalar.Shorten(quantity))
		}
	}
	return record, nil
}
