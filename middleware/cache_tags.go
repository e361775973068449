package middleware

import (
	"context"
	"slices"
	"sync"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/httpx/settings"
)

// CacheTag tags the response or value that is being built under ctx, so that
// [InvalidateTags] removes it. It does nothing if that is not going to be stored.
func CacheTag(ctx context.Context, tags ...string) {
	if set, ok := valueOf(ctx, tagSetKey{}).(*tagSet); ok {
		set.add(tags)
	}
}

// InvalidateTags removes every response and value with one of the tags, stale
// copies included, for all processes and tenants. Nothing whose load began
// before the call is stored after it. It keeps to the deadline of ctx but ignores
// its cancellation, since the data has changed even if the client has left.
func InvalidateTags(ctx context.Context, store core.Cache, tags ...string) error {
	if len(tags) == 0 {
		return nil
	}
	ctx, cancel := withDeadlineOf(context.WithoutCancel(requestValues{ctx}), ctx)
	defer cancel()
	return store.Invalidate(ctx, nil, tags)
}

// requestValues lets a store see the request's values through gin's context too.
type requestValues struct{ context.Context }

func (c requestValues) Value(key any) any { return valueOf(c.Context, key) }

// InvalidateURLs does what [InvalidateTags] does, for every variant of the absolute
// URLs. The scheme and the escaping do not count. There are no wildcards.
func InvalidateURLs(ctx context.Context, store core.Cache, urls ...string) error {
	return invalidateAll(ctx, store, "url", urls, format.URLTag)
}

// InvalidatePrefixes does what [InvalidateURLs] does, for every page at or below the
// absolute URLs. They match whole segments: /catalog takes /catalog?page=2 and
// /catalog/7, but not /catalogue. Its time does not depend on how many there are.
func InvalidatePrefixes(ctx context.Context, store core.Cache, prefixes ...string) error {
	return invalidateAll(ctx, store, "prefix", prefixes, format.PrefixTag)
}

func invalidateAll(ctx context.Context, store core.Cache, field string, urls []string, tagOf func(string) (string, error)) error {
	tags := make([]string, len(urls))
	for i, url := range urls {
		var err error
		if tags[i], err = tagOf(url); err != nil {
			return invalid(field, err.Error())
		}
	}
	return InvalidateTags(ctx, store, tags...)
}

type tagSetKey struct{}

// A tagSet collects the tags of one load, from any of its goroutines.
type tagSet struct {
	mu   sync.Mutex
	tags []string
}

func withTagSet(ctx context.Context, tags []string) (context.Context, *tagSet) {
	set := &tagSet{tags: slices.Clone(tags)}
	return context.WithValue(ctx, tagSetKey{}, set), set
}

func (s *tagSet) add(tags []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tags = append(s.tags, tags...)
}

// list returns each tag once, or the reason why they cannot be stored.
func (s *tagSet) list() ([]string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	tags := slices.Compact(slices.Sorted(slices.Values(s.tags)))
	tags = slices.DeleteFunc(tags, func(tag string) bool { return tag == "" })
	return tags, settings.CheckTags(tags)
}
