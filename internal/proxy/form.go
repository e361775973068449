package proxy

import (
	"bytes"
	"errors"
	"io"
	"net/http"

	"github.com/penstock-gateway/penstock/internal/base/inflight"
	"github.com/penstock-gateway/penstock/internal/config"
	"github.com/penstock-gateway/penstock/internal/gateway/routes"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
)

var errLateMethod = errors.New("the body names a method whose route was not applied")

func lateMethod() *problem.Problem {
	return problem.New(problem.Malformed, "Send one _method field, in the first 32 KiB of a body that has a Content-Length.")
}

// routeForm returns the routes of a request whose body may name another method, as
// [routes.Table.RouteForm] does. It goes by the start of the body, so that uploads still
// stream. The rest is watched as it passes, and cut off before a field that comes too late.
func routeForm(table *routes.Table, r *http.Request, posted routes.Match) (m, also routes.Match, refusal *problem.Problem) {
	m, request := posted, routes.RequestOf(r)
	scanner := newFormScanner(r.Header, table.Unguarded(request, posted))
	if scanner == nil {
		return m, also, nil
	}
	// A client that gives no length may be waiting for the answer before it sends more.
	head := make([]byte, min(max(r.ContentLength, 0), inflight.Small))
	if _, err := io.ReadFull(r.Body, head); err != nil {
		return m, also, problem.New(problem.Malformed, "The body could not be read to its end.")
	}
	if method := scanner.scan(head); method != "" {
		if m, also, refusal = table.RouteForm(request, posted, method); refusal != nil {
			return m, also, refusal
		}
		if scanner = newFormScanner(r.Header, table.Unguarded(request, m, also)); scanner.scan(head) != "" {
			return m, also, lateMethod()
		}
	}
	r.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(head), &watchedBody{rest: r.Body, scanner: scanner}), r.Body}
	return m, also, nil
}

// formRouteKey leads to the route of a request that must first pass the guard of another.
type formRouteKey struct{}

// chargedLater reports whether the request goes on to a route that charges this limit too.
func chargedLater(r *http.Request, guarding *config.Route, limit *config.Limit) bool {
	taken, _ := r.Context().Value(formRouteKey{}).(*config.Route)
	return taken != nil && taken != guarding && routes.Charges(taken, guarding, limit)
}

// A watchedBody fails rather than give out the end of a method that its scanner looks for.
type watchedBody struct {
	rest    io.Reader
	scanner *formScanner
	cut     bool
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.rest.Read(p)
	if b.cut = b.cut || b.scanner.scan(p[:n]) != ""; b.cut {
		return 0, errLateMethod
	}
	return n, err
}
