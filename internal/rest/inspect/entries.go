package inspect

import (
	"bytes"
	"cmp"
	"context"
	"time"

	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/rules/fill"
	"github.com/penstock-gateway/penstock/internal/service/ops"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// An Entry is a value in the cache.
type Entry struct {
	Key                 string
	Age                 fill.Age
	Filling             bool // someone holds the claim to rebuild it
	Tags                []string
	FreshUntil, Expires time.Time
	Size                int
	Value               []byte // left out of lists

	// The rest is set for a page that the middleware or the proxy cached.
	URL, Tenant, Caller string
	Vary                []string
	Variant             []string // what tells it from the page's other entries
	Status              int
	Pass                bool // it only marks that the response could not be stored
}

// Entry returns the entry under key, or nil.
func (r Reader) Entry(ctx context.Context, key string) (*Entry, error) {
	return get(ctx, r, key, func(tx backend.Tx, key []byte) (*Entry, error) {
		entry, err := loadEntry(tx, key)
		if entry != nil {
			entry.Value = bytes.Clone(entry.Value)
		}
		return entry, err
	})
}

// Entries returns a page of the entries that each of the tags would invalidate, and the After of the
// next. It walks the namespace. What is gone by the time it is loaded is left out, so
// a page can be short and still have a next.
func (r Reader) Entries(ctx context.Context, tags []string, page Page) (found []*Entry, next string, err error) {
	match, err := reachedByAll(tags)
	if err != nil {
		return nil, "", err
	}
	first := backend.FirstKeys{Most: page.Size + 1}
	err = r.Space.Each(ctx, 0, func(key []byte, v backend.Value) bool {
		if string(key) > page.After && match(key, v) {
			first.Add(string(key))
		}
		return true
	})
	if err != nil {
		return nil, "", err
	}
	keys := first.Keys
	if len(keys) > page.Size {
		keys, next = keys[:page.Size], keys[page.Size-1]
	}
	for _, key := range keys {
		entry, err := get(ctx, r, key, func(tx backend.Tx, key []byte) (*Entry, error) {
			if !match(key, tx.Get(key)) {
				return nil, nil
			}
			return loadEntry(tx, key)
		})
		if err != nil {
			return nil, "", err
		}
		if entry != nil {
			entry.Value = nil
			found = append(found, entry)
		}
	}
	return found, next, nil
}

func reachedByAll(tags []string) (func([]byte, backend.Value) bool, error) {
	if len(tags) == 0 {
		return func(_ []byte, v backend.Value) bool { return v.Kind == backend.Cached }, nil
	}
	first, errFirst := ops.Reach(nil, tags[:1])
	rest, errRest := reachedByAll(tags[1:])
	return func(key []byte, v backend.Value) bool { return first(key, v) && rest(key, v) }, cmp.Or(errFirst, errRest)
}

// Count returns how many entries an invalidation of keys and tags would remove. It
// walks the namespace, and after an error returns those that it had found.
func (r Reader) Count(ctx context.Context, keys, tags []string) (n int, err error) {
	reaches, err := ops.Reach(keys, tags)
	if err != nil {
		return 0, err
	}
	found := map[string]bool{} // a walk may meet a key twice
	err = r.Space.Each(ctx, 0, func(key []byte, v backend.Value) bool {
		if reaches(key, v) {
			found[string(key)] = true
		}
		return ctx.Err() == nil
	})
	return len(found), cmp.Or(err, ctx.Err())
}

// loadEntry returns an entry whose Value belongs to the transaction, or nil.
func loadEntry(tx backend.Tx, key []byte) (*Entry, error) {
	item, age, err := ops.LoadItem(tx, key)
	if err != nil || age == fill.Missing {
		return nil, err
	}
	filler, _ := tx.Claim(key)
	expires := tx.Get(key).Expires
	entry := &Entry{
		Key: string(key), Age: age, Filling: filler != 0, Size: len(item.Value), Value: item.Value,
		FreshUntil: date(tx, cmp.Or(item.FreshUntil, expires)), Expires: date(tx, expires),
	}
	for tag := range item.Tags() {
		if !format.IsDerivedTag(string(tag)) {
			entry.Tags = append(entry.Tags, string(tag))
		}
	}
	entry.describePage()
	return entry, nil
}
