package records

import (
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
	elements *lru.Cache[elementAttempt, Loaded]
}

type elementAttempt struct {
	workflow types.UID
	// dir is the element's directory. Its node ID would not do: under event version 0, two maps share those.
	dir    string
	before uint32
}

// NewKeeper returns one that remembers nothing yet.
func NewKeeper() Keeper {
	elements, _ := lru.New[elementAttempt, Loaded](cachedElements) // It fails only for a size below one.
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
	cache *lru.Cache[elementAttempt, Loaded]
	key   elementAttempt
}

func (s cachedStore) Load(ctx context.Context, before uint32) (Loaded, error) {
	s.key.before = before
	if loaded, found := s.cache.Get(s.key); found || before == 0 {
		return loaded, nil
	}
	loaded, err := s.store.Load(ctx, before)
	if err == nil {
		s.cache.Add(s.key, loaded)
	}
	return loaded, err
}

func (s cachedStore) Save(ctx context.Context, attempt uint32, record *idl.Record) error {
	err := s.store.Save(ctx, attempt, record)
	if err == nil {
		s.key.before = attempt + 1
		s.cache.Add(s.key, Loaded{Record: record})
	}
	return err
}
