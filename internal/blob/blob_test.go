package blob

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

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
