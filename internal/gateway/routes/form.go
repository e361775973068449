package routes

import (
	"net/http"
	"slices"
	"strings"

	"github.com/penstock-gateway/penstock/internal/config"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
)

// formMethodsOf returns the methods by which the _method field of a POST could lead
// to another route: those that Rack takes, and any other that a route names.
func formMethodsOf(routes []config.Route) (methods []string) {
	for i := range routes {
		methods = append(methods, routes[i].Methods...)
	}
	if methods == nil {
		return nil
	}
	methods = append(methods, "GET", "HEAD", "PUT", "PATCH", "DELETE", "OPTIONS", "LINK", "UNLINK")
	slices.Sort(methods)
	return slices.DeleteFunc(slices.Compact(methods), func(method string) bool { return method == http.MethodPost })
}

// Unguarded returns the methods that the body of a request could name to escape
// rules which none of the applied routes has. It is nil if the body does not matter.
func (t *Table) Unguarded(r Request, applied ...Match) (methods []string) {
	if !r.HasBody || !strings.EqualFold(r.Method, http.MethodPost) {
		return nil
	}
	for _, r.Method = range t.formMethods {
		named, refusal := t.Route(r)
		if refusal != nil || !slices.ContainsFunc(applied, named.isCoveredBy) {
			methods = append(methods, r.Method)
		}
	}
	return methods
}

func (m Match) isCoveredBy(other Match) bool {
	if m.Route == nil {
		return true
	}
	if other.Route == nil { // a request without a route is under no rule
		other.Route = new(config.Route)
	}
	return (m.token == "" || m.token == other.token || other.token == config.TokenRequired) &&
		(m.Route == other.Route || standsIn(other.Route, m.Route, false) && other.namesAlike(m))
}

// RouteForm returns the route of a POST that has matched posted, and whose body names
// another method. The service may run either, and a browser has no other way to send
// that method. So where neither route has all the rules of the other, the request
// takes m, and must first pass the token, key and limits of also.
func (t *Table) RouteForm(r Request, posted Match, method string) (m, also Match, refusal *problem.Problem) {
	r.Method = method
	named, refusal := t.Route(r)
	switch {
	case refusal != nil, named.Route == nil:
		return posted, Match{}, refusal
	case posted.Route == nil:
		return named, Match{}, nil
	}
	if m, ok := strictest([]Match{posted, named}, false); ok && m.namesAlike(posted, named) {
		return m, Match{}, nil
	}
	switch a, b := posted.Route.Idempotency, named.Route.Idempotency; {
	case b == nil, replaysAsMuch(a, b):
		return posted, named, nil
	case a == nil, replaysAsMuch(b, a):
		return named, posted, nil
	}
	return posted, Match{}, ambiguous("routes")
}
