package blob

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/flyteorg/flyte/flytestdlib/storage"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flyte-oom/flyte-oom/internal/testaid/storetest"
)

func TestAStoreThatIgnoresTheContextTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := storetest.New()
		store.Before = func(context.Context) error {
			time.Sleep(time.Hour)
			return nil
		}
		start := time.Now()
		_, _, err := Read(t.Context(), store, "mem://store/a", 10)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorIs(t, Write(t.Context(), store, "mem://store/a", nil), context.DeadlineExceeded)
		assert.Equal(t, 2*timeout, time.Since(start))
		time.Sleep(time.Hour)
	})
}

func TestADriverThatPanicsGivesAnError(t *testing.T) {
	store := storetest.New()
	store.Before = func(context.Context) error { panic("no such directory") }
	assert.ErrorContains(t, Write(t.Context(), store, "mem://store/a", nil), "the storage driver crashed")
}

// driver lists what a storage driver would, whatever it is asked for.
type driver struct {
	storage.RawStore
	addresses []storage.DataReference
}

func (d driver) List(context.Context, storage.DataReference, int, storage.Cursor) ([]storage.DataReference, storage.Cursor, error) {
	return d.addresses, storage.NewCursorAtEnd(), nil
}

func TestListReadsEachDriversAddresses(t *testing.T) {
	for _, c := range []struct{ dir, address, want string }{
		{"s3://my-data/data/", "https://s3-eu.amazonaws.com/my-data/data/a", "s3://my-data/data/a"},
		{"s3://data/data", "https://s3-eu.amazonaws.com/data/data/a", "s3://data/data/a"},
		{"s3://b/data/", "https://s3-eu.amazonaws.com/b/data2/data/a", ""},
		{"s3://b", "https://s3-eu.amazonaws.com/b/a", "s3://b/a"},
		{"s3://b/data/", "https://s3-eu.amazonaws.com/b/data/day=1%2F2#?", "s3://b/data/day=1%252F2%23%3F"},
		{"gs://b/data/", "https://storage.googleapis.com//download/storage/v1/b/b/o/data/a b", "gs://b/data/a b"},
		{"abfs://b/data/", "azure://account.blob.core.windows.net/b/data/a%20b", "abfs://b/data/a b"},
		{"file://b/my%20data/", "file:///store/b/my%20data/100%25", "file://b/my%20data/100%25"},
	} {
		files, _, err := List(t.Context(), driver{addresses: []storage.DataReference{storage.DataReference(c.address)}}, storage.DataReference(c.dir), 9)
		require.NoError(t, err)
		assert.Equal(t, c.want, append(files, "")[0].String(), c.address)
	}
}
