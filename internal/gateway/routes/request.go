package routes

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/penstock-gateway/penstock/internal/config/match"
	"github.com/penstock-gateway/penstock/internal/httpx/clientaddr"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
)

// A Request is what a route is chosen by.
type Request struct {
	Method string
	Host   string // empty if the request names none
	Target string // as it was sent
	Header http.Header
	Peer   string // the address and port that it came from, if the service is told

	HasBody bool
}

// RequestOf describes a request that a server has received.
func RequestOf(r *http.Request) Request {
	return Request{Method: r.Method, Host: r.Host, Target: r.RequestURI, Header: r.Header, Peer: r.RemoteAddr, HasBody: r.ContentLength != 0}
}

// maxClaims bounds the hosts, and the methods, that one request may name.
const maxClaims = 8

// appendHosts appends each host that the service may take the request to be for.
func (r *Request) appendHosts(hosts []string, proxies clientaddr.Resolver) []string {
	hosts = appendList(hosts, r.Host, match.HostName)
	if !strings.HasPrefix(r.Target, "/") {
		if u, err := url.ParseRequestURI(r.Target); err == nil {
			hosts = appendList(hosts, u.Host, match.HostName)
		}
	}
	if lines := r.Header["X-Forwarded-Host"]; lines != nil && len(proxies) > 0 {
		if _, trusted := proxies.Peer(r.Peer); trusted {
			hosts = appendList(hosts, strings.Join(lines, ","), match.HostName)
		}
	}
	return hosts
}

// appendOverrides appends the methods that the request asks to be taken for.
func (r *Request) appendOverrides(methods []string) []string {
	for _, list := range format.MethodOverrides(r.Target, r.Header) {
		methods = appendList(methods, list, strings.ToUpper)
	}
	return methods
}

// appendList appends the new items of a comma-separated list, up to one more than maxClaims.
func appendList(items []string, list string, normalize func(string) string) []string {
	for item := range strings.SplitSeq(list, ",") {
		if item = normalize(strings.TrimSpace(item)); item != "" && len(items) <= maxClaims && !slices.Contains(items, item) {
			items = append(items, item)
		}
	}
	return items
}
