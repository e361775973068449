package clientaddr

import (
	"context"
	"net/http"
)

type resolverKey struct{}

// Trust makes [Known] use res for the requests that next serves.
func (res Resolver) Trust(next http.Handler) http.Handler {
	if len(res) == 0 {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), resolverKey{}, res)))
	})
}

// Known is [Resolver.Client] for code that has no trusted proxies of its own.
func Known(r *http.Request) string {
	res, _ := r.Context().Value(resolverKey{}).(Resolver)
	return res.Client(r)
}
