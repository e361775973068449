package proxy

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/internal/httpx/problem"
)

const (
	fromApp   = "Origin: https://app.test"
	allowsApp = "Access-Control-Allow-Origin: https://app.test"
	allowsNot = "Access-Control-Allow-Origin: "
	asksPost  = "Access-Control-Request-Method: POST"

	guarded = `
jwt: {secret_env: JWT_SECRET, header: X-Token}
routes:
  - {path: /private, token: required}
  - {path: /once, methods: POST, limit: {limits: [{name: n, limit: 1, period: 1h}]}}
`
)

func TestCORSAnswersPreflights(t *testing.T) {
	t.Setenv("JWT_SECRET", strings.Repeat("s", 32))
	g := newRig(t, guarded+`  - {path: /strict, cors: {origins: "https://*.app.test", methods: GET, headers: X-A, max_age: 0}}
  - {path: /own, cors: false}
cors: {origins: "https://app.test", credentials: true}`, numbered())
	for _, path := range []string{"/private", "/once", "/once", "/unrouted"} {
		g.send("OPTIONS "+path, fromApp, asksPost, "Access-Control-Request-Headers: idempotency-key,x-token").is(204, allowsApp,
			"Access-Control-Allow-Headers: idempotency-key,x-token", "Access-Control-Allow-Credentials: true", "Access-Control-Max-Age: 600")
	}
	g.send("OPTIONS /once password=1", fromApp, asksPost, "X-Http-Method-Override: POST").is(204)
	g.send("OPTIONS /once", "Origin: https://app.test.other.test", asksPost).is(204, allowsNot)

	const fromBelow, asksGet = "Origin: https://a.app.test", "Access-Control-Request-Method: GET"
	g.send("OPTIONS /strict", fromBelow, asksGet).is(204, "Access-Control-Allow-Origin: https://a.app.test", "Access-Control-Max-Age: 0")
	g.send("OPTIONS /strict", fromApp, asksGet).is(204, allowsNot)
	g.send("OPTIONS /strict", fromBelow, asksPost).is(204, allowsNot)
	g.send("OPTIONS /strict", fromBelow, asksGet, "Access-Control-Request-Headers: x-b").is(204, allowsNot)
	g.wantCalls(0)
	g.send("GET /own", fromApp).is(200, allowsNot)

	g.send("POST /once", fromApp).is(200, allowsApp)
	g.send("POST /once", fromApp).is(429, allowsApp, "Access-Control-Expose-Headers: Retry-After, Ratelimit, Ratelimit-Policy")
	g.send("GET /private", fromApp).is(401, allowsApp)
	g.send("GET /../x", fromApp).is(400, allowsApp)
}

func TestCORSOverrulesTheUpstreamAndTheStore(t *testing.T) {
	const route = "routes: [{path: /*, cache: {ttl: 1h}, idempotency: true}]\n"
	next := numbered()
	g := newRig(t, route, func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusEarlyHints)
		w.Header().Set("Access-Control-Allow-Origin", "*")
		w.Header().Set("Access-Control-Allow-Credentials", "true")
		next(w, r)
	})
	g.send("POST /pay", key).says("1")
	g.configure(route + `cors: {origins: ["https://app.test", "https://b.test"]}`)
	for _, c := range []struct{ request, body string }{{"GET /page", "2"}, {"POST /pay", "1"}} {
		for _, origin := range []string{"https://app.test", "https://b.test"} {
			a := g.send(c.request, key, "Origin: "+origin).is(200, "Vary: Origin", "Access-Control-Allow-Credentials: ").says(c.body)
			if got := a.header["Access-Control-Allow-Origin"]; !slices.Equal(got, []string{origin}) {
				t.Errorf("%s from %s allows %q", c.request, origin, got)
			}
		}
		g.send(c.request, key, "Origin: https://other.test").is(200, allowsNot, "Vary: Origin")
	}
}

func TestWithoutCORSTheUpstreamAnswersPreflights(t *testing.T) {
	t.Setenv("JWT_SECRET", strings.Repeat("s", 32))
	g := newRig(t, guarded, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Origin") == "https://app.test" {
			w.Header().Set("Access-Control-Allow-Origin", "https://app.test")
			w.Header().Set("Access-Control-Allow-Methods", "POST")
		}
		w.Header().Set("X-Balance", "7")
		fmt.Fprint(w, "private")
	})
	for _, path := range []string{"/private", "/once", "/once"} {
		g.send("OPTIONS "+path, fromApp, asksPost).is(200, allowsApp, "X-Balance: ").says("")
	}
	g.send("POST /once").is(200)

	g.send("OPTIONS /private body", fromApp, asksPost).isProblem(problem.TokenMissing)
	g.send("OPTIONS /private", fromApp, asksPost, "X-Token: unverified").isProblem(problem.TokenInvalid)
	g.send("OPTIONS /once?_method=POST", fromApp, asksPost).is(429)
	g.wantCalls(4)

	const tries = 200 // of which the bucket admits ten a minute
	for range tries {
		g.send("OPTIONS /private", "Origin: https://other.test", asksPost).is(204, "X-Balance: ").says("")
	}
	if calls := g.calls.Load(); calls > tries/4 {
		t.Errorf("a handler ran %d times", calls)
	}
}
