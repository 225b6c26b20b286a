// Package blob reads and writes small files in Flyte's metadata store, and never waits long for it.
package blob

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/flyteorg/flyte/flytestdlib/storage"

	"github.com/flyte-oom/flyte-oom/propeller/internal/safely"
)

const timeout = 30 * time.Second

// Read returns at most limit bytes of a file. Tasks can write to the store, so no file is trusted to
// be small.
func Read(ctx context.Context, store storage.RawStore, path storage.DataReference, limit int64) (content []byte, found bool, err error) {
	content, err = Call(ctx, func(ctx context.Context) ([]byte, error) {
		reader, err := store.ReadRaw(ctx, path)
		if err != nil && !storage.IsFailedWriteToCache(err) {
			return nil, err
		}
		defer func() { _ = reader.Close() }()
		return io.ReadAll(io.LimitReader(reader, limit))
	})
	switch {
	case storage.IsNotFound(err):
		return nil, false, nil
	case storage.IsExceedsLimit(err):
		// Reading again will not help. Empty content is unreadable to every caller.
		return nil, true, nil
	default:
		return content, err == nil, err
	}
}

// Write replaces a file.
func Write(ctx context.Context, store storage.RawStore, path storage.DataReference, content []byte) error {
	_, err := Call(ctx, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, store.WriteRaw(ctx, path, int64(len(content)), storage.Options{}, bytes.NewReader(content))
	})
	if storage.IsFailedWriteToCache(err) {
		return nil
	}
	return err
}

// Call makes any use of the store end in time. Flyte's drivers ignore the context, so one that hangs
// is left behind in its goroutine. The driver for local files also panics on some failures.
func Call[T any](ctx context.Context, use func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	type result struct {
		value T
		err   error
	}
	done := make(chan result, 1)
	go func() {
		answer := result{err: errors.New("the storage driver crashed")}
		safely.Run(ctx, "calling the metadata store", func() { answer.value, answer.err = use(ctx) })
		done <- answer
	}()
	select {
	case answer := <-done:
		return answer.value, answer.err
	case <-ctx.Done():
		var none T
		return none, fmt.Errorf("the metadata store did not answer: %w", ctx.Err())
	}
}
