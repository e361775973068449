package middleware

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"runtime/debug"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/httpx/httpcache"
	"github.com/penstock-gateway/penstock/internal/httpx/settings"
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
	signed  http.Header     // the client's header as it left the cache; nil until then

	identified atomic.Bool // the handler found a tenant or caller that the key lacks
}

type loadKey struct{}

// noteIdentity keeps the page that is being built under ctx out of the cache, if
// it turns out to be for someone whom the cache was not told about.
func noteIdentity(ctx context.Context, tenant, caller string) {
	l, _ := ctx.Value(loadKey{}).(*cacheLoad)
	if l != nil && (tenant != "" && tenant != l.tenant || caller != "" && caller != l.caller) {
		l.identified.Store(true)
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
	if l.answered() {
		l.writer.WriteHeader(http.StatusOK)
	} else {
		l.verdict = verdictUnseen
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

// conclude deals with what the handler has left.
func (l *cacheLoad) conclude(returned bool) {
	rec := l.writer.rec
	cut := l.ctx.Err() != nil || rec.cutShort() && l.r.Method != http.MethodHead
	if !returned || cut && l.verdict == verdictStore {
		if l.verdict = verdictFail; !returned || l.canCover() {
			l.verdict = verdictCover
		}
	}
	switch l.verdict {
	case verdictStore:
		l.store(l.reply(), CacheMiss, l.forwarded())
	case verdictConfirm:
		l.confirm(rec.sent)
	case verdictCover:
		l.claim.Fail()
		l.serve(l.previous, CacheStaleIfError, cacheStatusStale+l.failure()+"; detail=stale-if-error")
	case verdictUnseen:
		l.stepAside()
	case verdictPass:
		l.report(CacheMiss)
		l.writer.finish()
	case verdictFail:
		l.claim.Fail()
		l.report(CacheFailed)
		l.writer.finish()
	}
}

// reply returns the handler's answer, with the type that net/http would give it:
// a stored answer is never sniffed.
func (l *cacheLoad) reply() format.Response {
	reply := l.writer.rec.response()
	reply.Header = l.writer.rec.sent.Clone()
	_, typed := reply.Header["Content-Type"]
	_, typedOutside := l.outer["Content-Type"]
	if !typed && !typedOutside && len(reply.Body) > 0 && reply.Header.Get("Content-Encoding") == "" {
		reply.Header.Set("Content-Type", http.DetectContentType(reply.Body))
	}
	return reply
}

// stepAside leaves the answer to outer middleware. It may be an error, so an earlier
// copy is kept; without one, the waiters call the handler concurrently.
func (l *cacheLoad) stepAside() {
	if l.previous == nil {
		l.pass(nil)
	}
	l.report(CacheBypass)
	l.writer.finish()
	l.writer.relay.announce(0)
}

// forwarded says in Cache-Status why the handler ran.
func (l *cacheLoad) forwarded() string {
	if l.previous != nil {
		return cacheStatusStale
	}
	return cacheStatusMiss
}

func (l *cacheLoad) failure() string {
	if status := l.writer.rec.status; httpcache.Failed(status) {
		return "; fwd-status=" + strconv.Itoa(status)
	}
	return ""
}

// confirm stores the previous copy with the headers of the handler's 304.
func (l *cacheLoad) confirm(notModified http.Header) {
	for _, cookie := range notModified["Set-Cookie"] {
		l.w.Header().Add("Set-Cookie", cookie)
	}
	l.tags.add(l.previous.Tags)
	l.store(l.previous.Freshen(notModified), CacheRevalidated, cacheStatusStale+"; fwd-status=304")
}

// store fills the claim with a complete answer, and gives that to the client.
func (l *cacheLoad) store(reply format.Response, outcome, status string) {
	if intercepted(l.w) {
		defer time.AfterFunc(l.timing.wait/2, l.claim.Fail).Stop() // over HTTP/2, a client can block any flush
	}
	if l.writer.rec.streaming {
		l.fillOnceSent(reply)
		l.report(outcome)
		l.writer.finish()
		return
	}
	client := &headerFirst{ResponseWriter: l.w}
	var entry *httpcache.Entry
	if intercepted(l.w) {
		terms, _ := l.judgeTerms(reply.Status, reply.Header)
		entry = httpcache.NewEntry(l.r, reply, terms, nil, time.Now())
		client.settle = func() { l.fillOnceSent(reply) }
	} else {
		var stored bool
		if entry, stored = l.fill(reply); stored {
			status += "; stored"
		}
	}
	if l.report(outcome); l.background {
		return
	}
	if outcome != CacheMiss {
		markUnused(l.r.Context())
	}
	l.show(entry)
	mergeHeaders(l.w.Header(), httpcache.Personal(reply.Header))
	l.signAndWatch(status)
	entry.Serve(client, l.r, time.Now())
	client.finish()
}

// fill ends the claim with the entry for reply, or with a marker if all that is
// known by now forbids sharing it.
func (l *cacheLoad) fill(reply format.Response) (entry *httpcache.Entry, stored bool) {
	terms, storable := l.judgeTerms(reply.Status, reply.Header)
	urlTags := httpcache.URLTags(l.page, l.r.Header)
	l.tags.add(httpcache.Tags(reply.Header))
	tags, err := l.tags.list()
	if err = cmp.Or(err, settings.CheckTags(slices.Concat(tags, urlTags[1:]))); err != nil {
		// Stored without its tags, it would survive their purge.
		l.reporter.report(l.ctx, Event{Middleware: KindCache, Outcome: CacheStoreError, Key: l.key, Err: err})
	}
	entry = httpcache.NewEntry(l.r, reply, terms, tags, time.Now())
	if !storable || err != nil {
		l.pass(reply.Header)
		return entry, false
	}
	return entry, l.claim.Fill(entry.Item(urlTags, terms))
}
