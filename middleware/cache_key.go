package middleware

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/httpx/httpcache"
)

// A CacheQuery says which spellings of a query are the same page. What it leaves
// out of the key is also taken out of the request that fills the entry. In a name,
// * stands for any text.
type CacheQuery struct {
	Ignore []string // parameters to leave out, such as "utm_*"
	Only   []string // if there are any, the parameters to keep
	Sort   bool     // order parameters by name; those with one name keep their order
}

// locate sets the key and the audience, and reports whether the request may use
// the cache.
func (v *cacheVisit) locate() bool {
	var hidCredential bool
	if v.r, hidCredential = v.rules.Narrow(v.sent); v.r != v.sent {
		v.page = format.NewPage(v.r.Host, format.Target(v.r))
	}
	reader := format.Reader{
		Tenant: v.tenant, Caller: v.caller, Credentials: v.credentials.Present(v.r) || hidCredential && !v.proxied,
		PerTenant: v.opts.PerTenant, PerCaller: v.opts.PerCaller,
	}
	told := v.r.Header
	if told["Origin"] != nil && v.w.Header()["Access-Control-Allow-Origin"] != nil {
		told = maps.Clone(told)
		delete(told, "Origin") // outer middleware does CORS, so all origins can share
	}
	site := format.Site(schemeOf(v.r), v.r.Host, told) + format.ServiceOf(v.r.Context()).Pages
	if v.home, v.audience = reader.Locate(v.page, site); v.home == "" {
		return false
	}
	if v.suffix = v.rules.Suffix(v.r.Header); v.opts.Key != nil {
		v.suffix += format.OwnSuffix(v.opts.Key(v.r))
	}
	v.home += v.suffix
	v.key = v.home
	return true
}

// hitOrMoveApart keeps a request from filling the shared entry if the handler may
// still read what the key leaves out. Such a request may use that entry, or else has
// one for its whole query.
func (v *cacheVisit) hitOrMoveApart(use httpcache.Use) (served bool) {
	if outer, _ := v.r.Context().Value(loadKey{}).(*cacheLoad); outer != nil {
		v.apart = outer.apart
	}
	if sent := v.sent.URL.RawQuery; len(sent) != len(v.r.URL.RawQuery) && keepsQuery(v.w) { // sorting keeps the length
		v.apart += format.OwnSuffix(sent)
	}
	if v.apart == "" {
		return false
	}
	if entry, state := v.peek(); entry != nil && !entry.Pass && state == core.Hit && !v.mustReload(entry, use) {
		v.serveStored(entry, state)
		return true
	}
	v.key, v.hops = v.home+v.apart, 0
	return false
}

// schemeOf returns the scheme of the connection, and that of the URL if it
// differs: outer middleware sets it behind a balancer, but so can a client.
func schemeOf(r *http.Request) string {
	scheme := "http"
	if r.TLS != nil {
		scheme = "https"
	}
	if r.URL.Scheme != "" && r.URL.Scheme != scheme {
		scheme += " " + r.URL.Scheme
	}
	return scheme
}

// leaveToOuter reports whether a cache further out is building this very entry.
// The inner one would otherwise wait for the outer one's claim.
func (v *cacheVisit) leaveToOuter() bool {
	outer, _ := v.r.Context().Value(loadKey{}).(*cacheLoad)
	if outer == nil {
		return false
	}
	if outer.home == v.home || outer.home == v.home+outer.suffix {
		outer.tags.add(v.opts.Tags)
		return true
	}
	if v.suffix != "" {
		outer.identified.Store(true) // its key lacks what this one adds
	}
	return false
}

// owner returns the tenant whose own pages the route stores, if it says so.
func (v *cacheVisit) owner() string {
	if v.opts.PerTenant || v.opts.PerCaller {
		return v.tenant
	}
	return ""
}

// writeTags returns the tags that an entry has for its URL and its groups.
func (v *cacheVisit) writeTags(entry *httpcache.Entry, groups []string) []string {
	owner := v.owner()
	if entry.Audience == format.Anyone {
		owner = "" // the handler says that it is the same for everyone
	}
	return append(httpcache.PageTags(v.page, v.r.Header, owner, v.rules.NarrowsQuery()), httpcache.GroupTags(v.page, v.r.Header, groups)...)
}

// addVary tells the caches downstream of the headers in the key.
func addVary(h http.Header, names []string) {
	if len(names) == 0 {
		return
	}
	said := format.VaryNames(h["Vary"])
	missing := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(said, strings.ToLower(name)) })
	if len(missing) > 0 {
		h["Vary"] = []string{strings.Join(slices.Concat(h["Vary"], missing), ", ")} // one line, as some caches read only the last
	}
}
