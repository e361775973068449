package proxy

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/internal/httpx/problem"
)

func TestAWriteWhoseClientHangsUpStillInvalidates(t *testing.T) {
	t.Parallel()
	for _, target := range []string{"/catalog", "/product"} {
		l, next := newLatch(t), numbered()
		g := newRig(t, "routes: [{path: /catalog, cache: {ttl: 1h, timeout: 30s}}]", func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Cache-Groups", `"catalog"`)
			if r.URL.Path == "/product" {
				w.Header().Set("Cache-Group-Invalidation", `"catalog"`)
			}
			if next(w, r); r.Method == http.MethodPut {
				l.hold()
				w.(http.Flusher).Flush()
				<-r.Context().Done() // nothing is gained by reading on
			}
		})
		g.send("GET /catalog").says("1")

		ctx, leave := context.WithCancel(t.Context())
		go func() { <-l.arrived; leave(); l.release() }()
		put := httptest.NewRequestWithContext(ctx, http.MethodPut, target, nil)
		put.Host = "shop.example"
		g.proxy.ServeHTTP(httptest.NewRecorder(), put)
		g.send("GET /catalog").says("3")
	}
}

func TestAWriteWithoutAnAnswerInvalidatesIfItWasSent(t *testing.T) {
	t.Parallel()
	for key, methods := range map[string]string{"A: none": "GET", "Idempotency-Key: 1": "GET, PUT"} {
		next := numbered()
		g := newRig(t, "routes: [{path: /catalog, methods: ["+methods+"], idempotency: true, cache: {ttl: 1h, timeout: 30s}}]", func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPut {
				hangUp()
			}
			w.Header().Set("Connection", "close")
			next(w, r)
		})
		g.send("GET /catalog").says("1")
		g.send("PUT /catalog", key).isProblem(problem.UpstreamLost)
		g.send("GET /catalog").says("2")

		g.proxy.current.Load().upstreams[""].transport.DialContext = func(context.Context, string, string) (net.Conn, error) { return nil, net.ErrClosed }
		g.send("PUT /catalog", key+"2").isProblem(problem.UpstreamUnreachable)
		g.send("GET /catalog").says("2")
	}
}

func TestAFailedWriteSparesTheCopyThatCoversTheOutage(t *testing.T) {
	t.Parallel()
	for _, methods := range []string{"GET", "GET, POST"} {
		var down atomic.Bool
		next := numbered()
		g := newRig(t, "routes: [{path: /a, methods: ["+methods+"], cache: {ttl: 1m, stale_if_error: 1h, timeout: 30s}}]", func(w http.ResponseWriter, r *http.Request) {
			if down.Load() {
				w.WriteHeader(http.StatusBadGateway)
			}
			next(w, r)
		})
		g.send("GET /a").says("1")
		down.Store(true)
		g.elapsed.Add(int64(10 * time.Minute))
		g.send("POST /a").is(502)
		g.send("GET /a").is(200).says("1")

		down.Store(false)
		g.send("POST /a").is(200)
		down.Store(true)
		g.send("GET /a").is(502)
	}
}

func TestAWriteIsNotSentOnceItsClientHasLeft(t *testing.T) {
	t.Parallel()
	g := newRig(t, "routes: [{path: /catalog, cache: {ttl: 1h}}]", numbered())
	g.send("GET /leaves-a-connection-to-reuse").is(200)
	ctx, leave := context.WithCancel(t.Context())
	leave()
	g.proxy.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodPost, "/pay", nil))
	g.wantCalls(1)
}

func TestOnlyAWriteWithAConnectionOutlastsItsClient(t *testing.T) {
	for connects, want := range map[bool]time.Duration{false: 0, true: time.Minute} {
		g := newRig(t, "routes: [{path: /catalog, cache: {ttl: 1h}}]", nil)
		u := g.proxy.current.Load().upstreams[""]
		synctest.Test(t, func(t *testing.T) {
			ctx, leave := context.WithCancel(t.Context())
			u.transport.DialContext = dialUpstream(func(context.Context, string, string) (net.Conn, error) {
				if !connects {
					leave()
					<-t.Context().Done()
					return nil, net.ErrClosed
				}
				near, far := net.Pipe()
				go func() {
					_, _ = far.Read(make([]byte, 1))
					leave()
					_, _ = io.Copy(io.Discard, far)
				}()
				return near, nil
			})
			began := time.Now()
			u.forward.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodPost, "/pay", nil))
			if waited := time.Since(began); waited != want {
				t.Errorf("with a connection (%t) it went on for %v, want %v", connects, waited, want)
			}
		})
	}
}
