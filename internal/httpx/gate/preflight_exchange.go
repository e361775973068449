package gate

import (
	"maps"
	"net/http"
	"strings"
)

// barePreflight returns r without its query and the client's own headers. A handler
// that ignores the method then has nothing to act on, such as a password to try.
func barePreflight(r *http.Request) *http.Request {
	r = r.Clone(r.Context())
	r.RequestURI, _, _ = strings.Cut(r.RequestURI, "?")
	r.URL.RawQuery, r.URL.ForceQuery, r.Form = "", false, nil
	StripPreflight(r.Header)
	return r
}

// StripPreflight deletes the headers of a preflight that a service does not need to answer it.
func StripPreflight(h http.Header) {
	maps.DeleteFunc(h, func(name string, _ []string) bool {
		switch name {
		case "Host", "Origin", "User-Agent", "Forwarded", "X-Real-Ip", "X-Request-Id", "Traceparent", "Tracestate":
			return false
		}
		return !strings.HasPrefix(name, "Access-Control-Request-") && !strings.HasPrefix(name, "X-Forwarded-")
	})
}

// A preflightWriter keeps all but the CORS headers of an answer from the client.
type preflightWriter struct {
	client  http.ResponseWriter
	header  http.Header
	settle  func() // is called once the header is known
	status  int    // zero until the handler has given it
	written int
}

func (w *preflightWriter) Header() http.Header { return w.header }

// WriteHeader sends a status that does not tell whether the path exists.
func (w *preflightWriter) WriteHeader(status int) {
	if w.status != 0 || status < http.StatusOK {
		return
	}
	w.status = status
	for name, lines := range w.header {
		if name == "Vary" || w.allows() && strings.HasPrefix(name, "Access-Control-") {
			w.client.Header()[name] = lines
		}
	}
	if !w.allows() && status < 500 {
		status = http.StatusNoContent
	}
	w.settle()
	w.client.WriteHeader(status)
}

func (w *preflightWriter) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	w.written += len(p)
	return len(p), nil
}

func (w *preflightWriter) Flush() { w.WriteHeader(http.StatusOK) }

func (w *preflightWriter) allows() bool {
	return w.status < 300 && w.header["Access-Control-Allow-Origin"] != nil
}

// price judges the answer so far. Some CORS middleware grants a preflight and
// then calls the handler, which shows in content that is no router's list of methods.
func (w *preflightWriter) price() float64 {
	h := w.header
	granted := w.allows() && (h["Access-Control-Allow-Methods"] != nil || h["Access-Control-Allow-Headers"] != nil)
	switch {
	case granted && (w.written <= len("OK") || h["Allow"] != nil):
		return priceGranted
	case granted, w.status == http.StatusNoContent, w.status >= 400:
		return priceDenied
	}
	return priceServed
}
