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

func (d driver) List(context.Context, storage.DataReference, int, storage.Cursor) ([]storage.DataReference,
	storage.Cursor, error) {
	return d.addresses, storage.NewCursorAtEnd(), nil
}

func TestListReadsEachDriversAddresses(t *testing.T) {
	for _, c := range []struct{ dir, address, want string }{
		{dir: "s3://my-data/data/", address: "https://s3-eu.amazonaws.com/my-data/data/a", want: "s3://my-data/data/a"},
		{dir: "s3://data/data", address: "https://s3-eu.amazonaws.com/data/data/a", want: "s3://data/data/a"},
		{dir: "s3://b/data/", address: "https://s3-eu.amazonaws.com/b/data2/data/a", want: ""},
		{dir: "s3://b", address: "https://s3-eu.amazonaws.com/b/a", want: "s3://b/a"},
		{
			dir: "s3://b/data/", address: "https://s3-eu.amazonaws.com/b/data/day=1%2F2#?",
			want: "s3://b/data/day=1%252F2%23%3F",
		},
		{
			dir: "gs://b/data/", address: "https://storage.googleapis.com//download/storage/v1/b/b/o/data/a b",
			want: "gs://b/data/a b",
		},
		{dir: "abfs://b/data/", address: "azure://account.blob.core.windows.net/b/data/a%20b", want: "abfs://b/data/a b"},
		{dir: "file://b/my%20data/", address: "file:///store/b/my%20data/100%25", want: "file://b/my%20data/100%25"},
	} {
		files, _, err := List(t.Context(), driver{addresses: []storage.DataReference{storage.DataReference(c.address)}},
			storage.DataReference(c.dir), 9)
		require.NoError(t, err)
		assert.Equal(t, c.want, append(files, "")[0].String(), c.address)
	}
}
