package proxy

import (
	"bytes"
	"context"
	"io"
	"maps"
	"math"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"
)

// continueTimeout is how long a body waits for the upstream's 100 Continue.
const continueTimeout = time.Second

// smallBody leaves room for a header in the Transport's write buffer.
const smallBody = 3 << 10

// An exchange is the state of one request to the upstream.
type exchange struct {
	delivery *delivery // nil until there is a connection to write the request to

	header http.Header // of the response
	outer  []field     // what middleware had put in header beforehand

	body  *outgoingBody // nil if the request has none, or a small one in memory
	trace httptrace.ClientTrace

	connected       atomic.Bool // delivery is set
	onAnswer, onEnd func()      // nil unless the request outlasts its client
}

type field struct {
	name  string
	lines []string
}

type exchangeKey struct{}

func exchangeOf(r *http.Request) *exchange { return r.Context().Value(exchangeKey{}).(*exchange) }

// newExchange also returns the context for the upstream's request.
func newExchange(w http.ResponseWriter, r *http.Request, timeout time.Duration, outlast bool) (*exchange, context.Context) {
	x := &exchange{header: w.Header()}
	x.outer = make([]field, 0, len(x.header))
	for name, lines := range x.header {
		x.outer = append(x.outer, field{name, lines})
	}
	ctx := context.WithValue(r.Context(), exchangeKey{}, x)
	if outlast {
		ctx = x.outlast(ctx)
	}
	x.trace.GotConn = func(got httptrace.GotConnInfo) {
		x.delivery = got.Conn.(*upstreamConn).deliver()
		x.connected.Store(true)
	}
	if r.ContentLength != 0 && !hasSmallBody(r) {
		x.body = &outgoingBody{client: clientOf(ctx), timeout: timeout}
		ctx, x.body.cancel = context.WithCancelCause(ctx)
		x.trace.Got1xxResponse = x.body.informed // called after ReverseProxy has relayed it
	}
	return x, httptrace.WithClientTrace(ctx, &x.trace)
}

// hasSmallBody reports whether middleware has read all of a body that can leave in
// one write with its header.
func hasSmallBody(r *http.Request) bool {
	return r.ContentLength > 0 && r.ContentLength <= smallBody && len(r.Trailer) == 0 && clientOf(r.Context()).upload.ended.Load()
}

// answered is called before the final header is written. It puts back the
// middleware's headers, which ReverseProxy clears when it relays a 1xx response.
func (x *exchange) answered() {
	for _, f := range x.outer {
		x.header[f.name] = f.lines
	}
	x.header["Content-Type"] = nil // if the upstream sends none, the cache must not guess one
	if x.body != nil {
		x.body.answered.Store(true)
	}
	if x.onAnswer != nil {
		x.onAnswer()
	}
}

func (x *exchange) end() {
	if x.body != nil {
		x.body.cancel(nil)
	}
	if x.onEnd != nil {
		x.onEnd()
	}
}

// sendBody makes out send its body as the client does: when the upstream asks for
// it, and with those of its trailers that are allowed.
func (x *exchange) sendBody(out *http.Request, allowed func(trailer string) bool) {
	b := x.body
	if b == nil {
		// The Transport writes the header by itself unless it can tell that the body is in memory.
		whole := make([]byte, out.ContentLength)
		n, _ := io.ReadFull(out.Body, whole) // it also notices one that is short
		out.Body = io.NopCloser(bytes.NewReader(whole[:n]))
		out.Header.Del("Expect")
		return
	}
	b.ReadCloser, b.done, b.allowed = out.Body, out.Context().Done(), allowed
	b.client.forwarded, out.Body = true, b
	b.stalled = time.AfterFunc(math.MaxInt64, b.giveUp)

	switch {
	case b.client.upload.began.Load():
		out.Header.Del("Expect") // middleware has asked the client for the body already
	case httpguts.HeaderValuesContainsToken(out.Header["Expect"], "100-continue") && out.ProtoAtLeast(1, 1):
		b.asked = make(chan struct{}, 1)
	}

	maps.DeleteFunc(out.Trailer, func(name string, _ []string) bool { return !allowed(name) })
	if len(out.Trailer) > 0 {
		out.ContentLength = -1 // HTTP/2 can have both a length and trailers
	}
	if out.ContentLength < 0 {
		b.trailer = make(http.Header, len(out.Trailer))
		maps.Copy(b.trailer, out.Trailer)
		out.Trailer = b.trailer
	}
}

// An outgoingBody is what the Transport reads a request's body from.
type outgoingBody struct {
	io.ReadCloser
	client *client
	done   <-chan struct{}
	cancel context.CancelCauseFunc

	trailer http.Header // of the upstream's request; nil unless that is chunked
	allowed func(trailer string) bool

	// The first read makes net/http send a 100 Continue of its own, so it waits
	// until the upstream's has been relayed. The Transport's wait ends before that.
	asked chan struct{} // nil if the client does not wait to be asked
	wait  sync.Once

	// The Transport times the upstream only from the end of the body. Until then,
	// stalled bounds how long the upstream may take none of it.
	timeout  time.Duration
	stalled  *time.Timer
	answered atomic.Bool
}

func (b *outgoingBody) informed(status int, _ textproto.MIMEHeader) error {
	if status == http.StatusContinue {
		select {
		case b.asked <- struct{}{}:
		default:
		}
	}
	return nil
}

func (b *outgoingBody) awaitContinue() {
	if b.asked != nil {
		select {
		case <-b.asked:
		case <-b.done:
		case <-time.After(continueTimeout):
		}
	}
}

func (b *outgoingBody) Read(p []byte) (int, error) {
	b.wait.Do(b.awaitContinue)
	b.stalled.Stop()
	n, err := b.ReadCloser.Read(p)
	if n > 0 && b.timeout > 0 {
		b.stalled.Reset(b.timeout)
	}
	if err == io.EOF && b.trailer != nil {
		for name, values := range b.client.request.Trailer {
			if b.allowed(name) {
				b.trailer[name] = values
			}
		}
	}
	return n, err
}

func (b *outgoingBody) giveUp() {
	if !b.answered.Load() {
		b.cancel(context.DeadlineExceeded)
	}
}

// Close is called by the Transport when it has stopped reading.
func (b *outgoingBody) Close() error {
	b.stalled.Stop()
	return b.ReadCloser.Close()
}
