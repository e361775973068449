package proxy

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/penstock-gateway/penstock/internal/config"
)

const (
	requestIDHeader = "X-Request-Id"
	maxRequestID    = 200
)

// identify returns the ID of a request, and first gives it one unless it has one
// that is fit for a log.
func identify(h http.Header) string {
	odd := func(c rune) bool { return c <= ' ' || c > '~' }
	if ids := h[requestIDHeader]; len(ids) != 1 || ids[0] == "" || len(ids[0]) > maxRequestID || strings.ContainsFunc(ids[0], odd) {
		h[requestIDHeader] = []string{string(appendRandomHex(make([]byte, 0, 32), 2))}
	}
	return h[requestIDHeader][0]
}

// otherTraceHeaders carry a trace in formats that a new traceparent would override.
var otherTraceHeaders = []string{"B3", "X-B3-Traceid", "Uber-Trace-Id", "X-Datadog-Trace-Id", "Sentry-Trace"}

// joinTrace returns the ID of a request's W3C trace, and first starts one if it has
// none. The proxy records no span, so a valid traceparent passes as it is.
func joinTrace(h http.Header, t config.Tracing) string {
	if len(h["Traceparent"]) == 1 {
		given := trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), propagation.HeaderCarrier(h)))
		if given.IsValid() {
			return given.TraceID().String()
		}
	}
	if t.Off || slices.ContainsFunc(otherTraceHeaders, func(name string) bool { return h[name] != nil }) {
		return ""
	}
	flags := "-01"
	if rand.Float64() < t.Unsampled {
		flags = "-00"
	}
	text := appendRandomHex(append(make([]byte, 0, 64), "00-"...), 2)
	idEnd := len(text)
	parent := string(append(appendRandomHex(append(text, '-'), 1), flags...))
	h["Traceparent"] = []string{parent}
	delete(h, "Tracestate") // it belongs to a trace that is not continued
	return parent[len("00-"):idEnd]
}

// appendRandomHex appends one or two random 64-bit words.
func appendRandomHex(dst []byte, words int) []byte {
	var id [16]byte
	for i := range words {
		binary.BigEndian.PutUint64(id[8*i:], rand.Uint64())
	}
	return hex.AppendEncode(dst, id[:8*words])
}
