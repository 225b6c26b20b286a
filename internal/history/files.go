package history

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/flyteorg/flyte/flytestdlib/storage"

	"github.com/flyte-oom/flyte-oom/internal/base/taskname"
	"github.com/flyte-oom/flyte-oom/internal/blob"
)

// Files is the history as it is stored.
type Files struct {
	store storage.RawStore
	root  string
}

// FilesIn takes propeller's metadata-prefix. The store must not cache: other shards write the same files.
func FilesIn(ctx context.Context, store storage.RawStore, metadataPrefix string) Files {
	root := strings.TrimSuffix(store.GetBaseContainerFQN(ctx).String(), "/")
	if prefix := strings.Trim(metadataPrefix, "/"); prefix != "" {
		root += "/" + prefix
	}
	return Files{store, root + "/flyte-oom/history"}
}

func (f Files) path(key Key) storage.DataReference {
	return storage.DataReference(f.root + "/" + key.path())
}

func (f Files) read(ctx context.Context, path storage.DataReference) (file, error) {
	content, found, err := blob.Read(ctx, f.store, path, maxFileBytes)
	if err != nil || !found {
		return file{}, err
	}
	return decode(content)
}

func (f Files) write(ctx context.Context, path storage.DataReference, key Key, content file) error {
	encoded, err := encode(key, content)
	if err != nil {
		return err
	}
	return blob.Write(ctx, f.store, path, encoded)
}

// Stored is one file.
type Stored struct {
	Key
	// Entries is oldest first, and has none that has expired.
	Entries []Entry
	// Err says why the file could not be read.
	Err error

	path storage.DataReference
}

// List reads the histories in a project and domain: of the tasks that match a pattern, or of all if that is empty.
func (f Files) List(ctx context.Context, project, domain, pattern string, now time.Time,
	ttl time.Duration) ([]Stored, error) {
	dir := fmt.Sprintf("%s/%s/%s/", f.root, url.PathEscape(project), url.PathEscape(domain))
	paths, _, err := blob.List(ctx, f.store, storage.DataReference(dir), 1<<20)
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", dir, err)
	}
	var all []Stored
	for _, found := range paths {
		hash, size, _ := strings.Cut(strings.TrimSuffix(path.Base(found.String()), ".json"), "-")
		size, _, _ = strings.Cut(size, "-")
		declared, err := strconv.ParseInt(size, 10, 64)
		if err != nil {
			continue
		}
		content, err := f.read(ctx, found)
		if err == nil && hashOf(content.Task) != hash {
			err = errUnreadable
		}
		if err != nil {
			content.Task = pattern
			err = fmt.Errorf("%s: %w", found, err)
		}
		// Only its path says whose a file is that cannot be read.
		if pattern != "" && hash != hashOf(pattern) && (err != nil || !taskname.Matches(pattern, content.Task)) {
			continue
		}
		key := Key{project, domain, content.Task, declared, content.Group, content.Replicas}
		all = append(all, Stored{key, content.merged(now, ttl).Entries, err, found})
	}
	return all, nil
}

// Projects lists the projects and domains that have a history, as "project/domain".
func (f Files) Projects(ctx context.Context) (scopes []string, err error) {
	paths, _, err := blob.List(ctx, f.store, storage.DataReference(f.root+"/"), 1<<20)
	for _, found := range paths {
		domain := path.Dir(found.String())
		scopes = append(scopes, path.Base(path.Dir(domain))+"/"+path.Base(domain))
	}
	slices.Sort(scopes)
	return slices.Compact(scopes), err
}

// Forget empties a history. It leaves a mark, so that a running propeller drops its copy too and does not
// write that back.
func (f Files) Forget(ctx context.Context, stored Stored, now time.Time) error {
	// The newest entry dates the mark by propeller's clock, which may differ from ours.
	if len(stored.Entries) > 0 {
		now = time.UnixMilli(stored.Entries[len(stored.Entries)-1].AtMs)
	}
	return f.write(ctx, cmp.Or(stored.path, f.path(stored.Key)), stored.Key, file{ForgottenMs: now.UnixMilli()})
}
