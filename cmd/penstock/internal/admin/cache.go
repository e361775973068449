package admin

import (
	"context"
	"net/http"
)

// Entries prints the entries of the cache that have this URL and tag, if given.
func (s *Session) Entries(ctx context.Context, url, tag string) error {
	return s.list(ctx, with("/v1/cache/entries", "url", url, "tag", tag),
		table{"entries", "state size fresh_until tags url key", "No entry matches."})
}

// Entry prints one entry of the cache.
func (s *Session) Entry(ctx context.Context, key string) error {
	return s.show(ctx, with("/v1/cache/entry", "key", key))
}

// A Purge names entries of the cache.
type Purge struct {
	Keys     []string `json:"keys,omitempty"`
	Tags     []string `json:"tags,omitempty"`
	URLs     []string `json:"urls,omitempty"`
	Prefixes []string `json:"prefixes,omitempty"`
}

// Purge removes entries, and discards their fills in flight.
func (s *Session) Purge(ctx context.Context, p Purge) error {
	return s.change(ctx, http.MethodPost, "/v1/cache/invalidate", p, "Purged.")
}
