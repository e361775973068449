package admin

import (
	"context"
	"fmt"
	"net/http"
)

// Entries prints the entries of the cache that have this URL and tag, if given.
func (s *Session) Entries(ctx context.Context, url, tag string) error {
	return s.list(ctx, with("/v1/cache/entries", "url", url, "tag", tag),
		table{"entries", "state size fresh_until tags url variant key", "No entry matches."})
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

// Purge removes entries, discards their fills in flight, and says how many it reached.
func (s *Session) Purge(ctx context.Context, p Purge) error {
	reply, err := s.call(ctx, http.MethodPost, "/v1/cache/invalidate", struct {
		Purge
		Count bool `json:"count"`
	}{p, true})
	if err != nil {
		return err
	}
	reached, namespace := cell("reached", reply["reached"]), Quote(text(reply["namespace"]))
	line := fmt.Sprintf("Purged %s in the namespace %s.", reached, namespace)
	switch {
	case reply["partial"] == true:
		line = fmt.Sprintf("Purged every match in the namespace %s. Counting them stopped at %s.", namespace, reached)
	case reached == "0":
		line = fmt.Sprintf("No such entry is known in the namespace %s. Check the spelling, and --namespace.", namespace)
	}
	return s.printLine(reply, line)
}
