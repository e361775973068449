package middleware

import (
	"context"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/inflight"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/httpx/httpcache"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
)

func (v *cacheVisit) giveUp(kept *httpcache.Entry) {
	if kept.CoversError(time.Now()) {
		v.serve(kept, CacheStaleIfError, cacheStatusStale+"; collapsed; detail=stale-if-error")
		return
	}
	v.report(CacheBusy)
	markUnused(v.r.Context())
	httpcache.AddStatus(v.w.Header(), cacheStatusMiss+"; detail=busy")
	problem.New(problem.CacheBusy, "Another request is building it. Try again.").After(time.Second).Write(v.w)
}

func (v *cacheVisit) serveStored(entry *httpcache.Entry, state core.EntryState) {
	outcome := CacheHit
	if state == core.Stale {
		outcome = CacheStale
	}
	v.serve(entry, outcome, cacheStatusHit+strconv.Itoa(entry.TTL(time.Now())))
}

func (v *cacheVisit) serve(entry *httpcache.Entry, outcome, status string) {
	if body := entry.Reply.Body; len(body) > inflight.Small && !v.background && v.r.Method != http.MethodHead {
		client := holderOf(v.r, v.tenant, v.caller)
		if pagesBeingSent.add(client, body) {
			defer pagesBeingSent.remove(body)
		} else if outcome != CacheStaleIfError { // the handler's answer is streamed, and takes no room
			_ = inflight.Pages.Refuse(client)
			v.bypass()
			return
		}
	}
	v.report(outcome)
	if v.background {
		return
	}
	if outcome != CacheMiss {
		markCached(v.r.Context())
	}
	v.show(entry)
	v.sign(status)
	entry.Serve(v.w, v.r, time.Now())
}

// show puts the entry's headers among those of outer middleware.
func (v *cacheVisit) show(entry *httpcache.Entry) {
	format.MergeHeaders(v.w.Header(), entry.Reply.Header)
	setTrailers(v.w.Header(), entry.Reply.Trailer)
}

// sign completes the header of an answer.
func (v *cacheVisit) sign(status string) {
	httpcache.AddStatus(v.w.Header(), status)
	if v.r.Method != http.MethodGet && v.r.Method != http.MethodHead {
		return
	}
	addVary(v.w.Header(), v.opts.Vary)
	// A cache further on would give even the anonymous page of such a route to everyone.
	if divided := v.opts.PerTenant || v.opts.PerCaller || v.opts.Key != nil; divided || v.tenant != "" || v.caller != "" {
		httpcache.MakePrivate(v.w.Header())
	}
}

// bypass runs the handler and stores nothing.
func (v *cacheVisit) bypass() {
	v.report(CacheBypass)
	var identified atomic.Bool
	if v.tenant == "" && v.caller == "" && !v.proxied {
		v.sent = v.sent.WithContext(context.WithValue(v.sent.Context(), bypassKey{}, &identified))
	}
	v.relay(func(int) {
		if v.sign(cacheStatusBypass); identified.Load() {
			httpcache.MakePrivate(v.w.Header())
		}
	})
}

// notRunKey leads to the flag by which [NotRun] tells the cache that the proxy never sent a write.
type notRunKey struct{}

// write runs the handler of an unsafe method. What that has changed is purged
// before the client hears of it, so that its next read sees its own write.
func (v *cacheVisit) write() {
	var notRun atomic.Bool
	if v.proxied { // the server would not remove the files of a form that a handler parses on a copy
		v.sent = v.sent.WithContext(context.WithValue(v.sent.Context(), notRunKey{}, &notRun))
	}
	v.relay(func(status int) {
		h := v.w.Header()
		tags := httpcache.GroupTags(v.page, v.r.Header, httpcache.Groups(h[httpcache.InvalidationHeader]))
		if !v.uncached {
			v.sign(cacheStatusMethod)
			// Every write fails in an outage, which is when the old copy is needed.
			spared := status >= http.StatusInternalServerError && (v.coversErrors || notRun.Load())
			if v.page.Fits() && !spared {
				tags = append(tags, httpcache.Invalidated(v.page, v.r.Header, v.owner(), status, h)...)
			}
		}
		if tags = httpcache.Storable(tags); len(tags) > 0 {
			v.group.Invalidate(v.r.Context(), tags)
		}
	})
}

func (v *cacheVisit) relay(beforeHeader func(status int)) {
	relay := &cacheRelay{client: v.w, beforeHeader: beforeHeader}
	defer relay.announce(http.StatusInternalServerError) // after a panic
	v.next.ServeHTTP(relay, v.sent)
	relay.announce(http.StatusOK)
}

func (v *cacheVisit) report(outcome string) {
	if v.background {
		outcome = refreshOutcome(outcome == CacheMiss || outcome == CacheRevalidated)
	}
	v.reporter.report(v.r.Context(), Event{Middleware: KindCache, Outcome: outcome, Tenant: v.tenant, Caller: v.caller, Key: v.key})
}
