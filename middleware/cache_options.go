package middleware

import (
	"cmp"
	"context"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/httpx/settings"
	"github.com/penstock-gateway/penstock/middleware/internal/singleflight"
)

// CacheOptions configure [CacheWith]. The zero value stores only responses
// that give their own lifetime.
type CacheOptions struct {
	// TTL is how long a response is fresh if it has no s-maxage, max-age or Expires.
	TTL time.Duration

	// StaleWhileRevalidate is how long past its lifetime a response is served
	// at once while one request rebuilds it, unless it says otherwise.
	StaleWhileRevalidate time.Duration

	// StaleIfError is how long past its lifetime a response stands in for a
	// failure of the handler, unless it says otherwise.
	StaleIfError time.Duration

	// Jitter, from 0 to below 1, is the greatest share of TTL that is taken
	// off at random, so that pages stored together do not expire together.
	Jitter float64

	// Tags are given to every response of the route.
	Tags []string

	// Query says which parameters are part of the key. By default all are, in
	// the order that the client sent.
	Query CacheQuery

	// Vary names request headers that are part of the key, beside those in the
	// Vary of a response.
	Vary []string

	// IgnoreCookies names cookies that are no credentials, such as "_ga*". They
	// are taken out of the request that fills an entry.
	IgnoreCookies []string

	// Key returns a further part of the key, such as the class of the client's
	// device. It gets the request as the handler will. Responses leave as private,
	// since no cache downstream can tell them apart.
	Key func(*http.Request) string

	// Identify overrides [Identify] for this route. Each tenant has its own entries.
	Identify Identifier

	// PerCaller gives each known caller its own entries. Without it or PerTenant,
	// a request with a known caller bypasses the cache.
	PerCaller bool

	// PerTenant lets the callers of a tenant share entries. It has no effect where
	// the tenant is unknown.
	PerTenant bool

	// CredentialHeaders count as credentials beside the conventional ones.
	CredentialHeaders []string

	// AllowNoCache obeys no-cache, max-age=0 and no-store in a request. Any
	// client can then make the handler run.
	AllowNoCache bool

	// ForegroundRefresh rebuilds a stale response within the request that finds
	// it. Set it if the request's context holds something that ends with the
	// request, such as a transaction. It is implied inside middleware that wraps
	// the response writer, as session libraries, echo and gin do.
	ForegroundRefresh bool

	// MaxResponseSize is the largest body to store. Zero means the most, 4 MiB.
	MaxResponseSize int64

	// PassTTL is how long requests run concurrently after a response that could
	// not be stored. Zero means 5 s.
	PassTTL time.Duration

	// Wait is how long a request waits for another's response before it gets
	// an outdated copy or a 503. Zero means 10 s.
	Wait time.Duration

	// Lock is how long the claim of a process that died holds the others up.
	// Keep it below Wait. Zero means 5 s.
	Lock time.Duration

	// LoadTimeout is how long a handler may keep its claim. After that another
	// request takes over, and a background refresh is cancelled. Zero means 1 min.
	LoadTimeout time.Duration

	// Timeout is how long the store may take over one call before that
	// counts as an outage. Zero means 1 s.
	Timeout time.Duration

	Observer Observer
	Logger   *slog.Logger // nil means slog.Default()
}

// Validate returns a [*core.InvalidError] for the first wrong option.
func (o CacheOptions) Validate() error {
	return settings.Cache{
		TTL: o.TTL, StaleWhileRevalidate: o.StaleWhileRevalidate, StaleIfError: o.StaleIfError, Jitter: o.Jitter, Tags: o.Tags,
		PerCaller: o.PerCaller, PerTenant: o.PerTenant, CredentialHeaders: o.CredentialHeaders, MaxResponseSize: o.MaxResponseSize, PassTTL: o.PassTTL,
		Query: format.QueryRule(o.Query), Vary: o.Vary, IgnoreCookies: o.IgnoreCookies,
		Wait: o.Wait, Lock: o.Lock, LoadTimeout: o.LoadTimeout, Timeout: o.Timeout,
	}.Validate()
}

func (o CacheOptions) timing() loadTiming {
	return loadTiming{o.Wait, o.Lock, o.LoadTimeout, o.Timeout}
}

const defaultPassTTL = 5 * time.Second

// loadTiming holds the options that pages and values have in common.
type loadTiming struct{ wait, lock, load, store time.Duration }

func (t loadTiming) withDefaults() loadTiming {
	t.wait = cmp.Or(t.wait, 10*time.Second)
	t.lock = cmp.Or(t.lock, 5*time.Second)
	t.load = cmp.Or(t.load, time.Minute)
	t.store = cmp.Or(t.store, time.Second)
	return t
}

func (t loadTiming) group(store core.Cache, rep *reporter) *singleflight.Group {
	return singleflight.NewGroup(store, singleflight.Options{
		Wait: t.wait, Lock: t.lock, Timeout: t.store,
		Report: func(ctx context.Context, key string, err error) {
			rep.report(ctx, Event{Middleware: KindCache, Outcome: CacheStoreError, Key: key, Err: err})
		},
	})
}

// jittered takes a random part, of at most the share jitter, off ttl.
func jittered(ttl time.Duration, jitter float64) time.Duration {
	return ttl - time.Duration(float64(ttl)*jitter*rand.Float64())
}
