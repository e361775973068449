package middleware

import (
	"context"
	"net/http"

	"github.com/go-chi/chi/v5"

	"github.com/penstock-gateway/penstock/internal/httpx/httpcache"
	"github.com/penstock-gateway/penstock/middleware/internal/singleflight"
)

// refresh sees to it that a stale entry is rebuilt, and reports whether doing
// so has answered the request.
func (v *cacheVisit) refresh() (served bool) {
	hidden, read := hiddenHeader(v.w)
	if !read { // what this request built could not be stored, so that is left to the next
		return false
	}
	run := v.group.Refresh(v.key)
	switch {
	case run == nil:
	case v.opts.ForegroundRefresh, intercepted(v.w):
		run(v.r.Context(), func(claim *singleflight.Claim) { served = v.reload(claim) })
	default:
		later := *v
		later.outer = joinOuter(hidden, v.w.Header())
		later.w, later.r, later.background = noClient{}, detachRequest(v.r), true
		go run(later.r.Context(), func(claim *singleflight.Claim) { later.reload(claim) })
	}
	return served
}

// reload loads, unless another variant has taken the key since it was read.
func (v *cacheVisit) reload(claim *singleflight.Claim) bool {
	previous := httpcache.Parse(claim.Previous)
	if v.redirected(previous) {
		return false
	}
	v.stale = true
	v.load(claim, previous)
	return true
}

// detachRequest returns a copy of r that stays valid after r is answered.
func detachRequest(r *http.Request) *http.Request {
	r = r.Clone(withoutMeter(detach(r.Context())))
	r.Body = http.NoBody
	return r
}

// detach returns a context with the values of ctx that outlives its request.
func detach(ctx context.Context) context.Context {
	ctx = context.WithoutCancel(ctx)
	if route := chi.RouteContext(ctx); route != nil {
		// chi hands the original to another request, URL parameters and all.
		ctx = context.WithValue(ctx, chi.RouteCtxKey, route.Clone())
	}
	return ctx
}

func refreshOutcome(ok bool) string {
	if ok {
		return CacheRefreshed
	}
	return CacheRefreshFailed
}
