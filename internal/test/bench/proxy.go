package main

import (
	"crypto/rand"
	"fmt"
)

// A front starts a proxy of upstream, and returns it first among the servers that it needs.
type front func(l *lab, upstream string) []*process

func ownStore(l *lab, upstream string) []*process {
	return []*process{l.startProxy(upstream, "--data", l.newDir())}
}

func withServer(l *lab, upstream string) []*process {
	server := standard(l)
	return []*process{l.startProxy(upstream, "--server", server.addr), server}
}

func proxyRows() []row {
	get := func(path, script string, start front) side {
		return func(l *lab) func() (sample, error) {
			servers := start(l, l.startService(pageService, "").addr)
			l.awaitAnswer(servers[0].addr + path)
			return l.wrk(servers[0].addr+path, script, servers...)
		}
	}
	compare := func(path, script string) func(name string, ours front, beside string, theirs front, target float64) row {
		return func(name string, ours front, beside string, theirs front, target float64) row {
			return row{name: name, beside: beside, unit: perSecond, target: target, ours: get(path, script, ours), theirs: get(path, script, theirs)}
		}
	}
	cached := compare("/page", "function variant() end")
	limited := compare("/orders", `function variant(i) wrk.headers["X-Tenant"] = "tenant" .. i end`)
	return []row{
		cached("Cached page, own store", ownStore, "nginx `proxy_cache`", nginx, 0.9),
		cached("Cached page, with a server", withServer, "nginx `proxy_cache`", nginx, 0.8),
		cached("Cached page, own store, against Varnish", ownStore, "Varnish", varnish, 0),
		limited("Limited request passed on, own store", ownStore, "nginx `limit_req`", nginx, 0.5),
		limited("Limited request passed on, with a server", withServer, "nginx `limit_req`", nginx, 0.45),
		limited("Limited request passed on, own store, against Caddy", ownStore, "Caddy, with no limit", caddy, 1),
		limited("Limited request passed on, own store, against Traefik", ownStore, "Traefik `rateLimit`", traefik, 1),
		{name: "Keyed POST passed on, own store", beside: "the same with no key", unit: perSecond,
			ours: payments("Idempotency-Key"), theirs: payments("X-Reference")},
	}
}

// payments sends POSTs that each have a new value in a header.
func payments(header string) side {
	return func(l *lab) func() (sample, error) {
		proxy := ownStore(l, l.startService(bareService, "").addr)[0]
		return func() (sample, error) {
			return l.wrkScript(proxy.addr, fmt.Sprintf(`local n, body = 0, '{"amount":1200,"currency":"eur","customer":"cus_1"}'
function request()
  n = n + 1
  return "POST /pay HTTP/1.1\r\nHost: shop\r\nContent-Type: application/json\r\nContent-Length: " .. #body ..
    "\r\nX-Tenant: tenant" .. n %% 1000 .. "\r\n%s: %s-" .. n .. "\r\n\r\n" .. body
end`, header, rand.Text()), proxy)()
		}
	}
}
