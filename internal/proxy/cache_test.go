package proxy

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func cached(options string) string {
	return "routes: [{path: /*, tenant: {header: X-Tenant}, caller: {header: X-User}, cache: {ttl: 1m, wait: 1m, " + options + "}}]"
}

func TestOneLoadAcrossProxies(t *testing.T) {
	a := newRig(t, cached(""), numbered())
	if counts := together(100, []*rig{a, a.another(cached("")), a.another(cached(""))}, "GET /hot"); counts[200] != 100 {
		t.Errorf("statuses: %v", counts)
	}
	a.wantCalls(1)
}

func TestWhoSharesAResponse(t *testing.T) {
	g := newRig(t, cached(""), numbered())
	g.send("GET /").says("1")
	g.send("GET /", "X-Tenant: acme").says("2")
	g.send("GET /", "Authorization: Bearer a").says("3")
	g.send("GET /", "Cache-Control: no-cache").says("1")

	g.configure(cached("per_caller: true"))
	g.send("GET /", "Authorization: Bearer a", "X-User: ann").says("4")
	g.send("GET /", "Authorization: Bearer a", "X-User: ann").says("4")
	g.send("GET /", "Authorization: Bearer b", "X-User: bob").says("5")

	g.configure(cached(""))
	g.send("GET /me", "X-User: ann").says("6")
	g.send("GET /me", "X-User: bob").says("7")

	g.configure(cached("per_tenant: true"))
	g.send("GET /me", "X-Tenant: acme", "X-User: ann").says("8")
	g.send("GET /me", "X-Tenant: acme", "X-User: bob").says("8")
	g.send("GET /me", "X-Tenant: globex", "X-User: bob").says("9")
}

func TestARouteThatNamesNobodyStillKeepsApartWhomOtherRoutesName(t *testing.T) {
	g := newRig(t, `routes:
  - {path: /orders, tenant: {header: X-Shop}, caller: {header: X-Clerk}}
  - {path: /me, caller: {header: X-User}}
  - {path: /*, cache: {ttl: 1m}}`, numbered())
	g.send("GET /", "X-Shop: acme").says("1").is(200, "Vary: X-Clerk, X-Shop")
	g.send("GET /", "X-Shop: acme").says("1")
	g.send("GET /", "X-Shop: globex").says("2")
	g.send("GET /", "X-Shop: acme", "X-Clerk: ann").says("3")
	g.send("GET /", "X-Shop: acme", "X-User: ann").says("4")
	g.send("GET /").says("5")
}

func TestAPageIsNotSharedBecauseMVCCallsItPublic(t *testing.T) {
	next := numbered()
	g := newRig(t, cached(""), func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", map[string]string{"/mvc": "public,max-age=60", "/meant": "public, max-age=60"}[r.URL.Path])
		next(w, r)
	})
	g.send("GET /mvc", "Cookie: .AspNetCore.Cookies=ann").says("1")
	g.send("GET /mvc", "Cookie: .AspNetCore.Cookies=bob").says("2")
	g.send("GET /mvc").says("3")
	g.send("GET /mvc").says("3")
	g.send("GET /meant", "Cookie: session=ann").says("4")
	g.send("GET /meant", "Cookie: session=bob").says("4")
}

func TestHeadersWithSecretsAreCredentials(t *testing.T) {
	t.Setenv("JWT_SECRET", "thirty-two bytes of HMAC secret.")
	g := newRig(t, `
jwt: {secret_env: JWT_SECRET, header: X-Jwt}
routes: [{path: /*, caller: {header: X-Key, hash: true}, cache: {ttl: 1m}}]
`, numbered())
	g.send("GET /").says("1")
	g.send("GET /", "X-Key: a").says("2")
	g.send("GET /", "X-Jwt: b").says("3")
}

func TestConnectionHeaderCannotPoisonAVariant(t *testing.T) {
	g := newRig(t, cached(""), func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Vary", "Accept-Language")
		fmt.Fprint(w, "in ", r.Header.Get("Accept-Language"), " for ", r.Header.Get("X-Tenant"))
	})
	g.send("GET /", "Accept-Language: no", "X-Tenant: acme", "Connection: accept-language, X-Tenant").says("in  for acme")
	g.send("GET /", "Accept-Language: no", "X-Tenant: acme").says("in no for acme")
}

func TestCutBodyIsNotCached(t *testing.T) {
	var whole atomic.Bool
	g := newRig(t, cached(""), func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "half")
		_ = http.NewResponseController(w).Flush()
		if !whole.Swap(true) {
			hangUp()
		}
		fmt.Fprint(w, " and half")
	})
	if a := g.send("GET /"); a.status == 200 {
		t.Errorf("%q passed for a whole answer", a.body)
	}
	g.send("GET /").says("half and half")
}

