// Package inputs measures the inputs that a policy's scales-with names.
package inputs

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flytestdlib/storage"
	"golang.org/x/sync/errgroup"

	"github.com/flyte-oom/flyte-oom/internal/blob"
	"github.com/flyte-oom/flyte-oom/internal/engine/learn"
)

const (
	// mostPaths bounds the calls for one run: each file and each directory costs one.
	mostPaths   = 256
	callsAtOnce = 16
)

var errTooMany = fmt.Errorf("it has more than %d files", mostPaths)

// parts is what some inputs are made of.
type parts struct {
	value, items       float64
	files, directories []storage.DataReference
}

func partsOf(all *core.LiteralMap, names []string) (p parts, err error) {
	for _, name := range names {
		literal, found := all.GetLiterals()[name]
		if !found {
			return p, fmt.Errorf("the task has no input %s, only %v", name, slices.Sorted(maps.Keys(all.GetLiterals())))
		}
		if err := p.add(literal, false); err != nil {
			return p, fmt.Errorf("%s %w", name, err)
		}
	}
	return p, nil
}

// add counts an item of a collection as one, unless it holds files or items itself.
func (p *parts) add(literal *core.Literal, isItem bool) error {
	scalar := literal.GetScalar()
	switch blob, primitive := scalar.GetBlob(), scalar.GetPrimitive(); {
	case literal.GetOffloadedMetadata() != nil:
		return errors.New("is so large that Flyte has offloaded it")
	case scalar == nil:
		for _, item := range slices.AppendSeq(slices.Clone(literal.GetCollection().GetLiterals()),
			maps.Values(literal.GetMap().GetLiterals())) {
			if err := p.add(item, true); err != nil {
				return err
			}
		}
	case scalar.GetUnion() != nil:
		return p.add(scalar.GetUnion().GetValue(), isItem)
	case scalar.GetNoneType() != nil:
	case blob != nil && blob.GetMetadata().GetType().GetDimensionality() == core.BlobType_SINGLE:
		p.files = append(p.files, storage.DataReference(blob.GetUri()))
	case blob != nil || scalar.GetStructuredDataset() != nil || scalar.GetSchema() != nil:
		p.directories = append(p.directories,
			storage.DataReference(blob.GetUri()+scalar.GetStructuredDataset().GetUri()+scalar.GetSchema().GetUri()))
	case isItem:
		p.items++
	default:
		switch value := primitive.GetValue().(type) {
		case *core.Primitive_Integer:
			p.value += float64(value.Integer)
		case *core.Primitive_FloatValue:
			p.value += value.FloatValue
		default:
			return errors.New("is not a file, a directory, a dataframe, a number or a collection")
		}
	}
	return nil
}

func (p parts) needsStore() bool { return len(p.files)+len(p.directories) > 0 }

// total needs a store only for files and directories.
func (p parts) total(ctx context.Context, store storage.RawStore, names []string) (learn.Input, error) {
	input := learn.Input{Amount: p.value + p.items, Of: strings.Join(slices.Sorted(slices.Values(names)), "+")}
	switch {
	case p.needsStore():
		bytes, err := p.storedBytes(ctx, store)
		if err != nil {
			return learn.Input{}, withRemedy(err)
		}
		input.Amount, input.Of = input.Amount+float64(bytes), learn.BytesOf+input.Of
	case p.items > 0:
		input.Of = "items of " + input.Of
	}
	if !(input.Amount > 0) || math.IsInf(input.Amount, 0) {
		return learn.Input{}, fmt.Errorf("it comes to %v", input.Amount)
	}
	return input, nil
}

func withRemedy(err error) error {
	if strings.Contains(err.Error(), "Conf container:") {
		return errors.New("it is in another bucket than Flyte's own; an operator can allow that with " +
			"storage.enable-multicontainer")
	}
	return err
}

func (p parts) storedBytes(ctx context.Context, store storage.RawStore) (int64, error) {
	room := mostPaths - len(p.files) - len(p.directories)
	if room < 0 {
		return 0, errTooMany
	}
	// The store would take the host of any other URL for the name of a bucket.
	scheme, _, _ := strings.Cut(store.GetBaseContainerFQN(ctx).String(), "://")
	for _, path := range slices.Concat(p.files, p.directories) {
		if !strings.HasPrefix(path.String(), scheme+"://") {
			return 0, fmt.Errorf("it is not in Flyte's store, whose paths start with %s://", scheme)
		}
	}
	files := slices.Clone(p.files)
	for _, directory := range p.directories {
		listed, complete, err := blob.List(ctx, store, directory, room)
		if err != nil {
			return 0, err
		} else if !complete {
			return 0, errTooMany
		}
		if room -= len(listed); len(listed) == 0 {
			listed = append(listed, directory) // A dataframe can be one file.
		}
		files = append(files, listed...)
	}

	var total atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(callsAtOnce)
	for _, file := range files {
		group.Go(func() error {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			found, err := blob.Call(ctx, func(ctx context.Context) (storage.Metadata, error) { return store.Head(ctx, file) })
			if err == nil && !found.Exists() {
				err = fmt.Errorf("%s does not exist", file)
			} else if err == nil {
				total.Add(found.Size())
			}
			return err
		})
	}
	err := group.Wait()
	return total.Load(), err
}
