package rest_test

import (
	"bytes"
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/config"
	"github.com/penstock-gateway/penstock/internal/gateway/routes"
	"github.com/penstock-gateway/penstock/internal/rest"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

const gatewayFile = `
policies:
  api: {limits: [{name: n, limit: 2, period: 1h}]}
  busy: {limits: [{name: n, algorithm: concurrency, limit: 1}]}
tenants: {bad: {blocked: true}}
trusted_proxies: 10.0.0.0/8
routes:
  - {path: /orders/*, host: shop.example, methods: POST, tenant: {header: X-Tenant}, limit: {policy: api, exempt: 192.0.2.99}}
  - {path: /open, idempotency: {required: true, resolve: /resolve}}
  - {path: /busy, limit: busy}
  - {path: /unknown, limit: {policy: gone, external: true}}
  - {path: /deny, limit: {policy: api, on_outage: deny}}
  - {path: /local, limit: {limits: [{name: n, limit: 1, period: 1h}], on_outage: local}}
`

type gatewayRig struct {
	*rest.Gateway
	t     testing.TB
	log   bytes.Buffer
	down  bool
	node  *node.Node
	store *engine.Engine
}

type gatewayOutage struct{ core.Limiter }

func (gatewayOutage) Check(context.Context, core.Subject, core.Charge) (core.Decision, error) {
	return core.Decision{}, core.ErrUnavailable
}

func (gatewayOutage) Adjust(context.Context, core.Subject, core.Charge) error { return nil }

func newGatewayRig(t testing.TB, file string) *gatewayRig {
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	cfg, err := config.Load(testkit.WriteFile(t, "penstock.yaml", file))
	check(err)
	table, err := routes.New(cfg, nil)
	check(err)
	n, err := node.Open(node.Config{Catalog: cfg.Catalog()})
	check(err)
	t.Cleanup(func() { n.Close() })
	store, err := engine.Open("", node.Use(n))
	check(err)

	g := &gatewayRig{t: t, node: n, store: store}
	g.Gateway = rest.NewGateway(rest.GatewayOptions{
		Keys:        n.Catalog,
		Logger:      slog.New(slog.NewTextHandler(&g.log, nil)),
		Revocations: func(namespace string) core.Revocations { return store.Namespace(namespace) },
		APIKeys:     func(namespace string) core.APIKeyVerifier { return store.Namespace(namespace) },
		Limiter: func(namespace string) core.Limiter {
			if g.down {
				return gatewayOutage{}
			}
			return store.Namespace(namespace)
		},
	})
	g.SetRoutes(table)
	return g
}

// gatewayCheck is what a gateway of some kind sends for "METHOD /target".
func gatewayCheck(kind, request string, headers ...string) *http.Request {
	method, target, _ := strings.Cut(request, " ")
	var r *http.Request
	if kind == "envoy" {
		r = httptest.NewRequest(method, "/v1/gateway/envoy"+target, nil)
		r.Host = "shop.example"
	} else {
		r = httptest.NewRequest(http.MethodGet, "/v1/gateway/"+kind+"?policy=mine&tenant=other", nil)
		r.Header = http.Header{"X-Forwarded-Method": {method}, "X-Forwarded-Host": {"shop.example:443"}, "X-Forwarded-Uri": {target}}
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Add(name, value)
	}
	return r
}

func (g *gatewayRig) expect(status int, kind, request string, headers ...string) *httptest.ResponseRecorder {
	g.t.Helper()
	w := httptest.NewRecorder()
	g.ServeHTTP(w, gatewayCheck(kind, request, headers...))
	if empty := w.Body.Len() == 0; w.Code != status || empty != (status == http.StatusOK || kind == "nginx") {
		g.t.Errorf("%s %s %q: %d %q, want %d", kind, request, headers, w.Code, w.Body, status)
	}
	return w
}

func TestGatewayAnswers(t *testing.T) {
	for kind, c := range map[string]struct{ refused, malformed int }{"forward-auth": {429, 400}, "envoy": {429, 400}, "nginx": {403, 403}} {
		g := newGatewayRig(t, gatewayFile)
		w := g.expect(200, kind, "POST /orders/1", "X-Tenant: a")
		if state, policy := w.Header().Get("RateLimit"), w.Header().Get("RateLimit-Policy"); state != `"n";r=1;t=3600;a=1;w=3600` || policy != `"n";q=2;w=3600` {
			t.Errorf("%s: RateLimit %s, policy %s", kind, state, policy)
		}
		g.expect(200, kind, "POST //orders?x", "X-Tenant: a")
		for _, target := range []string{"/orders", "/x/../orders", "/Orders", "/orders;v=1", "/%6frders"} {
			if w := g.expect(c.refused, kind, "POST "+target, "X-Tenant: a"); w.Header().Get("Retry-After") == "" {
				t.Errorf("%s: no Retry-After", kind)
			}
		}
		g.expect(200, kind, "POST /orders", "X-Tenant: b")
		g.expect(200, kind, "GET /orders", "X-Tenant: a")
		g.expect(200, kind, "GET /open")
		g.expect(c.malformed, kind, "POST /orders", "X-Tenant: c", "X-Tenant: a")
		g.expect(500, kind, "GET /unknown")
		if w := g.expect(403, kind, "POST /orders", "X-Tenant: bad"); w.Header().Get("Retry-After") != "" {
			t.Errorf("%s: a blocked tenant is told to wait", kind)
		}
	}
}

func TestGatewayCountsTheAddressThatItAppended(t *testing.T) {
	g := newGatewayRig(t, gatewayFile)
	g.expect(200, "forward-auth", "POST /orders", "X-Forwarded-For: 1.1.1.1, 203.0.113.1")
	g.expect(200, "nginx", "POST /orders", "X-Forwarded-For: 203.0.113.1, 10.0.0.5", "X-Real-Ip: 2.2.2.2")
	g.expect(429, "envoy", "POST /orders", "X-Forwarded-For: 192.0.2.99", "X-Forwarded-For: 203.0.113.1")
	g.expect(200, "forward-auth", "POST /orders", "X-Forwarded-For: 203.0.113.1, 203.0.113.2")
	for range 3 {
		g.expect(200, "forward-auth", "POST /orders", "X-Forwarded-For: 192.0.2.99", "X-Tenant: a")
	}
}

func TestGatewayNeverGuessesTheRequest(t *testing.T) {
	g := newGatewayRig(t, gatewayFile)
	g.expect(400, "forward-auth", "POST /orders/%zz")
	g.expect(400, "nginx", "POST /orders", "X-Forwarded-Uri: /open")
	g.expect(404, "kong", "POST /orders")
	for _, name := range []string{"X-Forwarded-Method", "X-Forwarded-Uri"} {
		w, r := httptest.NewRecorder(), gatewayCheck("forward-auth", "POST /orders")
		r.Header.Del(name)
		if g.ServeHTTP(w, r); w.Code != http.StatusBadRequest {
			t.Errorf("without %s: %d", name, w.Code)
		}
	}
}

func TestGatewayRefusesWhatMustRunOnce(t *testing.T) {
	for _, kind := range []string{"forward-auth", "nginx", "envoy"} {
		g := newGatewayRig(t, gatewayFile)
		g.expect(500, kind, "POST /open", "Idempotency-Key: 1")
		if !strings.Contains(g.log.String(), "has idempotency, which only the proxy applies") {
			t.Errorf("logged %q", g.log.String())
		}
	}
}

func TestGatewayKeepsClientsFromAResolver(t *testing.T) {
	g := newGatewayRig(t, gatewayFile)
	for kind, status := range map[string]int{"forward-auth": 404, "nginx": 403, "envoy": 404} {
		g.expect(status, kind, "POST /resolve")
		g.expect(status, kind, "GET /a/../%52esolve/")
	}
}

func TestGatewayReadsARequestAsItsServiceMight(t *testing.T) {
	g := newGatewayRig(t, gatewayFile)
	g.expect(403, "envoy", "PUT /orders?_method=POST", "X-Tenant: bad")
	g.expect(403, "forward-auth", "PUT /orders", "X-Tenant: bad", "X-HTTP-Method-Override: POST")
	g.expect(400, "forward-auth", "GET,POST /orders")
	g.expect(400, "forward-auth", "POST /health, /orders")
	for _, hosts := range [][]string{nil, {"other.example, shop.example"}} {
		w, r := httptest.NewRecorder(), gatewayCheck("forward-auth", "POST /orders", "X-Tenant: bad")
		r.Header["X-Forwarded-Host"] = hosts
		if g.ServeHTTP(w, r); w.Code != http.StatusForbidden {
			t.Errorf("with the hosts %q: %d", hosts, w.Code)
		}
	}
}

func TestGatewayKeys(t *testing.T) {
	for _, name := range []string{"EDGE", "SHOP", "READER"} {
		t.Setenv(name, "secret-of-"+name)
	}
	g := newGatewayRig(t, gatewayFile+`access_keys:
  - {name: edge, secret_env: EDGE, role: gateway}
  - {name: shop, secret_env: SHOP, role: app, namespace: shop}
  - {name: reader, secret_env: READER, role: read}`)
	g.expect(401, "nginx", "GET /open")
	g.expect(401, "forward-auth", "GET /open", "Penstock-Key: wrong")
	g.expect(401, "forward-auth", "GET /open", "Authorization: Bearer secret-of-EDGE") // that is the end user's
	g.expect(403, "envoy", "GET /open", "Penstock-Key: secret-of-READER")
	for _, key := range []string{"secret-of-EDGE", "secret-of-SHOP"} { // each namespace has its own counters
		for _, status := range []int{200, 200, 429} {
			g.expect(status, "forward-auth", "POST /orders", "Penstock-Key: "+key)
		}
	}
}

func TestGatewayTellsPagesFromGateways(t *testing.T) {
	g := newGatewayRig(t, gatewayFile)
	g.expect(403, "envoy", "POST /orders", "Origin: https://page.example")
	g.expect(403, "envoy", "GET /deny", "Sec-Fetch-Site: cross-site")
	g.expect(200, "envoy", "POST /orders", "Origin: https://page.example", "X-Forwarded-For: 203.0.113.1")
}

func TestGatewayWarnsOfConcurrencyAndHoldsNoPlace(t *testing.T) {
	g := newGatewayRig(t, gatewayFile)
	if !strings.Contains(g.log.String(), "penstock.yaml:10: routes[2].limit: a gateway check cannot hold a permit") {
		t.Errorf("logged %q", g.log.String())
	}
	g.expect(200, "forward-auth", "GET /busy")
	g.expect(200, "forward-auth", "GET /busy")
}

func TestGatewayWithoutRoutesSaysSoOnce(t *testing.T) {
	for file, want := range map[string]int{"policies: {api: {limits: [{name: n, limit: 1, period: 1h}]}}": 1, gatewayFile: 0} {
		g := newGatewayRig(t, file)
		g.expect(200, "nginx", "GET /elsewhere")
		g.expect(200, "nginx", "GET /elsewhere")
		if got := strings.Count(g.log.String(), "the server has no routes"); got != want {
			t.Errorf("warned %d times, want %d: %s", got, want, g.log.String())
		}
	}
}

func TestGatewayInAnOutage(t *testing.T) {
	g := newGatewayRig(t, gatewayFile)
	g.expect(200, "forward-auth", "POST /orders")
	g.down = true
	for _, local := range []int{200, 429, 429} {
		g.expect(local, "forward-auth", "POST /orders")
		g.expect(503, "nginx", "GET /deny")
		g.expect(local, "forward-auth", "GET /local")
	}
}

// gatewaySink is a ResponseWriter that costs nothing.
type gatewaySink http.Header

func (s gatewaySink) Header() http.Header       { return http.Header(s) }
func (gatewaySink) WriteHeader(int)             {}
func (gatewaySink) Write(p []byte) (int, error) { return len(p), nil }

func BenchmarkGatewayCheck(b *testing.B) {
	g := newGatewayRig(b, strings.Replace(gatewayFile, "limit: 2,", "limit: 1e15,", 1))
	w, r := gatewaySink{}, gatewayCheck("forward-auth", "POST /orders/1", "X-Tenant: a", "X-Forwarded-For: 203.0.113.1")
	b.ReportAllocs()
	for b.Loop() {
		clear(w)
		g.ServeHTTP(w, r)
	}
}

func TestGatewayRefusesRevokedTokens(t *testing.T) {
	t.Setenv("JWT_SECRET", testkit.JWTSecret)
	g := newGatewayRig(t, "jwt: {secret_env: JWT_SECRET}\nroutes: [{path: /*, revocation: true}]")
	good, bad := "Authorization: Bearer "+testkit.JWT(t, "good", "ann"), "Authorization: Bearer "+testkit.JWT(t, "bad", "ann")
	if err := g.store.RevokeToken(t.Context(), "bad", time.Time{}); err != nil {
		t.Fatal(err)
	}
	kinds := []string{"forward-auth", "nginx", "envoy"}
	for _, kind := range kinds {
		g.expect(200, kind, "GET /", good)
		g.expect(401, kind, "GET /")
		if w := g.expect(401, kind, "GET /", bad); !strings.Contains(w.Header().Get("WWW-Authenticate"), "invalid_token") {
			t.Errorf("%s: no challenge in %v", kind, w.Header())
		}
	}
	if err := g.node.Close(); err != nil {
		t.Fatal(err)
	}
	for _, kind := range kinds {
		g.expect(503, kind, "GET /", good)
	}
}