func TestWaitersOutliveTheClientThatLoads(t *testing.T) {
	l := newLatch(t)
	g := newRig(t, cached(""), func(w http.ResponseWriter, _ *http.Request) {
		l.hold()
		fmt.Fprint(w, "whole")
	})
	first := g.open("GET /")
	<-l.arrived
	waiter := g.open("GET /")
	first.Close()
	l.release()
	g.read(waiter).says("whole")
}

func TestPurges(t *testing.T) {
	l, next := newLatch(t), numbered()
	g := newRig(t, cached("tags: menu"), func(w http.ResponseWriter, r *http.Request) {
		next(w, r)
		if r.Header.Get("Slow") != "" {
			l.hold()
		}
	})
	other := g.another(cached("tags: menu"))
	g.send("GET /a").says("1")
	other.send("PUT /a").says("2")
	g.send("GET /a").says("3")

	// An invalidation beats a load in flight.
	slow := g.open("GET /b", "Slow: yes")
	<-l.arrived
	if err := g.options.Store.Invalidate(t.Context(), nil, []string{"menu"}); err != nil {
		t.Fatal(err)
	}
	l.release()
	g.read(slow).says("4")
	other.send("GET /b").says("5")
	other.send("GET /a").says("6")
}

func TestStaleCopies(t *testing.T) {
	var down atomic.Bool
	next := numbered()
	g := newRig(t, cached("stale_while_revalidate: 1m, stale_if_error: 1h"), func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			hangUp()
		}
		next(w, r)
	})
	g.send("GET /").says("1")
	g.elapsed.Add(int64(90 * time.Second))
	g.send("GET /").says("1")
	testkit.Eventually(t, "the refresh", func() bool { return g.send("GET /").body == "2" })
	g.wantCalls(2)

	down.Store(true)
	g.elapsed.Add(int64(10 * time.Minute))
	g.send("GET /").is(200).says("2")
	g.elapsed.Add(int64(2 * time.Hour))
	g.send("GET /").isProblem(problem.UpstreamLost)
}

func TestAnEntryBelongsToTheSiteThatTheUpstreamIsTold(t *testing.T) {
	site := func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header.Get("X-Forwarded-Host") == "one.test")
	}
	g := newRig(t, cached(""), site)
	g.send("GET /", "X-Forwarded-Host: one.test").says("false") // which must not be kept as one.test's page

	g.configure("trusted_proxies: [127.0.0.0/8]\n" + cached(""))
	for range 2 {
		g.send("GET /", "X-Forwarded-Host: one.test").says("true")
		g.send("GET /", "X-Forwarded-Host: two.test").says("false")
	}
	g.wantCalls(3)
}

func TestAWritePurgesAPageThatAnotherRouteCached(t *testing.T) {
	g := newRig(t, "routes: [{path: /*, methods: GET, cache: {ttl: 1m}}]", numbered())
	g.send("GET /a").says("1")
	g.send("PUT /a").says("2")
	g.send("GET /a").says("3")
}

func TestATenantsPagesGoOnlyToThoseWhoProveTheTenant(t *testing.T) {
	g := newRig(t, "routes: [{path: /*, tenant: {header: X-Tenant}, cache: {ttl: 1m, per_tenant: true}}]", numbered())
	g.send("GET /", "X-Tenant: acme", "Cookie: session=ann").says("1")
	g.send("GET /", "X-Tenant: acme", "Cookie: forged=1").says("2")

	g.configure("routes: [{path: /*, tenant: {header: X-Api-Key, hash: true}, cache: {ttl: 1m, per_tenant: true}}]")
	g.send("GET /", "X-Api-Key: a").says("3")
	g.send("GET /", "X-Api-Key: a").says("3")
	g.send("GET /", "X-Api-Key: b").says("4")

	t.Setenv("JWT_SECRET", testkit.JWTSecret)
	g.configure("jwt: {secret_env: JWT_SECRET}\nroutes: [{path: /*, tenant: {value: acme}, token: optional, cache: {ttl: 1m, per_tenant: true}}]")
	g.send("GET /", "Authorization: Bearer "+testkit.JWT(t, "acme", "ann")).says("5")
	g.send("GET /", "Authorization: Bearer "+testkit.JWT(t, "acme", "bob")).says("5")
	g.send("GET /", "Cookie: forged=1").says("6")
}
