package history

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/utils/clock"

	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine/learn"
	"github.com/flyte-oom/flyte-oom/internal/testaid/storetest"
)

const (
	ttl      = 24 * time.Hour
	storedAt = "mem://store/history/genomics/production/3184590651a1bda4a0a4d465-104857600.json"
)

var key = Key{Project: "genomics", Domain: "production", Task: "app.align", Declared: 100 << 20}

func open(ctx context.Context, store *storetest.Store) *History {
	return New(ctx, Files{store, "mem://store/history"}, ttl, clock.RealClock{})
}

func killed(id any) Entry { return Entry{ID: fmt.Sprint(id), Outcome: learn.Killed, Size: 1 << 30} }

// settle lets the workers finish. Time in a synctest bubble is not real.
func settle() { time.Sleep(time.Minute) }

func TestVersion1(t *testing.T) {
	golden, err := os.ReadFile("testdata/history-v1.json")
	require.NoError(t, err)
	want := []Entry{
		{ID: "a1", AtMs: 1700000000000, Outcome: learn.Killed, Size: 100 << 20},
		{ID: "b2", AtMs: 1700000001000, Outcome: learn.Suspect, Size: 200 << 20, Retry: true},
		{ID: "c3", AtMs: 1700000002000, Outcome: learn.Succeeded, Size: 400 << 20, Peak: 300 << 20, Retry: true},
	}
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.UnixMilli(1700000003000)))
		store := storetest.New()
		store.Put(storedAt, string(golden))
		assert.Equal(t, want, open(t.Context(), store).Get(t.Context(), key))
	})
	written, err := encode(key, file{Entries: want})
	require.NoError(t, err)
	assert.Equal(t, string(golden), string(written))
}

func TestVersion1WithEveryField(t *testing.T) {
	golden, err := os.ReadFile("testdata/history-v1-inputs.json")
	require.NoError(t, err)
	read, err := decode(golden)
	require.NoError(t, err)
	assert.Equal(t, file{Version: 1, Task: key.Task, ForgottenMs: 1600000000000, Entries: []Entry{
		{ID: "a1", AtMs: 1700000000000, Outcome: learn.Unplaced, Size: 100 << 20},
		{
			ID: "b2", AtMs: 1700000001000, Outcome: learn.Succeeded, Size: 400 << 20, Peak: 300 << 20, Sampled: true,
			Input: 1.5e9, InputOf: "bytes of reads",
		},
	}}, read)
}

func TestVersion1WithRunTimes(t *testing.T) {
	golden, err := os.ReadFile("testdata/history-v1-seconds.json")
	require.NoError(t, err)
	read, err := decode(golden)
	require.NoError(t, err)
	assert.Equal(
		t,
		[]learn.Observation{
			{
				Outcome: learn.Succeeded,
				Size:    400 << 20,
				Peak:    sizing.Peak{Bytes: 300 << 20, Source: sizing.Reported},
				Seconds: 90.5,
			},
		},
		Known(read.Entries, learn.Input{}).Observations,
	)
}

func TestVersion1WithWorkingSetsAndCPU(t *testing.T) {
	golden, err := os.ReadFile("testdata/history-v1-cpu.json")
	require.NoError(t, err)
	read, err := decode(golden)
	require.NoError(t, err)
	assert.Equal(t, []learn.Observation{{
		Outcome: learn.Succeeded, Size: 400 << 20, Peak: sizing.Peak{Bytes: 300 << 20, Source: sizing.MetricsAPI},
		CPU: learn.CPU{Used: 400, Wanted: 500, Requested: 600, Declared: 2000},
	}}, Known(read.Entries, learn.Input{}).Observations)
	written, err := encode(key, read)
	require.NoError(t, err)
	assert.Equal(t, string(golden), string(written))
}

func TestVersion1WithGroupsAndEvictions(t *testing.T) {
	group := key
	group.Group, group.Replicas = "worker", 4
	for name, c := range map[string]struct {
		key  Key
		want Entry
	}{
		"group":   {key: group, want: Entry{Outcome: learn.Killed, Size: 100 << 20}},
		"evicted": {key: key, want: Entry{Outcome: learn.Evicted, Size: 400 << 20, WorkingSet: 300 << 20}},
	} {
		golden, err := os.ReadFile("testdata/history-v1-" + name + ".json")
		require.NoError(t, err)
		read, err := decode(golden)
		require.NoError(t, err)
		c.want.ID, c.want.AtMs = "a1", 1700000000000
		assert.Equal(t, []Entry{c.want}, read.Entries)
		written, err := encode(c.key, read)
		require.NoError(t, err)
		assert.Equal(t, string(golden), string(written))
	}
	assert.Equal(t, strings.TrimSuffix(key.path(), ".json")+"-87eba76e7f3164534045ba92x4.json", group.path())
}

func TestEntriesAreDistinctBoundedAndExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := storetest.New()
		h := open(t.Context(), store)
		for i := range 150 {
			h.Add(key, killed(i))
			h.Add(key, killed(i))
		}
		settle()
		assert.LessOrEqual(t, store.Calls.Load(), int64(4), "writes are batched")

		entries := open(t.Context(), store).Get(t.Context(), key)
		require.Len(t, entries, learn.MaxObservations)
		assert.Equal(t, "50", entries[0].ID)
		time.Sleep(ttl)
		assert.Empty(t, h.Get(t.Context(), key))
	})
}

