package middleware

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/httpcache"
	"github.com/penstock-gateway/penstock/middleware/internal/singleflight"
)

// A cacheLoad is one run of the handler on behalf of everyone who wants the page.
type cacheLoad struct {
	cacheVisit
	claim       *singleflight.Claim
	previous    *httpcache.Entry // the outdated copy, or nil
	conditional bool             // the handler was asked whether previous is current
	tags        *tagSet

	ctx    context.Context // the handler's
	cancel context.CancelFunc

	gin     ginWriter // nil outside gin
	writer  *cacheWriter
	verdict cacheVerdict
	route   httpcache.Terms // for an answer that gives none
	hidden  http.Header     // what [hiddenHeader] last read
	signed  http.Header     // the client's header as it left the cache; nil until then

	identified atomic.Bool // the handler went by something that the key lacks, such as a tenant or caller
}

type loadKey struct{}

// bypassKey has what identified is to a load, for a request that passes the cache by.
type bypassKey struct{}

// noteIdentity keeps the page that is being built under ctx out of the cache, if
// it turns out to be for someone whom the cache was not told about.
func noteIdentity(ctx context.Context, tenant, caller string) {
	l, _ := valueOf(ctx, loadKey{}).(*cacheLoad)
	if l != nil && (tenant != "" && tenant != l.tenant || caller != "" && caller != l.caller) {
		l.identified.Store(true)
	}
	if identified, _ := valueOf(ctx, bypassKey{}).(*atomic.Bool); identified != nil && tenant+caller != "" {
		identified.Store(true)
	}
}

// A cacheVerdict says what becomes of the handler's answer.
type cacheVerdict int

const (
	verdictStore   cacheVerdict = iota // hold it, and store it once it is complete
	verdictConfirm                     // a 304: store the previous copy anew
	verdictPass                        // it is for this client alone
	verdictFail                        // an error, which the client gets
	verdictCover                       // an error, for which the previous copy stands in
	verdictUnseen                      // it is written outside the cache
)

// load runs the handler under claim, and answers the request.
func (v *cacheVisit) load(claim *singleflight.Claim, previous *httpcache.Entry) {
	l := &cacheLoad{cacheVisit: *v, claim: claim, previous: previous}
	l.route = httpcache.Terms{
		Lifetime:             jittered(l.opts.TTL, l.opts.Jitter),
		StaleWhileRevalidate: l.opts.StaleWhileRevalidate,
		StaleIfError:         l.opts.StaleIfError,
	}
	if l.gin = ginWriterOf(l.w); l.gin != nil {
		l.outer = l.w.Header().Clone()
	}
	l.hidden, _ = hiddenHeader(l.w) // now, since the client may leave before the page is built
	l.writer = newCacheWriter(l)
	defer l.writer.release()

	// Others wait for this answer, so the client's hanging up does not end it.
	l.ctx, l.tags = withTagSet(context.WithoutCancel(v.r.Context()), v.opts.Tags)
	l.ctx = context.WithValue(l.ctx, loadKey{}, l)
	l.ctx, l.cancel = withDeadlineOf(l.ctx, v.r.Context())
	defer l.cancel()
	defer time.AfterFunc(v.timing.load, l.fail).Stop()

	r := v.r.Clone(l.ctx)
	if l.gin != nil {
		previous = nil // a 304 could go past the cache, to a client that did not ask for it
	}
	l.conditional = httpcache.Revalidate(r.Header, previous)
	l.conclude(l.run(r))
}

// run reports whether the handler returned. Its panic goes on to the server
// unless there is a copy to serve in its place, or no server to catch it.
func (l *cacheLoad) run(r *http.Request) (returned bool) {
	defer func() {
		l.writer.stop()
		if returned {
			return
		}
		l.claim.Fail()
		if l.background || l.canCover() {
			logPanic(l.ctx, l.opts.Logger, l.key, recover())
		} else {
			l.report(CacheFailed)
		}
	}()
	l.next.ServeHTTP(l.writer, r)
	if !l.answered() {
		l.verdict = verdictUnseen
	} else if l.ctx.Err() == nil { // a handler that gives up silently has not answered 200
		l.writer.WriteHeader(http.StatusOK)
	}
	return true
}

// answered reports whether what the handler has left is its answer. One that wrote
// nothing may have returned an error to a framework, which will write it later.
func (l *cacheLoad) answered() bool {
	rec := l.writer.rec
	if l.gin != nil {
		return rec.status != 0 && (l.verdict != verdictStore || l.ginSentOnlyOurs())
	}
	return rec.status != 0 || !intercepted(l.w)
}

func logPanic(ctx context.Context, logger *slog.Logger, key string, cause any) {
	if cause != http.ErrAbortHandler { //nolint:errorlint // as net/http compares it
		cmp.Or(logger, slog.Default()).ErrorContext(ctx, "penstock: panic while filling the cache",
			"key", key, "panic", cause, "stack", string(debug.Stack()))
	}
}

func (l *cacheLoad) canCover() bool {
	return l.verdict == verdictCover || !l.writer.rec.streaming && (l.stale && l.previous != nil && !l.previous.Pass || l.previous.CoversError(time.Now()))
}

// judge gives the verdict as soon as the header is known, so that nobody waits
// for the body of an answer that they will not get.
func (l *cacheLoad) judge(status int, h http.Header) {
	switch {
	case status == http.StatusNotModified && l.conditional:
		l.verdict = verdictConfirm
	case httpcache.Failed(status):
		if l.verdict = verdictFail; l.canCover() {
			l.verdict = verdictCover
		}
		l.reattach() // the claim lasts until the handler ends, so that runs do not overlap
	default:
		if _, storable := l.judgeTerms(status, h); !storable {
			l.verdict = verdictPass
			l.pass(h)
		}
	}
}

// pass lets the waiters call the handler concurrently. Like fail, it may be called
// from a timer.
func (l *cacheLoad) pass(h http.Header) {
	l.claim.Fill(core.Item{Value: httpcache.Marker(h, l.r.Header, l.audience), TTL: l.opts.PassTTL})
	l.reattach()
}

// fail lets one waiter take over.
func (l *cacheLoad) fail() {
	l.claim.Fail()
	l.reattach()
}

// reattach ends the handler with its own request, now that nobody else waits for it.
func (l *cacheLoad) reattach() {
	if l.background {
		l.cancel()
		return
	}
	stop := context.AfterFunc(l.r.Context(), l.cancel)
	context.AfterFunc(l.ctx, func() { stop() })
}
