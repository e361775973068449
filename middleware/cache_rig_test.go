package middleware_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/middleware"
)

// A cacheRig is an origin that counts its runs, behind any number of cache
// instances on one engine. Each instance stands for a process.
type cacheRig struct {
	t      testing.TB
	store  *engine.Engine
	origin cacheOrigin

	runs, running, mostAtOnce atomic.Int64
}

// A cacheOrigin is a handler that is told which run this is, from 1.
type cacheOrigin func(w http.ResponseWriter, r *http.Request, run int64)

// cacheVersions answers v1, v2 and so on, after a delay and with the headers
// given as pairs.
func cacheVersions(delay time.Duration, headers ...string) cacheOrigin {
	return func(w http.ResponseWriter, _ *http.Request, run int64) {
		time.Sleep(delay)
		cacheAddHeaders(w.Header(), headers)
		fmt.Fprintf(w, "v%d", run)
	}
}

func cacheAddHeaders(h http.Header, pairs []string) {
	for i := 0; i < len(pairs); i += 2 {
		h.Add(pairs[i], pairs[i+1])
	}
}

func newCacheRig(t testing.TB, origin cacheOrigin) *cacheRig {
	store, err := engine.Open("")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { store.Close() })
	return &cacheRig{t: t, store: store, origin: origin}
}

// cacheTest runs a test in simulated time, where sleeping costs nothing.
func cacheTest(t *testing.T, origin cacheOrigin, test func(t *testing.T, rig *cacheRig)) {
	synctest.Test(t, func(t *testing.T) { test(t, newCacheRig(t, origin)) })
}

func (rig *cacheRig) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	now := rig.running.Add(1)
	defer rig.running.Add(-1)
	for most := rig.mostAtOnce.Load(); now > most && !rig.mostAtOnce.CompareAndSwap(most, now); {
		most = rig.mostAtOnce.Load()
	}
	rig.origin(w, r, rig.runs.Add(1))
}

func (rig *cacheRig) instance(opts middleware.CacheOptions) cacheInstance {
	return rig.instanceOn(rig.store, opts)
}

func (rig *cacheRig) instanceOn(store core.Cache, opts middleware.CacheOptions) cacheInstance {
	opts.Logger = slog.New(slog.DiscardHandler)
	return cacheInstance{rig.t, middleware.CacheWith(store, opts)(rig)}
}

func (rig *cacheRig) wantRuns(want int64) {
	rig.t.Helper()
	if got := rig.runs.Load(); got != want {
		rig.t.Errorf("the handler ran %d times, want %d", got, want)
	}
}

var cacheMinute = middleware.CacheOptions{TTL: time.Minute}

type cacheInstance struct {
	t testing.TB
	http.Handler
}

// do sends a request. A panic is answered as recovery middleware would.
func (c cacheInstance) do(ctx context.Context, method, target string, headers ...string) (a cacheAnswer) {
	r := httptest.NewRequestWithContext(ctx, method, target, nil)
	cacheAddHeaders(r.Header, headers)
	a = cacheAnswer{c.t, httptest.NewRecorder()}
	defer func() {
		if cause := recover(); cause != nil {
			http.Error(a, "panic", http.StatusInternalServerError)
		}
	}()
	c.ServeHTTP(a.ResponseRecorder, r)
	return a
}

func (c cacheInstance) get(headers ...string) cacheAnswer {
	return c.do(c.t.Context(), http.MethodGet, "/page", headers...)
}

// start sends n requests, and returns once they are all answered or blocked.
func (c cacheInstance) start(n int, headers ...string) cacheCrowd {
	crowd := make(cacheCrowd, n)
	for range n {
		go func() { crowd <- c.get(headers...) }()
	}
	synctest.Wait()
	return crowd
}

type cacheCrowd chan cacheAnswer

// want waits for the answers and checks how many there are of each summary.
func (crowd cacheCrowd) want(t *testing.T, want map[string]int) {
	t.Helper()
	got := map[string]int{}
	for range cap(crowd) {
		got[(<-crowd).summary()]++
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got the answers %v, want %v", got, want)
	}
}

func (crowd cacheCrowd) wantAll(t *testing.T, summary string) {
	t.Helper()
	crowd.want(t, map[string]int{summary: cap(crowd)})
}

type cacheAnswer struct {
	t testing.TB
	*httptest.ResponseRecorder
}

// summary is the body of a 200, and otherwise the status.
func (a cacheAnswer) summary() string {
	if a.Code == http.StatusOK {
		return a.Body.String()
	}
	return fmt.Sprint(a.Code)
}

// want checks the summary, and the headers given as pairs.
func (a cacheAnswer) want(summary string, headers ...string) cacheAnswer {
	a.t.Helper()
	if got := a.summary(); got != summary {
		a.t.Errorf("got %.60q, want %.60q (%s)", got, summary, a.Header().Get("Cache-Status"))
	}
	for i := 0; i < len(headers); i += 2 {
		if got := fmt.Sprint(a.Result().Header.Values(headers[i])); got != "["+headers[i+1]+"]" {
			a.t.Errorf("%s is %s, want [%s]", headers[i], got, headers[i+1])
		}
	}
	return a
}

// A cacheLink is an instance's connection to the store, which can fail.
type cacheLink struct {
	core.Cache
	down, silent atomic.Bool
	losesPurges  atomic.Bool
	waits        atomic.Int64
	afterFill    func()
}

func (l *cacheLink) fault(ctx context.Context) error {
	if l.silent.Load() {
		<-ctx.Done()
		return ctx.Err()
	}
	if l.down.Load() {
		return core.ErrUnavailable
	}
	return nil
}

func (l *cacheLink) Get(ctx context.Context, key string, lookup core.Lookup) (core.Entry, error) {
	if err := l.fault(ctx); err != nil {
		return core.Entry{}, err
	}
	if lookup.Wait > 0 {
		l.waits.Add(1)
	}
	return l.Cache.Get(ctx, key, lookup)
}

func (l *cacheLink) Fill(ctx context.Context, key string, token core.Token, item core.Item) error {
	if err := l.fault(ctx); err != nil {
		return err
	}
	if l.afterFill != nil {
		defer l.afterFill()
	}
	return l.Cache.Fill(ctx, key, token, item)
}

func (l *cacheLink) RenewFill(ctx context.Context, key string, token core.Token, d time.Duration) error {
	if err := l.fault(ctx); err != nil {
		return err
	}
	return l.Cache.RenewFill(ctx, key, token, d)
}

func (l *cacheLink) AbandonFill(ctx context.Context, key string, token core.Token) error {
	if err := l.fault(ctx); err != nil {
		return err
	}
	return l.Cache.AbandonFill(ctx, key, token)
}

func (l *cacheLink) Invalidate(ctx context.Context, keys, tags []string) error {
	if l.losesPurges.Load() {
		return core.ErrUnavailable
	}
	return l.Cache.Invalidate(ctx, keys, tags)
}
