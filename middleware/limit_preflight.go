package middleware

import (
	"net/http"
	"slices"

	"github.com/penstock-gateway/penstock/internal/httpx/clientaddr"
	"github.com/penstock-gateway/penstock/internal/httpx/gate"
)

// sparingPreflights is wrap that takes CORS preflights past the limits, to the
// CORS middleware that may be inside them.
func (all limiters) sparingPreflights(next http.Handler) http.Handler {
	limited, preflights := all.wrap(next), gate.NewPreflights()
	var trusted clientaddr.Resolver
	for _, m := range all {
		trusted = append(trusted, m.TrustedProxies...)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		applies := func(m *limiter) bool { return m.Exempt == nil || !m.Exempt(r) }
		if gate.IsPreflight(r.Method, r.RequestURI, r.Header, r.ContentLength != 0, nil) && slices.ContainsFunc(all, applies) && !all.signedIn(r) {
			preflights.Serve(withoutContent(w), r, trusted.Client(r), next)
			return
		}
		limited.ServeHTTP(w, r)
	})
}

func (all limiters) signedIn(r *http.Request) bool {
	return gate.SignedIn(r.Header, func() bool {
		return slices.ContainsFunc(all, func(m *limiter) bool {
			tenant, caller := m.Identify.of(r)
			return tenant != "" || caller != ""
		})
	})
}

// withoutContent makes every answer through gin a 204, after which the server
// refuses a body. Nothing else stops a handler that writes to gin directly.
func withoutContent(w http.ResponseWriter) http.ResponseWriter {
	gin := ginWriterOf(w)
	if gin == nil {
		return w
	}
	gin.WriteHeader(http.StatusNoContent) // which gin only notes
	return fixedStatus{w}
}

// A fixedStatus is a writer that ignores the handler's status.
type fixedStatus struct{ http.ResponseWriter }

func (fixedStatus) WriteHeader(int) {}
