package inspect

import (
	"bytes"
	"cmp"
	"context"
	"strings"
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

// Entries returns a page of the entries that have all the tags, and the After of the
// next. It walks the namespace. What is gone by the time it is loaded is left out, so
// a page can be short and still have a next.
func (r Reader) Entries(ctx context.Context, tags []string, page Page) (found []*Entry, next string, err error) {
	match := func(v backend.Value) bool { return v.Kind == backend.Cached && hasTags(v.Data, tags) }
	first := backend.FirstKeys{Most: page.Size + 1}
	err = r.Space.Each(ctx, 0, func(key []byte, v backend.Value) bool {
		if string(key) > page.After && match(v) {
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
			if !match(tx.Get(key)) {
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

func hasTags(data []byte, tags []string) bool {
	item, err := fill.Decode(data)
	for _, want := range tags {
		found := false
		for tag := range item.Tags() {
			found = found || string(tag) == want
		}
		if !found {
			return false
		}
	}
	return err == nil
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

func (e *Entry) describePage() {
	p := format.Parts(e.Key, "penstock:cache:")
	if len(p) < 4 {
		return
	}
	// A bare * would be refused as a wildcard when the URL is used to purge.
	e.Tenant, e.Caller, e.URL = p[0], p[1], "//"+p[2]+strings.ReplaceAll(p[3], "*", "%2A")
	page, err := format.ParseCacheEntry(e.Value)
	if err != nil {
		return
	}
	e.Vary, e.Pass = page.Vary, page.Pass
	if response, err := format.ParseResponse(page.Response); err == nil {
		e.Status = response.Status
	}
}
