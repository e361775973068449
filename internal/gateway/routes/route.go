package routes

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/penstock-gateway/penstock/internal/config"
	"github.com/penstock-gateway/penstock/internal/config/match"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
)

// A Match is the route that a request takes.
type Match struct {
	Route *config.Route // nil if there is none
	Index int           // of Route in the config
	Path  string        // the request's, as it was read to fit the route

	escaped bool             // see [match.Reading]
	token   config.TokenRule // the strictest of all the routes that the request may be taken for
}

// Route returns the route of a request, or else the answer that refuses it.
//
// Penstock does not know how the service reads a request, so it tries each way
// that a common server does. Where those lead to several routes, it takes one
// that enforces the rules of them all, and refuses the request if there is none.
func (t *Table) Route(r Request) (Match, *problem.Problem) {
	readings, climbs, err := match.AppendReadings(make([]match.Reading, 0, 1), r.Target)
	if err != nil {
		return Match{}, unreadable()
	}
	if slices.ContainsFunc(readings, t.isReserved) {
		return Match{}, problem.New(problem.NotFound, "This path is a resolver's, which only Penstock may ask.")
	}
	hosts := r.appendHosts(make([]string, 0, 2), t.Config.TrustedProxies)
	methods := r.appendOverrides(append(make([]string, 0, 2), strings.ToUpper(r.Method)))
	overridden := len(methods) > 1
	if len(hosts) > maxClaims || len(methods) > maxClaims {
		return Match{}, problem.New(problem.Malformed, "The request names too many hosts or methods.")
	}
	if methods[0] != r.Method {
		methods = append(methods, r.Method) // only some servers take "post" for POST
	}

	found, unrouted := make([]Match, 0, 4), false
	for _, reading := range readings {
		for _, method := range methods {
			var always bool
			found, always = t.appendMatches(found, method, hosts, reading)
			unrouted = unrouted || !always
		}
	}
	if len(found) == 0 {
		return Match{Path: readings[0].Path}, nil
	}
	m, ok := strictest(found, !overridden)
	if !ok || climbs && !climbsSafely(found, readings[0], unrouted) {
		return Match{}, ambiguous("routes")
	}
	if !m.namesAlike(found...) {
		return Match{}, ambiguous("tenants or callers")
	}
	return m, nil
}

func (t *Table) isReserved(reading match.Reading) bool {
	return slices.ContainsFunc(t.reserved, func(p match.Path) bool { return p.Fit(reading.Path, match.CaseUnknown) != match.Never })
}

// appendMatches appends the routes that some server takes a reading for, up to
// the first that all do. It reports whether there was such a one.
func (t *Table) appendMatches(found []Match, method string, hosts []string, reading match.Reading) ([]Match, bool) {
	for i := range t.Config.Routes {
		route := &t.Config.Routes[i]
		if !route.Takes(method) {
			continue
		}
		fit := min(route.Host.Fit(hosts), route.Path.Fit(reading.Path, t.Config.PathCase))
		if fit != match.Never {
			found = append(found, Match{route, i, reading.Path, reading.Escaped, route.Token})
		}
		if fit == match.Always {
			return found, true
		}
	}
	return found, false
}

// climbsSafely judges a path with ".." or "#", by which a client could pair any
// two routes. It may lead to only one, which its resolved form must fit, and an
// answer that the service gives from elsewhere must not be cached as that route's.
func climbsSafely(found []Match, resolved match.Reading, unrouted bool) bool {
	first := found[0]
	return first.Path == resolved.Path && (!unrouted || first.Route.Cache == nil) &&
		!slices.ContainsFunc(found, func(m Match) bool { return m.Route != first.Route })
}

func (m Match) namesAlike(found ...Match) bool {
	return m.agrees(found, tenantOf) && m.agrees(found, callerOf)
}

func tenantOf(r *config.Route) *config.Source { return &r.Tenant }
func callerOf(r *config.Route) *config.Source { return &r.Caller }

// formats are the suffixes that a placeholder at the end of a path may lose to
// Rails. Any other is taken as part of a name, as in example.com.
var formats = []string{".json", ".xml", ".html", ".js", ".csv", ".txt", ".text", ".yaml", ".pdf", ".rss", ".atom"}

// agrees reports whether every reading finds the same tenant or caller in the path.
func (m Match) agrees(found []Match, source func(*config.Route) *config.Source) bool {
	name := source(m.Route).Path
	if name == "" {
		return true
	}
	value := m.placeholder(name)
	if m.escaped || value == path.Base(m.Path) && slices.Contains(formats, strings.ToLower(path.Ext(value))) {
		return false
	}
	return !slices.ContainsFunc(found, func(other Match) bool {
		name := source(other.Route).Path
		return name != "" && !other.escaped && other.placeholder(name) != value
	})
}

func (m Match) placeholder(name string) string {
	return match.Segment(m.Path, m.Route.Path.Index(name))
}

func unreadable() *problem.Problem {
	return problem.New(problem.Malformed, "The request's path cannot be decoded, leads above the root, or can be read in too many ways.")
}

func ambiguous(what string) *problem.Problem {
	return problem.New(problem.Malformed, fmt.Sprintf(
		"Servers may take this request for different %s. Send its method, host and path exactly as the service spells them.", what))
}
