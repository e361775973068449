package proxy

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestTheUpstreamFillsWithoutWhatTheKeyLeavesOut(t *testing.T) {
	g := newRig(t, cached(`query: {only: [a, b], sort: true}, ignore_cookies: "*", vary: X-Shape`), func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.RequestURI, "|", r.Header.Get("Cookie"), "|", r.Header.Get("X-Shape"))
	})
	g.send("GET /p?token=evil&b=%7e&a=1", "Cookie: sid=ann").is(200, "Vary: X-Shape").says("/p?a=1&b=%7e||")
	g.send("GET /p?a=1&b=%7e").says("/p?a=1&b=%7e||")
	g.wantCalls(1)
	g.send("GET /p?a=1&b=%7e", "X-Shape: round").says("/p?a=1&b=%7e||round")
	g.send("GET /p?x", "Cookie: sid=ann", "X-User: ann").says("/p?x|sid=ann|")
	g.send("PUT /p?x", "Cookie: sid=ann").says("/p?x|sid=ann|")
}

func TestAWriteOnAnyRouteInvalidatesGroups(t *testing.T) {
	t.Parallel()
	config := testkit.WriteFile(t, "f.yaml", `
routes:
  - {path: /catalog, cache: {ttl: 1m, timeout: 30s}}
  - {path: /orders, idempotency: {timeout: 30s}}
`)
	for _, backend := range [][]string{{"--data", t.TempDir()}, {"--backend", testkit.StartValkey(t).URL + "?timeout=30s"}} {
		next := numbered()
		p := startProxy(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Cache-Groups", `"catalog"`)
			w.Header().Set("Cache-Group-Invalidation", `"catalog"`)
			next(w, r)
		}, append(backend, "--config", config)...)
		p.send("GET /catalog").says("1")
		p.send("GET /other").says("2")
		p.send("POST http://other.example/orders").says("3")
		p.send("GET /catalog").says("1")
		p.send("POST /orders", key).is(200, "Cache-Status: ", `Cache-Group-Invalidation: "catalog"`)
		p.send("GET /catalog").says("5")
		p.send("DELETE /unrouted")
		p.send("GET /catalog").says("7")
	}
}

func TestAWriteSparesOtherTenantsOnlyIfItsRouteNamesThemAlike(t *testing.T) {
	g := newRig(t, `
routes:
  - {path: /*, methods: GET, tenant: {header: X-Tenant}, caller: {header: X-User}, cache: {ttl: 1m, per_tenant: true}}
  - {path: /*, methods: PUT, tenant: {header: X-Tenant, required: true}}
  - {path: /*, methods: POST, tenant: {header: X-Tenant, hash: true}}
`, numbered())
	read := func(acme, globex string) {
		t.Helper()
		g.send("GET /me", "X-Tenant: acme", "X-User: ann").says(acme)
		g.send("GET /me", "X-Tenant: globex", "X-User: bob").says(globex)
	}
	read("1", "2")
	g.send("PUT /me", "X-Tenant: acme")
	read("4", "2")
	g.send("POST /me", "X-Tenant: acme")
	read("6", "7")
}
