package middleware

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"runtime/debug"
	"strconv"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/flight"
	"github.com/penstock-gateway/penstock/internal/format"
	"github.com/penstock-gateway/penstock/internal/httpcache"
)

// A cacheLoad is one run of the handler on behalf of everyone who wants the page.
type cacheLoad struct {
	cacheVisit
	claim       *flight.Claim
	previous    *httpcache.Entry // the outdated copy, or nil
	conditional bool             // the handler was asked whether previous is current
	tags        *tagSet

	ctx    context.Context // the handler's
	cancel context.CancelFunc

	writer  *cacheWriter
	verdict cacheVerdict
	terms   httpcache.Terms
}

type loadKey struct{}

// A cacheVerdict says what becomes of the handler's answer.
type cacheVerdict int

const (
	verdictStore   cacheVerdict = iota // hold it, and store it once it is complete
	verdictConfirm                     // a 304: store the previous copy anew
	verdictPass                        // it is for this client alone
	verdictFail                        // an error, which the client gets
	verdictCover                       // an error, for which the previous copy stands in
)

// load runs the handler under claim, and answers the request.
func (v *cacheVisit) load(claim *flight.Claim, previous *httpcache.Entry) {
	l := &cacheLoad{cacheVisit: *v, claim: claim, previous: previous}
	l.writer = newCacheWriter(l)

	// Others wait for this answer, so the client's hanging up does not end it.
	l.ctx, l.tags = withTagSet(context.WithoutCancel(v.r.Context()), v.opts.Tags)
	l.ctx = context.WithValue(l.ctx, loadKey{}, l)
	if deadline, ok := v.r.Context().Deadline(); ok {
		l.ctx, l.cancel = context.WithDeadline(l.ctx, deadline)
	} else {
		l.ctx, l.cancel = context.WithCancel(l.ctx)
	}
	defer l.cancel()
	defer time.AfterFunc(v.timing.load, l.fail).Stop()

	r := v.r.Clone(l.ctx)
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
			l.report(cacheFailed)
		}
	}()
	l.next.ServeHTTP(l.writer, r)
	l.writer.WriteHeader(http.StatusOK)
	return true
}

func logPanic(ctx context.Context, logger *slog.Logger, key string, cause any) {
	if cause != http.ErrAbortHandler { //nolint:errorlint // as net/http compares it
		cmp.Or(logger, slog.Default()).ErrorContext(ctx, "penstock: panic while filling the cache",
			"key", key, "panic", cause, "stack", string(debug.Stack()))
	}
}

func (l *cacheLoad) canCover() bool {
	return l.verdict == verdictCover || !l.writer.rec.streaming && l.previous.CoversError(time.Now())
}

// judge gives the verdict as soon as the header is known, so that nobody waits
// for the body of an answer that they will not get.
func (l *cacheLoad) judge(status int, h http.Header) {
	var storable bool
	switch {
	case status == http.StatusNotModified && l.conditional:
		l.verdict = verdictConfirm
	case httpcache.Failed(status):
		if l.verdict = verdictFail; l.canCover() {
			l.verdict = verdictCover
		}
		l.reattach() // the claim lasts until the handler ends, so that runs do not overlap
	default:
		if l.terms, storable = l.judgeTerms(status, h); !storable {
			l.verdict = verdictPass
			l.pass(h)
		}
	}
}

func (l *cacheLoad) judgeTerms(status int, h http.Header) (httpcache.Terms, bool) {
	route := httpcache.Terms{
		Lifetime:             jittered(l.opts.TTL, l.opts.Jitter),
		StaleWhileRevalidate: l.opts.StaleWhileRevalidate,
		StaleIfError:         l.opts.StaleIfError,
	}
	terms, storable := httpcache.Judge(status, h, l.audience, route, time.Now())
	return terms, storable && !httpcache.RedirectsToItself(l.page, status, h)
}

// pass releases the waiters to run side by side. Like fail, it may be called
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
		reply := rec.response()
		reply.Header = rec.sent
		l.store(reply, cacheMiss, l.forwarded())
	case verdictConfirm:
		l.confirm(rec.sent)
	case verdictCover:
		l.claim.Fail()
		l.serve(l.previous, cacheStaleIfError, cacheStatusStale+l.failure()+"; detail=stale-if-error")
	case verdictPass:
		l.report(cacheMiss)
		l.writer.finish()
	case verdictFail:
		l.claim.Fail()
		l.report(cacheFailed)
		l.writer.finish()
	}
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
	reply := l.previous.Freshen(notModified)
	var storable bool
	if l.terms, storable = l.judgeTerms(reply.Status, reply.Header); !storable {
		l.pass(reply.Header) // ends the claim, so the copy goes to this client alone
	}
	for _, cookie := range notModified["Set-Cookie"] {
		l.w.Header().Add("Set-Cookie", cookie)
	}
	l.tags.add(l.previous.Tags)
	l.store(reply, cacheRevalidated, cacheStatusStale+"; fwd-status=304")
}

func (l *cacheLoad) store(reply format.Response, outcome, status string) {
	l.tags.add(httpcache.Tags(reply.Header))
	tags, err := l.tags.list()
	if err != nil { // stored without its tags, it would survive their purge
		l.reporter.report(l.ctx, Event{Middleware: KindCache, Outcome: cacheStoreError, Key: l.key, Err: err})
		l.pass(reply.Header)
	}
	entry := httpcache.NewEntry(l.r, reply, l.terms, tags, time.Now())
	if l.claim.Fill(entry.Item(l.page, l.terms)) {
		status += "; stored"
	}
	if l.writer.rec.streaming {
		l.report(outcome)
		l.writer.finish()
		return
	}
	l.serve(entry, outcome, status)
}
