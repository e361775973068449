package proxy

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// echoing answers with those of the named headers that arrive.
func echoing(names ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for _, name := range names {
			if values := r.Header.Values(name); values != nil {
				fmt.Fprint(w, name, values)
			}
		}
	}
}

func TestOnlyWebSocketsAreOffered(t *testing.T) {
	g := newRig(t, "{}", echoing("Upgrade", "Connection", "HTTP2-Settings"))
	for _, offer := range []string{"h2c", "H2C", "TLS/1.2, HTTP/1.1", "HTTP/2.0", "SPDY/3.1", "websocket-h2c"} {
		g.send("GET /", "Connection: Upgrade, HTTP2-Settings", "Upgrade: "+offer, "HTTP2-Settings: AAA").is(200).says("")
	}
	g.send("POST /", "Connection: Upgrade", "Upgrade: websocket").is(200).says("")
	g.send("GET /", "Connection: Upgrade", "Upgrade: h2c, WebSocket").says("Upgrade[websocket]Connection[Upgrade]")
	g.send("GET /", "Connection: Upgrade", "Upgrade: h2c", "Upgrade: websocket").says("Upgrade[websocket]Connection[Upgrade]")
}

func TestNoTunnelIsOpened(t *testing.T) {
	g := newRig(t, "{}", func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n")
	})
	for _, request := range []string{"CONNECT shop.example:80", "CONNECT /rpc", "connect /rpc"} {
		g.send(request).isProblem(problem.Malformed)
	}
	g.wantCalls(0)
	for _, offer := range []string{"h2c", "websocket", "websocket, h2c"} {
		g.send("GET /", "Connection: Upgrade", "Upgrade: "+offer).isProblem(problem.UpstreamLost)
	}
}

func TestOnlyTrustedProxiesSpeakForTheClient(t *testing.T) {
	for _, name := range []string{"X-Real-Ip", "True-Client-Ip", "X-Forwarded-Port", "X-Forwarded-Prefix", "X-Original-Url"} {
		underscored, dotted := strings.ReplaceAll(name, "-", "_"), strings.ReplaceAll(name, "-", ".")
		claims := []string{name + ": a", underscored + ": b", dotted + ": c", "Connection: " + name}
		g := newRig(t, "{}", echoing(name, underscored, dotted))
		g.send("GET /", claims...).is(200).says("")
		g.configure("trusted_proxies: 127.0.0.1")
		g.send("GET /", claims...).says(name + "[a]")
		g.configure("routes: [{path: /*, caller: {header: " + name + "}}]")
		g.send("GET /", claims[0]).says(name + "[a]")
	}
}

func TestUpstreamSeesTheTenantAndKeyThatTheProxySaw(t *testing.T) {
	g := newRig(t, idempotent(""), echoing("X-Tenant", "Idempotency-Key", "X_Own"))
	for _, alias := range []string{"X_Tenant: b", "x.tenant: b", "Idempotency_Key: other"} {
		g.send("POST /", "X-Tenant: a", alias).isProblem(problem.Malformed)
	}
	for range 2 {
		g.send("POST /", "X-Tenant: a", key, "X_Own: 1", "Connection: x-tenant, Idempotency-Key").says("X-Tenant[a]Idempotency-Key[k]X_Own[1]")
	}
	g.wantCalls(1)

	g.configure("routes: [{path: /*, tenant: {header: X_Own}, cache: {ttl: 1m}}]")
	g.send("GET /", "X_Own: 1").says("X_Own[1]")
	g.send("GET /", "X_Own: 1").is(200, "Cache-Status: Penstock; hit")
	g.send("GET /", "X-Own: 1").isProblem(problem.Malformed)
}

func TestTrailersCannotNameATenantOrAnAddress(t *testing.T) {
	g := newRig(t, idempotent(""), func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, r.Trailer)
	})
	g.read(g.raw("POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\nTrailer: X-Tenant\r\n\r\n" +
		"1\r\na\r\n0\r\nX-Tenant: b\r\nX_Real_Ip: c\r\nContent-Length: 9\r\nX-Sum: 1\r\n\r\n")).says("map[X-Sum:[1]]")
}

func TestAliasOfAHeaderCannotFillTheCache(t *testing.T) {
	for _, alias := range []string{"Accept_Language", "X_Api_Key"} {
		g := newRig(t, everything, echoing(alias))
		g.send("GET /", alias+": a").says(alias + "[a]")
		g.send("GET /").is(200).says("")
	}
}

func TestWriteOnAnotherRouteInvalidates(t *testing.T) {
	g := newRig(t, "routes: [{path: /*, methods: [GET], cache: {ttl: 1h}}, {path: /*, methods: [PUT], idempotency: true}]", numbered())
	g.send("GET /a").says("1")
	g.send("PUT /a", key).says("2")
	g.send("GET /a").says("3")
	g.send("DELETE /b").says("4")
	g.send("GET /a").says("3")
	g.send("DELETE /a").says("5")
	g.send("GET /a").says("6")
}

func TestSignedInUserWithoutANameSharesNoPage(t *testing.T) {
	t.Setenv("JWT_SECRET", testkit.JWTSecret)
	g := newRig(t, "jwt: {secret_env: JWT_SECRET}\nroutes: [{path: /*, token: required, cache: {ttl: 1m}}]", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Cache-Control", "public, max-age=60")
	})
	for _, user := range []string{"ann", "bob"} {
		a := g.send("GET /", "Authorization: Bearer "+testkit.JWT(t, user, user)).is(200)
		if control := a.header.Get("Cache-Control"); !strings.Contains(control, "private") || strings.Contains(control, "public") {
			t.Errorf("the page leaves with Cache-Control: %s", control)
		}
	}
	g.wantCalls(2)
}

func TestEveryHeaderThatTheFileNamesIsGuarded(t *testing.T) {
	g := newRig(t, "credential_headers: X-Pass\n"+idempotent("key: {header: x-delivery}"), echoing("X-Delivery", "X-Pass"))
	for _, alias := range []string{"X_Delivery: k", "X_Pass: a"} {
		g.send("POST /", alias).isProblem(problem.Malformed)
	}
	for range 2 {
		g.send("POST /", "X-Delivery: k", "X-Pass: a", "Connection: X-Delivery, X-Pass").says("X-Delivery[k]X-Pass[a]")
	}
	g.wantCalls(1)
}

// Kestrel serves "patch" as PATCH, and fetch sends it as the script wrote it.
func TestAMethodInAnyCaseRunsOnce(t *testing.T) {
	g := newRig(t, "routes: [{path: /*, idempotency: {required: true}, limit: {limits: [{name: n, limit: 3, period: 1h}]}}]", numbered())
	g.send("Post /").isProblem(problem.KeyMissing)
	for range 3 { // the last is past the limit
		g.send("patch /", key).says("1")
	}
}

func TestNoRouteStandsInForOneWithAnotherKey(t *testing.T) {
	for _, source := range []string{"header: X-Delivery", "json: /id"} {
		g := newRig(t, "routes: [{path: /hook, idempotency: {key: {"+source+"}}}, {path: /*, idempotency: {required: true}}]", numbered())
		g.send(`POST /Hook {"id":1}`, "X-Delivery: 1", key).isProblem(problem.Malformed)
	}
}
