package records

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/flyteorg/flyte/flytestdlib/storage"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/blob"
)

// InMetadataStore keeps the record of a map element, which has no stored status. Each OOM writes one
// file into the output directory of its attempt, and no later attempt changes it.
//
// outputDir is that of any attempt of the element. The data directory will not do: the retries of the
// whole map share it.
func InMetadataStore(store storage.RawStore, outputDir storage.DataReference) Store {
	return elementStore{store, elementDir(outputDir)}
}

// elementDir is the directory that holds the output directories of all of an element's attempts.
func elementDir(outputDir storage.DataReference) string {
	dir := strings.TrimSuffix(outputDir.String(), "/")
	return dir[:strings.LastIndex(dir, "/")+1]
}

type elementStore struct {
	store      storage.RawStore
	elementDir string
}

func (s elementStore) path(attempt uint32) storage.DataReference {
	return storage.DataReference(s.elementDir + strconv.FormatUint(uint64(attempt), 10) + "/flyte-oom.json")
}

func (s elementStore) Load(ctx context.Context, before uint32) (Loaded, error) {
	var loaded Loaded
	for attempt := before; attempt > 0 && loaded.Record == nil; attempt-- {
		content, found, err := blob.Read(ctx, s.store, s.path(attempt-1), idl.MaxRecordBytes+1)
		if err != nil {
			return Loaded{}, fmt.Errorf("reading the OOM record: %w", err)
		}
		if !found {
			continue
		}
		if loaded.Record, err = idl.ParseRecord(string(content)); err != nil {
			loaded.Unreadable = err
		}
	}
	return loaded, nil
}

func (s elementStore) Save(ctx context.Context, attempt uint32, record *idl.Record) error {
	text, err := idl.FormatRecord(record)
	if err != nil {
		return err
	}
	if err := blob.Write(ctx, s.store, s.path(attempt), []byte(text)); err != nil {
		return fmt.Errorf("writing the OOM record: %w", err)
	}
	return nil
}
