package middleware

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/httpx/httpcache"
	"github.com/penstock-gateway/penstock/middleware/internal/singleflight"
)

// Cache stores the answers to GET and HEAD for ttl, or for as long as they say
// themselves. When one is missing, a single request among all the processes
// that share the store runs the handler, and the others wait for its answer.
//
// A request with a known caller bypasses the cache, unless [CacheOptions] say
// PerCaller or PerTenant. For the rest it is a shared cache as RFC 9111 has it: a
// request with credentials or cookies uses only answers marked public, and an
// answer that is private or sets a cookie is never shared. A request with an
// unsafe method invalidates its URL if it may have taken effect, and with any answer the
// groups in its Cache-Group-Invalidation header (RFC 9875).
func Cache(store core.Cache, ttl time.Duration) func(http.Handler) http.Handler {
	return CacheWith(store, CacheOptions{TTL: ttl})
}

// CacheWith is [Cache] with options. It panics if they are wrong.
func CacheWith(store core.Cache, opts CacheOptions) func(http.Handler) http.Handler {
	mustConstruct("Cache", store, opts.Validate())
	opts.Tags, opts.Vary = slices.Clone(opts.Tags), slices.Clone(opts.Vary)
	opts.MaxResponseSize = cmp.Or(opts.MaxResponseSize, core.MaxResultSize)
	opts.PassTTL = cmp.Or(opts.PassTTL, defaultPassTTL)

	shared := pageCache{
		opts:        opts,
		timing:      opts.timing().withDefaults(),
		credentials: format.NewCredentials(opts.CredentialHeaders),
		rules:       format.NewKeyRules(format.QueryRule(opts.Query), opts.Vary, opts.IgnoreCookies),
		reporter:    newReporter(opts.Observer, opts.Logger),
		recent:      httpcache.NewRecent(),
	}
	shared.group = shared.timing.group(store, shared.reporter)
	return func(next http.Handler) http.Handler {
		c := shared
		upstream, proxied := next.(httpcache.Upstream)
		c.next, c.proxied, c.uncached = next, proxied, upstream.Uncached
		c.coversErrors = opts.StaleIfError > 0 || upstream.CoversErrors
		return &c
	}
}

// The members of the Cache-Status header (RFC 9211), or how they start.
const (
	cacheStatusHit    = "Penstock; hit; ttl="
	cacheStatusMiss   = "Penstock; fwd=miss"
	cacheStatusStale  = "Penstock; fwd=stale"
	cacheStatusBypass = "Penstock; fwd=bypass"
	cacheStatusMethod = "Penstock; fwd=method"
)

type pageCache struct {
	opts        CacheOptions
	timing      loadTiming
	credentials format.Credentials
	rules       *format.KeyRules
	reporter    *reporter
	group       *singleflight.Group
	recent      *httpcache.Recent
	next        http.Handler

	proxied, uncached, coversErrors bool // see [httpcache.Upstream]
}

// A cacheVisit is one request's way through the cache.
type cacheVisit struct {
	*pageCache
	w    http.ResponseWriter
	sent *http.Request // as it came, for a handler whose answer is not stored
	r    *http.Request // without what the key leaves out

	page           format.Page
	tenant, caller string
	audience       format.Audience
	home           string // the key at which the lookup starts
	suffix         string // of home, from the options
	apart          string // follows home in the key, if the handler may see more of the query than home has
	key            string // moves on with each redirect
	hops           int

	stale      bool        // a refresh of an entry that may still be served
	background bool        // a refresh, with no client
	outer      http.Header // what outer middleware has set, as last seen by a load
}

func (c *pageCache) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	v := cacheVisit{pageCache: c, w: w, sent: r, r: r, page: format.NewPage(r.Host, format.Target(r))}
	v.tenant, v.caller = c.opts.Identify.of(r)

	use := httpcache.Classify(r, c.opts.AllowNoCache)
	switch {
	case use == httpcache.Unsafe:
		v.write()
	case use == httpcache.Bypass || !v.page.Fits() || !v.locate():
		v.bypass()
	case v.leaveToOuter():
		c.next.ServeHTTP(w, v.r)
	default:
		if v.hitOrMoveApart(use) || r.Method == http.MethodHead && v.headFromGet(use) {
			return
		}
		v.lookUp(use)
	}
}

// headFromGet answers HEAD from a stored GET, or else moves to the key for HEAD.
// The request is not turned into a GET, since a router may have chosen the
// handler by its method.
func (v *cacheVisit) headFromGet(use httpcache.Use) (served bool) {
	if entry, state := v.peek(); entry != nil && !entry.Pass && state != core.Miss && !v.mustReload(entry, use) {
		v.serveStored(entry, state)
		return true
	}
	v.key, v.hops = format.HeadKey(v.home+v.apart), 0
	return false
}

// lookUp follows the algorithm of docs/reference/shared-format.md.
func (v *cacheVisit) lookUp(use httpcache.Use) {
	var turn singleflight.Turn
	for {
		entry, state := v.peek()
		usable := entry != nil && state != core.Miss
		switch {
		case v.hops >= format.MaxCacheHops, usable && entry.Pass, !usable && use == httpcache.ReadOnly:
			v.bypass()
			return
		case usable && !v.mustReload(entry, use):
			if state == core.Hit || !v.refresh() {
				v.serveStored(entry, state)
			}
			return
		}
		turn.Refresh = state != core.Miss // a reload, or a value that is no entry
		turn.Fallback = entry.CoversError(time.Now())
		if v.await(&turn, entry) {
			return
		}
	}
}

// mustReload reports whether the request is to replace an entry that the store would serve.
func (v *cacheVisit) mustReload(entry *httpcache.Entry, use httpcache.Use) bool {
	return use == httpcache.Reload || v.group.Owes(func() []string {
		groups := slices.Concat(entry.Reply.Header[httpcache.GroupsHeader], v.w.Header()[httpcache.GroupsHeader])
		return v.writeTags(entry, httpcache.Groups(groups))
	})
}

// peek follows redirects to the entry for this request. That is nil if there
// is none, and an outdated copy if the state is a miss.
func (v *cacheVisit) peek() (*httpcache.Entry, core.EntryState) {
	for v.hops < format.MaxCacheHops {
		var found core.Entry
		entry := v.recent.Parse(v.key, func(known []byte) []byte {
			found = v.group.Peek(v.r.Context(), v.key, known)
			return found.Value
		})
		if !v.redirected(entry) {
			return entry, found.State
		}
	}
	return nil, core.Miss
}

// redirected moves on to another key if entry is not meant for this request.
func (v *cacheVisit) redirected(entry *httpcache.Entry) bool {
	if entry == nil {
		return false
	}
	next := entry.Redirect(v.key, v.audience, v.r.Header)
	if next != "" {
		v.key = next
		v.hops++
	}
	return next != ""
}

// await waits for the response or builds it. It reports false if the lookup
// has to go on.
func (v *cacheVisit) await(turn *singleflight.Turn, kept *httpcache.Entry) (served bool) {
	value, claim, err := v.group.Await(v.r.Context(), v.key, turn)
	if err != nil {
		v.giveUp(kept)
		return true
	}
	if claim != nil {
		defer claim.Release()
		value = claim.Previous
	}
	switch entry := httpcache.Parse(value); {
	case v.redirected(entry):
		return false
	case claim != nil:
		v.load(claim, entry)
	case entry == nil, entry.Pass:
		v.bypass()
	default:
		v.serve(entry, CacheCollapsed, cacheStatusMiss+"; collapsed")
	}
	return true
}
