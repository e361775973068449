package middleware

import (
	"cmp"
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/httpx/httpcache"
	"github.com/penstock-gateway/penstock/internal/httpx/settings"
)

// conclude stores or discards what the handler wrote, and answers the client.
func (l *cacheLoad) conclude(returned bool) {
	rec := l.writer.rec
	cut := l.ctx.Err() != nil || rec.cutShort() && l.r.Method != http.MethodHead ||
		rec.status < http.StatusMultipleChoices && outcomeOf(l.w).Failed // as when a template fails halfway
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
		l.cover()
	case verdictUnseen:
		l.stepAside()
	case verdictPass:
		l.report(CacheMiss)
		l.writer.finish()
	case verdictFail:
		l.claim.Fail()
		l.report(CacheFailed)
		l.writer.finish()
		l.writer.relay.announce(0) // if the status is left to outer middleware
	}
}

// reply returns the handler's answer, with the type that net/http would give it:
// a stored answer is never sniffed.
func (l *cacheLoad) reply() format.Response {
	reply := l.writer.rec.response()
	reply.Header, reply.Body = l.writer.rec.sent.Clone(), l.writer.rec.body.Head(math.MaxInt)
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
	outcome := outcomeOf(l.w)
	if httpcache.Failed(outcome.Status) || l.ctx.Err() != nil {
		l.claim.Fail()
	} else if l.previous == nil {
		l.pass(nil)
	}
	l.outer = l.w.Header().Clone()
	if outcome.Noted && l.coverLate(outcome.Status) {
		return
	}
	l.report(CacheBypass)
	l.writer.finish()
	l.writer.relay.announce(0)
}

// coverLate serves the previous copy, if it may stand in for this status of the framework's.
func (l *cacheLoad) coverLate(status int) bool {
	if l.verdict != verdictUnseen || l.gin != nil || !httpcache.Failed(status) || !l.canCover() {
		return false
	}
	replaceHeaders(l.w.Header(), l.outer)
	l.writer.rec.status = status
	l.cover()
	return true
}

func (l *cacheLoad) cover() {
	l.verdict = verdictCover
	l.serve(l.previous, CacheStaleIfError, cacheStatusStale+l.failure()+"; detail=stale-if-error")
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
		markCached(l.r.Context())
	}
	l.show(entry)
	format.MergeHeaders(l.w.Header(), httpcache.Personal(reply.Header))
	l.signAndWatch(status)
	entry.Serve(client, l.r, time.Now())
	client.finish()
}

// fill ends the claim with the entry for reply, or with a marker if all that is
// known by now forbids sharing it.
func (l *cacheLoad) fill(reply format.Response) (entry *httpcache.Entry, stored bool) {
	terms, storable := l.judgeTerms(reply.Status, reply.Header)
	groups := httpcache.Groups(slices.Concat(
		reply.Header[httpcache.GroupsHeader], l.outer[httpcache.GroupsHeader], l.lateHeaders()[httpcache.GroupsHeader]))
	l.tags.add(httpcache.Tags(reply.Header))
	tags, err := l.tags.list()
	if err = cmp.Or(err, settings.CheckTags(slices.Concat(tags, groups))); err != nil {
		// Stored without its tags, it would survive their purge.
		l.reporter.report(l.ctx, Event{Middleware: KindCache, Outcome: CacheStoreError, Key: l.key, Err: err})
	}
	entry = httpcache.NewEntry(l.r, reply, terms, tags, time.Now())
	if !storable || err != nil {
		l.pass(reply.Header)
		return entry, false
	}
	return entry, l.claim.Fill(entry.Item(l.writeTags(entry, groups), terms))
}
