// Package blob reads and writes small files in Flyte's metadata store, and never waits long for it.
package blob

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/flyteorg/flyte/flytestdlib/storage"

	"github.com/flyte-oom/flyte-oom/internal/safely"
)

const timeout = 30 * time.Second

// Read returns at most limit bytes of a file. Tasks can write to the store, so no file is trusted to
// be small.
func Read(ctx context.Context, store storage.RawStore, path storage.DataReference, limit int64) (content []byte,
	found bool, err error) {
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

// List returns the files under a directory. If there are more than most, it stops there and reports false.
func List(ctx context.Context, store storage.RawStore, dir storage.DataReference,
	most int) (files []storage.DataReference, complete bool, err error) {
	dir = storage.DataReference(strings.TrimSuffix(dir.String(), "/") + "/")
	_, bucket, key, err := dir.Split()
	if err != nil {
		return nil, false, err
	}
	type page struct {
		files []storage.DataReference
		next  storage.Cursor
	}
	for cursor := storage.NewCursorAtStart(); !storage.IsCursorEnd(cursor); {
		listed, err := Call(ctx, func(ctx context.Context) (p page, err error) {
			p.files, p.next, err = store.List(ctx, dir, min(most+1, 1000), cursor)
			return p, err
		})
		if storage.IsNotFound(err) {
			break
		} else if err != nil {
			return nil, false, err
		}
		for _, file := range listed.files {
			if name := nameUnder(file.String(), bucket, key); name != "" && !strings.HasSuffix(name, "/") {
				files = append(files, dir+storage.DataReference(reserved.Replace(name)))
			}
		}
		cursor = listed.next
		if len(files) > most {
			return files[:most], false, nil
		}
	}
	return files, true, nil
}

// reserved escapes what Flyte's store would otherwise read as part of a URL.
var reserved = strings.NewReplacer("%", "%25", "#", "%23", "?", "%3F")

// nameUnder returns "" for a file beside the directory, which the store lists too. The drivers give URLs of
// their own, which the store cannot open.
func nameUnder(address, bucket, key string) string {
	if unescaped, err := url.PathUnescape(address); err == nil && !strings.HasPrefix(address, "http") {
		address = unescaped
	}
	// Google's has "o" after the bucket.
	for _, dir := range []string{path.Join(bucket, key), path.Join("b", bucket, "o", key)} {
		if _, name, under := strings.Cut(address, "/"+dir+"/"); under {
			return name
		}
	}
	return ""
}

// Holds reports whether there is any file under a directory.
func Holds(ctx context.Context, store storage.RawStore, dir storage.DataReference) (bool, error) {
	scheme, _, _ := strings.Cut(store.GetBaseContainerFQN(ctx).String(), "://")
	if !strings.HasPrefix(dir.String(), scheme+"://") {
		return false, fmt.Errorf("%s is not in Flyte's store", dir)
	}
	return Call(ctx, func(ctx context.Context) (bool, error) {
		// The driver for local files walks the whole store to list, but it has real directories.
		if scheme == "file" {
			found, err := store.Head(ctx, dir)
			if err != nil && strings.Contains(err.Error(), "unexpected directory") {
				return true, nil
			}
			return err == nil && found.Exists(), err
		}
		files, _, err := store.List(ctx, storage.DataReference(strings.TrimSuffix(dir.String(), "/")+"/"), 1,
			storage.NewCursorAtStart())
		return len(files) > 0, err
	})
}
