package jwtauth

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
)

// RetryEvery is the least time between two fetches of a key set, so that made-up
// key ids cannot flood the issuer.
const RetryEvery = 10 * time.Second

const (
	refreshEvery = 5 * time.Minute  // so that a withdrawn key stops working
	lull         = 2 * refreshEvery // without a fetch, after which tokens wait for one
	fetchTimeout = 5 * time.Second
	maxSetSize   = 1 << 20
)

// A remote is a key set at a URL. It is fetched when first needed, and the last
// good copy serves for as long as the issuer cannot be reached.
type remote struct {
	url    *url.URL
	logger *slog.Logger
	now    func() time.Time

	mu       sync.Mutex // guards the rest
	keys     Keys
	fetched  time.Time     // when keys arrived
	tried    time.Time     // when the last fetch began
	ended    time.Time     // when the last fetch ended, with keys or without
	fetching chan struct{} // closed when the fetch under way ends; nil if there is none
}

// named returns the keys for a token. It waits for a fetch only if it has none, or
// if the issuer has not been asked for so long that they may be long withdrawn.
func (r *remote) named(ctx context.Context, header jose.Header) (Keys, error) {
	r.mu.Lock()
	keys, now := r.keys.named(header), r.now()
	due := len(keys) == 0 || now.Sub(r.fetched) >= refreshEvery
	if due && r.fetching == nil && now.Sub(r.tried) >= RetryEvery {
		r.tried, r.fetching = now, make(chan struct{})
		go r.refresh()
	}
	fetching, recent := r.fetching, now.Sub(r.ended) < lull
	r.mu.Unlock()
	if len(keys) > 0 && recent {
		return keys, nil
	}
	if fetching != nil {
		select {
		case <-fetching:
		case <-ctx.Done():
			return nil, ErrNoKeys
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.keys == nil {
		return nil, ErrNoKeys
	}
	return r.keys.named(header), nil
}

// inherit takes the keys of another copy of the set, which serve if the first fetch fails.
func (r *remote) inherit(previous *remote) {
	previous.mu.Lock()
	keys := previous.keys
	previous.mu.Unlock()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.keys == nil {
		r.keys = keys
	}
}

func (r *remote) refresh() {
	keys, err := r.fetch()
	if err != nil {
		r.logger.Warn("cannot fetch the keys for tokens", "url", r.url.Redacted(), "error", err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ended = r.now(); err == nil {
		r.keys, r.fetched = keys, r.ended
	}
	close(r.fetching)
	r.fetching = nil
}

func (r *remote) fetch() (Keys, error) {
	client := http.Client{Timeout: fetchTimeout, CheckRedirect: sameOrigin}
	response, err := client.Get(r.url.String())
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the answer was %s", response.Status)
	}
	data, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxSetSize))
	if err != nil {
		return nil, err
	}
	return ParseJWKS(data)
}

// sameOrigin keeps a redirect from changing whose keys are trusted.
func sameOrigin(next *http.Request, via []*http.Request) error {
	if first := via[0].URL; next.URL.Scheme != first.Scheme || next.URL.Host != first.Host {
		return fmt.Errorf("redirected to %s; give that URL if it is the right one", next.URL.Redacted())
	}
	if len(via) >= 5 {
		return errors.New("too many redirects")
	}
	return nil
}
