// Package storetest is a metadata store in memory for tests. Unlike Flyte's, it counts its calls and
// can fail or hang.
package storetest

import (
	"context"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/flyteorg/flyte/flytestdlib/storage"
)

// Store has the reads and writes of a storage.RawStore.
type Store struct {
	storage.RawStore
	// Calls counts reads, writes and checks for existence.
	Calls atomic.Int64
	// Before, if set, runs ahead of each call and can fail it.
	Before func(context.Context) error

	files sync.Map
}

// New returns an empty store.
func New() *Store { return &Store{} }

// Put writes a file without counting a call.
func (s *Store) Put(path storage.DataReference, content string) { s.files.Store(path, content) }

// Get returns a file, or "", without counting a call.
func (s *Store) Get(path storage.DataReference) string {
	content, _ := s.files.Load(path)
	text, _ := content.(string)
	return text
}

func (s *Store) call(ctx context.Context) error {
	if s.Calls.Add(1); s.Before != nil {
		return s.Before(ctx)
	}
	return nil
}

// GetBaseContainerFQN implements storage.RawStore.
func (s *Store) GetBaseContainerFQN(context.Context) storage.DataReference { return "mem://store" }

// ReadRaw implements storage.RawStore.
func (s *Store) ReadRaw(ctx context.Context, path storage.DataReference) (io.ReadCloser, error) {
	if err := s.call(ctx); err != nil {
		return nil, err
	}
	if _, found := s.files.Load(path); !found {
		return nil, os.ErrNotExist
	}
	return io.NopCloser(strings.NewReader(s.Get(path))), nil
}

// WriteRaw implements storage.RawStore.
func (s *Store) WriteRaw(ctx context.Context, path storage.DataReference, _ int64, _ storage.Options,
	raw io.Reader) error {
	if err := s.call(ctx); err != nil {
		return err
	}
	content, err := io.ReadAll(raw)
	s.Put(path, string(content))
	return err
}

// Head implements storage.RawStore.
func (s *Store) Head(ctx context.Context, path storage.DataReference) (storage.Metadata, error) {
	return metadata{size: int64(len(s.Get(path)))}, s.call(ctx)
}

// List implements storage.RawStore, in one page.
func (s *Store) List(ctx context.Context, dir storage.DataReference, _ int,
	_ storage.Cursor) (files []storage.DataReference, _ storage.Cursor, _ error) {
	for path := range s.files.Range {
		if file := path.(storage.DataReference); strings.HasPrefix(file.String(), dir.String()) {
			files = append(files, file)
		}
	}
	return files, storage.NewCursorAtEnd(), s.call(ctx)
}

type metadata struct {
	storage.Metadata
	size int64
}

func (m metadata) Exists() bool { return m.size > 0 }
func (m metadata) Size() int64  { return m.size }
