package outbound

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"

	"github.com/penstock-gateway/penstock/internal/httpx/problem"
)

const (
	keyHeader   = "Idempotency-Key"
	maxBuffered = 1 << 20 // of a body that cannot be opened again
)

// A call is a request with its key, over all its attempts.
type call struct {
	*http.Request
	key string // empty for a safe method
}

func newCall(r *http.Request) (*call, error) {
	c := &call{Request: r.Clone(r.Context())}
	switch r.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
	default:
		c.takeKey()
	}
	if c.hasBody() && c.GetBody == nil && 0 < c.ContentLength && c.ContentLength <= maxBuffered {
		defer r.Body.Close()
		body, err := io.ReadAll(io.LimitReader(r.Body, c.ContentLength+1))
		if err != nil {
			return nil, err
		}
		c.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		c.Body = io.NopCloser(bytes.NewReader(body))
	}
	return c, nil
}

func (c *call) takeKey() {
	c.key = rand.Text()
	for name, values := range c.Header {
		if strings.EqualFold(name, keyHeader) {
			if delete(c.Header, name); len(values) > 0 && values[0] != "" {
				c.key = values[0]
			}
		}
	}
	if c.Header == nil {
		c.Header = make(http.Header)
	}
	c.Header.Set(keyHeader, c.key)
}

func (c *call) hasBody() bool { return c.Body != nil && c.Body != http.NoBody }

// An attempt is what came of sending a call once.
type attempt struct {
	resp *http.Response
	err  error

	transient  bool // another attempt may do better
	mayHaveRun bool
	refused    bool          // the answer is not the handler's, and says nothing of earlier attempts
	repeat     bool          // the service may have had the request before
	wait       time.Duration // as the service asked
}

func (c *call) send(next http.RoundTripper, n int, repeatable bool) (a attempt) {
	var connecting atomic.Bool
	var connections atomic.Int32
	r := c.Clone(httptrace.WithClientTrace(c.Context(), &httptrace.ClientTrace{
		GetConn: func(string) { connecting.Store(true) },
		GotConn: func(httptrace.GotConnInfo) { connections.Add(1) },
	}))
	if !repeatable {
		// When a reused connection breaks, http.Transport resends a request that has this
		// header. It knows only the canonical spelling, and servers take any.
		delete(r.Header, keyHeader)
		r.Header[strings.ToLower(keyHeader)] = []string{c.key}
	}
	if n > 1 && c.hasBody() {
		if r.Body, a.err = c.GetBody(); a.err != nil {
			return a
		}
	}
	if a.resp, a.err = next.RoundTrip(r); a.err != nil {
		a.judgeError(connecting.Load(), connections.Load() > 0)
		return a
	}
	a.resp.Request = c.Request
	a.repeat = repeatable && connections.Load() > 1 // http.Transport has resent it
	a.judgeAnswer()
	return a
}

func (a *attempt) judgeError(connecting, connected bool) {
	if _, held := errors.AsType[*LimitError](a.err); held {
		return // whatever broke was on the way to the store
	}
	op, broken := errors.AsType[*net.OpError](a.err)
	broken = broken || errors.Is(a.err, io.EOF) || errors.Is(a.err, io.ErrUnexpectedEOF)
	netErr, _ := errors.AsType[net.Error](a.err)
	a.transient = connected || broken || connecting && netErr != nil && netErr.Timeout()
	// A transport that reports no connections is judged by its error alone.
	a.mayHaveRun = connected || !connecting && broken && (op == nil || op.Op != "dial")
}

func (a *attempt) judgeAnswer() {
	if a.resp.Header.Get("Idempotent-Replayed") == "true" {
		return // every retry would get the same
	}
	wait, asked := retryAfter(a.resp.Header, time.Now())
	a.wait = wait
	switch a.resp.StatusCode {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusRequestTimeout, http.StatusTooEarly:
		a.refused = true
	case http.StatusPaymentRequired:
		a.refused = problemOf(a.resp).Type == OutOfCredit
	case http.StatusTooManyRequests:
		a.transient = true
	case http.StatusConflict:
		kind := problemOf(a.resp).Type
		a.refused, a.repeat = isOurs(kind), a.repeat || kind == InProgress
		a.transient, a.mayHaveRun = kind == InProgress || kind == OutcomeUnknown && asked, kind == OutcomeUnknown
	case http.StatusServiceUnavailable:
		// A gateway that has lost its upstream says 503 too, and may add Retry-After.
		kind := problemOf(a.resp).Type
		a.transient, a.mayHaveRun = true, !isOurs(kind) || kind == NotSaved
	case http.StatusBadGateway, http.StatusGatewayTimeout:
		a.transient, a.mayHaveRun = true, problemOf(a.resp).Type != UpstreamUnreachable
	}
}

func isOurs(kind ProblemType) bool { return problem.Type(kind).Ours() }

// result is what the caller gets of the last attempt. With doubt, an earlier one may have run.
func (c *call) result(a attempt, doubt bool) (*http.Response, error) {
	switch {
	case c.key == "":
	case a.err != nil && (doubt || a.mayHaveRun):
		return nil, &UnknownError{c.key, a.err}
	case doubt && (a.transient || a.refused):
		defer a.resp.Body.Close()
		return nil, &UnknownError{c.key, problemOf(a.resp)}
	}
	return a.resp, a.err
}
