package records

import (
	"cmp"
	"context"

	lru "github.com/hashicorp/golang-lru/v2"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/propeller/internal/node"
)

const cachedElements = 16384

// Keeper finds the store for a node. It remembers the records of map elements, so that each is read
// from the metadata store once at most, and not at all if this process wrote it.
type Keeper struct {
	elements *lru.Cache[elementAttempt, cached]
}

type elementAttempt struct {
	workflow types.UID
	// dir is the element's directory. Its node ID would not do: under event version 0, two maps share those.
	dir    string
	before uint32
}

// cached has a record as text, which takes far less memory. It is empty for none.
type cached struct {
	text       string
	unreadable error
}

// NewKeeper returns one that remembers nothing yet.
func NewKeeper() Keeper {
	elements, _ := lru.New[elementAttempt, cached](cachedElements) // It fails only for a size below one.
	return Keeper{elements}
}

// For returns the store of a node or a map element.
func (k Keeper) For(n node.Node) Store {
	if !n.IsElement {
		return InNodeStatus(n.Slot())
	}
	key := elementAttempt{workflow: n.Task.TaskExecutionMetadata().GetOwnerReference().UID, dir: elementDir(n.OutputDir())}
	return cachedStore{InMetadataStore(n.Task.DataStore(), n.OutputDir()), k.elements, key}
}

type cachedStore struct {
	store Store
	cache *lru.Cache[elementAttempt, cached]
	key   elementAttempt
}

func (s cachedStore) Load(ctx context.Context, before uint32) (Loaded, error) {
	s.key.before = before
	known, found := s.cache.Get(s.key)
	if known.text != "" {
		record, err := idl.ParseRecord(known.text)
		return Loaded{Record: record, Unreadable: cmp.Or(err, known.unreadable)}, nil
	}
	if found || before == 0 {
		return Loaded{Unreadable: known.unreadable}, nil
	}
	loaded, err := s.store.Load(ctx, before)
	if err == nil {
		s.remember(loaded)
	}
	return loaded, err
}

func (s cachedStore) Save(ctx context.Context, attempt uint32, record *idl.Record) error {
	err := s.store.Save(ctx, attempt, record)
	if err == nil {
		s.key.before = attempt + 1
		s.remember(Loaded{Record: record})
	}
	return err
}

func (s cachedStore) remember(loaded Loaded) {
	if loaded.Record == nil {
		s.cache.Add(s.key, cached{unreadable: loaded.Unreadable})
	} else if text, err := idl.FormatRecord(loaded.Record); err == nil {
		s.cache.Add(s.key, cached{text, loaded.Unreadable})
	}
}
