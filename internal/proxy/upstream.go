package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/penstock-gateway/penstock/internal/gateway/routes"
	"github.com/penstock-gateway/penstock/internal/httpx/gate"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/middleware"
)

const (
	connectTimeout = 5 * time.Second

	// idleTimeout is shorter than that of the usual application servers. If the
	// upstream closed a connection just as a request arrived on it, nobody could
	// say whether that request had run.
	idleTimeout = time.Second

	// flushInterval is how long the start of an answer with a length may wait for
	// the rest. An answer without one is passed on as it comes.
	flushInterval = 100 * time.Millisecond
)

var (
	errNoResend = errors.New("the upstream closed the connection without an answer")
	errUpgrade  = errors.New("the upstream switched to a protocol that was not offered")
)

func newTransport(tlsConfig *tls.Config, timeout time.Duration) *http.Transport {
	protocols := new(http.Protocols)
	protocols.SetHTTP1(true) // HTTP/2 has resends of its own, out of reach of refuseResend
	dialer := &net.Dialer{Timeout: connectTimeout}
	return &http.Transport{
		Proxy:                 refuseResend,
		Protocols:             protocols,
		DialContext:           dialUpstream(dialer.DialContext),
		DialTLSContext:        dialUpstream((&tls.Dialer{NetDialer: dialer, Config: tlsConfig}).DialContext),
		ResponseHeaderTimeout: timeout,
		IdleConnTimeout:       idleTimeout,
		MaxIdleConnsPerHost:   1024,
		ReadBufferSize:        8 << 10, // takes a small page and its header in one read
		DisableCompression:    true,    // the client and the upstream agree on that
	}
}

// refuseResend stops the second attempt that a Transport makes when a reused
// connection breaks, as it does for any request with an Idempotency-Key, unless
// the first cannot have arrived. There is no setting for that, but the Proxy
// hook is asked before each attempt.
func refuseResend(r *http.Request) (*url.URL, error) {
	if exchangeOf(r).delivery.mayHaveArrived() {
		return nil, errNoResend
	}
	return nil, nil
}

// forwarder returns the handler that sends requests to an upstream.
func (p *Proxy) forwarder(u *upstream, rewrite func(*httputil.ProxyRequest)) http.Handler {
	reverse := &httputil.ReverseProxy{
		Rewrite:       rewrite,
		Transport:     u.transport,
		BufferPool:    &p.buffers,
		FlushInterval: flushInterval,
		ErrorLog:      slog.NewLogLogger(p.options.Logger.Handler(), slog.LevelWarn),
		ErrorHandler:  func(w http.ResponseWriter, r *http.Request, err error) { p.upstreamFailed(u, w, r, err) },
		ModifyResponse: func(response *http.Response) error {
			if response.StatusCode == http.StatusSwitchingProtocols {
				if !isWebSocket(response.Request.Header, response.Header) {
					return errUpgrade
				}
				if response.Header[requestIDHeader] == nil { // it goes past the client's writer
					response.Header[requestIDHeader] = response.Request.Header[requestIDHeader]
				}
			}
			x := exchangeOf(response.Request)
			x.answered()
			gate.RenameRepeats(response.Header, x.header) // a 101 goes past the limit's writer
			readAhead(response)
			return nil
		},
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if middleware.Attempt(r.Context()) > 0 {
			p.claims.Add(1)
		}
		x, ctx := newExchange(w, r, *u.Timeout, isWrite(r) && p.current.Load().invalidate != nil)
		defer x.end()
		reverse.ServeHTTP(w, r.WithContext(ctx))
	})
}

func isWebSocket(request, response http.Header) bool {
	return request.Get("Upgrade") != "" && strings.EqualFold(response.Get("Upgrade"), "websocket")
}

// upstreamFailed answers in the upstream's place, and tells idempotency whether
// the request can have run.
func (p *Proxy) upstreamFailed(u *upstream, w http.ResponseWriter, r *http.Request, err error) {
	x := exchangeOf(r)
	x.answered()
	if errors.Is(err, errLateMethod) {
		lateMethod().Write(w)
		return
	}
	answer := problem.New(problem.UpstreamUnreachable, "The request was not run.")
	sent := x.delivery.mayHaveArrived()
	if sent {
		middleware.OutcomeUnknown(r.Context())
		kind := problem.UpstreamLost
		if errors.Is(err, context.DeadlineExceeded) {
			kind = problem.UpstreamTimeout
		}
		answer = problem.New(kind, "The request may have run.")
	} else {
		middleware.NotRun(r.Context())
	}
	// A client that hangs up is not the upstream's failure, and an upstream that
	// is down must not flood the log.
	if !errors.Is(err, context.Canceled) {
		p.failureLog.Do(func() {
			m, _ := p.current.Load().table.Route(routes.RequestOf(r)) // after a refusal it has no path
			p.options.Logger.Warn("upstream failed", "upstream", u.URL.String(), "method", r.Method, "path", loggedPath(m),
				"request_id", r.Header.Get(requestIDHeader), "sent", sent, "error", err)
		})
	}
	answer.Write(w)
}

// A bufferPool saves ReverseProxy from allocating a buffer for each response.
type bufferPool struct{ pool sync.Pool }

type buffer = [32 << 10]byte

func (p *bufferPool) Get() []byte {
	if b, ok := p.pool.Get().(*buffer); ok {
		return b[:]
	}
	return new(buffer)[:]
}

func (p *bufferPool) Put(b []byte) { p.pool.Put((*buffer)(b)) }
