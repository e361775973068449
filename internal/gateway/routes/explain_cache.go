package routes

import (
	"net/http"
	"strings"

	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/httpx/settings"
)

func (e explanation) cache(o *settings.Cache, r *http.Request) {
	switch {
	case o == nil:
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		e.row("Cache", "not for %s", r.Method)
	default:
		e.row("Cache", "as the response says%s%s%s%s%s (proxy only)", span("or else ttl", o.TTL),
			span("stale_while_revalidate", o.StaleWhileRevalidate), span("stale_if_error", o.StaleIfError),
			when(o.PerTenant, ", per tenant"), when(o.PerCaller, ", per caller"))
		e.cacheKey(o, r)
	}
}

func (e explanation) cacheKey(o *settings.Cache, r *http.Request) {
	list := func(sentence string, names []string) {
		if len(names) > 0 {
			e.row("", "%s %s", sentence, strings.Join(names, ", "))
		}
	}
	list("the key leaves out the parameters", o.Query.Ignore)
	list("the key has only the parameters", o.Query.Only)
	list("the key leaves out the cookies", o.IgnoreCookies)
	list("the key has the headers", o.Vary)
	if rules := format.NewKeyRules(o.Query, nil, nil); rules.NarrowsQuery() {
		page := rules.Page(format.NewPage(r.Host, format.Target(r)))
		e.row("", "stored and fetched as %q%s", page.Target, when(o.Query.Sort, ", with its parameters sorted"))
	}
}