func TestShardsMergeWhatTheyLearn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := storetest.New()
		shards := []*History{open(t.Context(), store), open(t.Context(), store), open(t.Context(), store)}
		var racing sync.WaitGroup
		for i, shard := range shards {
			racing.Go(func() { shard.Add(key, killed(i)) })
		}
		racing.Wait()
		// What a race lost is stored with the loser's next entry.
		for i, shard := range shards {
			settle()
			shard.Add(key, killed(10+i))
		}
		settle()
		assert.Len(t, shards[0].Get(t.Context(), key), 6)
	})
}

func TestAHangingStoreCostsOneShortWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := storetest.New()
		store.Before = func(ctx context.Context) error {
			<-ctx.Done()
			return ctx.Err()
		}
		h, start := open(t.Context(), store), time.Now()
		for i := range 2 * cachedTasks {
			task := Key{Task: fmt.Sprint(i)}
			h.Add(task, killed(i))
			require.Len(t, h.Get(t.Context(), task), 1)
		}
		assert.Equal(t, readWait, time.Since(start))
	})
}

func TestAFailedReadNeverOverwrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := storetest.New()
		var failOnce atomic.Bool
		store.Before = func(context.Context) error {
			if failOnce.Swap(false) {
				return errors.New("down")
			}
			return nil
		}
		open(t.Context(), store).Add(key, killed("old"))
		settle()

		failOnce.Store(true)
		h := open(t.Context(), store)
		h.Add(key, killed("during"))
		settle()
		h.Add(key, killed("after"))
		settle()
		assert.Len(t, open(t.Context(), store).Get(t.Context(), key), 3)
	})
}

func TestADamagedFileHealsAndANewerOneIsLeftAlone(t *testing.T) {
	for content, overwritten := range map[string]bool{
		`{"version":1,"observations":[{"id`:       true,
		strings.Repeat(" ", maxFileBytes) + "{}":  true,
		`{"version":2,"observations":"reshaped"}`: false,
	} {
		synctest.Test(t, func(t *testing.T) {
			store := storetest.New()
			store.Put(storedAt, content)
			h := open(t.Context(), store)
			assert.Empty(t, h.Get(t.Context(), key))
			h.Add(key, killed(1))
			settle()
			assert.Equal(t, overwritten, strings.Contains(store.Get(storedAt), "killed"))
		})
	}
}

func TestTheCacheIsBoundedWith100000Tasks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := open(t.Context(), storetest.New())
		for i := range 100_000 {
			h.Add(Key{Task: fmt.Sprint(i)}, killed(i))
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		assert.Equal(t, cachedTasks, h.tasks.Len())
	})
}

// BenchmarkMemory gives the heap after many tasks have each filled their history. The store hangs, so
// the write queue is full too.
func BenchmarkMemory(b *testing.B) {
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc) / (1 << 20)
	}
	before := heap()
	for _, tasks := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(tasks, "-tasks"), func(b *testing.B) {
			store := storetest.New()
			store.Before = func(context.Context) error {
				<-b.Context().Done()
				return b.Context().Err()
			}
			h := open(b.Context(), store)
			for i := range tasks {
				entries := make([]Entry, learn.MaxObservations)
				for j := range entries {
					entries[j] = Entry{ID: fmt.Sprintf("%012d", j), AtMs: time.Now().UnixMilli(), Input: 1, InputOf: "bytes of reads"}
				}
				task := Key{Task: fmt.Sprint(i)}
				h.mu.Lock()
				h.lookUp(task).known.Entries = entries
				h.mu.Unlock()
				h.Add(task, killed(i))
			}
			b.ReportMetric(heap()-before, "MiB")
			runtime.KeepAlive(h)
		})
	}
}

func TestAFailedWriteIsRetriedWithNoNewObservation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, backAt := storetest.New(), time.Now().Add(5*time.Minute)
		store.Before = func(context.Context) error {
			if time.Now().Before(backAt) {
				return errors.New("down")
			}
			return nil
		}
		open(t.Context(), store).Add(key, killed(1))
		time.Sleep(15 * time.Minute)
		assert.Contains(t, store.Get(storedAt), "killed")
		assert.Less(t, store.Calls.Load(), int64(20), "the retries back off")
	})
}

func TestARunningShardForgetsToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := storetest.New()
		h := open(t.Context(), store)
		h.Add(key, killed("old"))
		settle()
		require.NoError(t, h.files.Forget(t.Context(), Stored{Key: key, Entries: h.Get(t.Context(), key)},
			time.Now().Add(time.Hour)))

		h.Add(key, killed("new"))
		settle()
		assert.NotContains(t, store.Get(storedAt), "old", "the shard's copy is not written back")
		assert.Len(t, h.Get(t.Context(), key), 1)

		require.NoError(t, h.files.Forget(t.Context(), Stored{Key: key}, time.Now()))
		time.Sleep(RefreshAfter + time.Second)
		assert.Empty(t, h.Get(t.Context(), key))
	})
}

func TestASampledPeakJoinsItsRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := storetest.New()
		h, run := open(t.Context(), store),
			Entry{ID: "a", Outcome: learn.Succeeded, Size: 1 << 30, AtMs: time.Now().UnixMilli()}
		h.Add(key, run)
		settle()
		run.Peak, run.Sampled = 1<<20, true
		h.Add(key, run)
		settle()
		assert.Equal(t, []Entry{run}, open(t.Context(), store).Get(t.Context(), key))
	})
}
