// Package blob reads and writes small files in Flyte's metadata store.
package blob

import (
	"bytes"
	"context"
	"errors"
	"io"
	"time"

	"github.com/flyteorg/flyte/flytestdlib/storage"

	"github.com/flyte-oom/flyte-oom/propeller/internal/safely"
)

const timeout = 30 * time.Second

// Read returns at most limit bytes of a file. Tasks can write to the store, so no file is trusted to
// be small.
func Read(ctx context.Context, store storage.RawStore, path storage.DataReference, limit int64) (content []byte, found bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var reader io.ReadCloser
	err = guarded(ctx, func() (err error) {
		reader, err = store.ReadRaw(ctx, path)
		return err
	})
	switch {
	case storage.IsNotFound(err):
		return nil, false, nil
	case storage.IsExceedsLimit(err):
		// Reading again will not help. Empty content is unreadable to every caller.
		return nil, true, nil
	case err != nil && !storage.IsFailedWriteToCache(err):
		return nil, false, err
	}
	defer func() { _ = reader.Close() }()
	content, err = io.ReadAll(io.LimitReader(reader, limit))
	return content, err == nil, err
}

// Write replaces a file.
func Write(ctx context.Context, store storage.RawStore, path storage.DataReference, content []byte) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := guarded(ctx, func() error {
		return store.WriteRaw(ctx, path, int64(len(content)), storage.Options{}, bytes.NewReader(content))
	})
	if storage.IsFailedWriteToCache(err) {
		return nil
	}
	return err
}

// guarded turns a panic into an error. Flyte's driver for local files panics on some failures.
func guarded(ctx context.Context, call func() error) error {
	err := errors.New("the storage driver crashed")
	safely.Run(ctx, "calling the metadata store", func() { err = call() })
	return err
}
