package proxy

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/internal/config"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

const quotas = `
policies:
  api:
    limits:
      - {name: tenant, limit: 20, period: 1h}
      - {name: user, limit: 5, period: 1h, per: caller}
    plans: {pro: {user: 7}}
tenants: {acme: {plan: %s}}
routes:
  - &api {path: /a/*, tenant: {header: X-Tenant}, caller: {header: X-User}, limit: api}
  - {<<: *api, path: /b/*, cache: {ttl: 1m}, idempotency: true}
`

func TestExactQuotaAcrossProxies(t *testing.T) {
	file := fmt.Sprintf(quotas, "pro")
	a := newRig(t, file, numbered())
	proxies := []*rig{a, a.another(file), a.another(file)}
	// Refusals cost nothing, so each of four users gets a share of the tenant's 20.
	for user, want := range []int{5, 5, 5, 5, 0} {
		counts := together(30, proxies, "GET /a", "X-Tenant: t", fmt.Sprint("X-User: ", user))
		if counts[200] != want || counts[429] != 30-want {
			t.Errorf("user %d: %v, want %d admitted", user, counts, want)
		}
	}
	a.wantCalls(20)
}

func TestNoSpellingDodgesARoute(t *testing.T) {
	g := newRig(t, "routes: [{path: /a/*, limit: {limits: [{name: n, limit: 1, period: 1h}], legacy_headers: true}}]", numbered())
	g.send("GET /a").is(200, `RateLimit: "n";r=0`, `RateLimit-Policy: "n";q=1;w=3600`, "X-RateLimit-Limit: 1")
	for _, target := range []string{"/a/", "//a", "/x/../a", "/%61", "/a%2Fb", "/a#b", "http://x/a"} {
		if a := g.send("GET "+target, "X-Forwarded-For: 203.0.113.9").is(429); a.header.Get("Retry-After") == "" {
			t.Errorf("%s: no Retry-After", target)
		}
	}
	g.send("GET /a/..%2Fb").is(400)
	g.send("GET /b").is(200, "RateLimit: ")
}

func TestAnUpstreamsLimitDoesNotRepeatAName(t *testing.T) {
	const limit = "limit: {limits: [{name: n, limit: 9, period: 1h}]}"
	g := newRig(t, "routes: [{path: /cached, cache: {ttl: 1m}, "+limit+"}, {path: /plain, "+limit+"}]", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("RateLimit", `"n";r=77`)
	})
	for _, path := range []string{"/plain", "/cached", "/cached"} {
		got := strings.Join(g.send("GET "+path).header.Values("RateLimit"), ", ")
		if strings.Count(got, `"n"`) != 1 || strings.Contains(got, `"n";r=77`) || path == "/plain" && !strings.Contains(got, `"upstream-n";r=77`) {
			t.Errorf("%s: RateLimit is %s", path, got)
		}
	}
}

func TestHangingUpDoesNotDodgeATrailer(t *testing.T) {
	gone := make(chan struct{})
	g := newRig(t, `routes: [{path: /*, limit: {limits: [{name: t, unit: tokens, limit: 10000, period: 1h}], units: {tokens: {header: X-Tokens}}}}]`,
		func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/stream" {
				return
			}
			w.Header().Set("Trailer", "X-Tokens")
			w.(http.Flusher).Flush()
			<-gone
			for range 200 {
				if _, err := w.Write(make([]byte, 10_000)); err != nil {
					return
				}
			}
			w.Header().Set("X-Tokens", "9000")
		})
	conn := g.open("GET /stream")
	testkit.Must(conn.Read(make([]byte, 1)))
	conn.Close()
	close(gone)
	testkit.Eventually(t, "the true amount to be charged", func() bool {
		return strings.HasPrefix(g.send("GET /").header.Get("RateLimit"), `"t";r=1000;`)
	})
}

func TestHitsAndReplaysCountAndOutliveAReload(t *testing.T) {
	g := newRig(t, strings.Replace(fmt.Sprintf(quotas, "pro"), "acme", "other", 1), numbered())
	for _, request := range []string{"GET /b/1", "GET /b/1", "POST /b/2", "POST /b/2", "GET /a"} {
		g.send(request, key, "X-Tenant: acme").is(200)
	}
	g.wantCalls(3)
	g.send("GET /b/1", "X-Tenant: acme").isProblem(problem.LimitExceeded)

	g.configure(fmt.Sprintf(quotas, "pro"))
	if counts := together(5, []*rig{g}, "GET /b/1", "X-Tenant: acme"); counts[200] != 2 {
		t.Errorf("after the change of plan: %v", counts)
	}
	g.wantCalls(3)
}

func TestUpstreamCorrectsTheCharge(t *testing.T) {
	g := newRig(t, `
routes:
  - path: /*
    limit:
      limits: [{name: calls, limit: 100, period: 1h}, {name: llm, limit: 1000, period: 1h, unit: tokens}]
      cost: 2
      cost_header: X-Cost
      units: {tokens: {estimate: 100, header: X-Tokens}}
`, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Cost", "10")
		w.Header().Set("Trailer", "X-Tokens")
		fmt.Fprint(w, "streamed")
		w.Header().Set("X-Tokens", r.URL.Query().Get("tokens"))
	})
	// The end of a chunked body is written after the correction is made.
	remaining := func(tokens string) string {
		return g.send("GET /?tokens=" + tokens).header.Get("RateLimit")
	}
	for _, step := range [][2]string{
		{"30", `"calls";r=98;t=3600;a=98;w=3600, "llm";r=900;t=3600;a=900;w=3600`},
		{"5000", `"calls";r=88;t=3600;a=88;w=3600, "llm";r=870;t=3600;a=870;w=3600`},
	} {
		if got := remaining(step[0]); got != step[1] {
			t.Errorf("got %s, want %s", got, step[1])
		}
	}
	g.send("GET /").is(429)
}

func TestAddresses(t *testing.T) {
	g := newRig(t, `
trusted_proxies: 127.0.0.0/8
routes: [{path: /*, limit: {limits: [{name: n, limit: 1, period: 1h}], exempt: [192.0.2.0/24, "2001:db8:1::1"]}}]
`, numbered())
	for client, second := range map[string]int{"203.0.113.1": 429, "203.0.113.2": 429, "192.0.2.7": 200, "2001:db8:1::1": 200, "2001:db8:2::1": 429} {
		g.send("GET /", "X-Forwarded-For: "+client).is(200)
		g.send("GET /", "X-Forwarded-For: 192.0.2.1, "+client).is(second)
	}
}

func TestDryRunRefusesNothing(t *testing.T) {
	g := newRig(t, "routes: [{path: /*, limit: {limits: [{name: n, limit: 1, period: 1h}], dry_run: true}}]", numbered())
	g.send("GET /").is(200)
	g.send("GET /").is(200, `RateLimit: "n";r=0`)
}

func TestRequestsInFlight(t *testing.T) {
	const routes = "routes: [{path: /vital, priority: critical}, {path: /*}]\n"
	for name, c := range map[string]struct {
		file   string
		status int
	}{
		"concurrency": {"routes: [{path: /vital}, {path: /*, limit: {limits: [{name: n, algorithm: concurrency, limit: 1}]}}]", 429},
		"shed":        {routes + "shed: {capacity: 2}", 503},
		"reserve":     {routes + "reserve: {capacity: 2, share: 50%}", 503},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLatch(t)
			g := newRig(t, c.file, func(_ http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/slow" {
					l.hold()
				}
			})
			slow := g.open("GET /slow")
			<-l.arrived
			g.configure(c.file) // a reload must not forget it
			g.send("GET /other").is(c.status)
			g.send("GET /vital").is(200)
			l.release()
			g.read(slow).is(200)
			testkit.Eventually(t, "the place to be free", func() bool { return g.send("GET /other").status == 200 })
		})
	}
}

func TestEmbeddedStoreNeedsItsPolicies(t *testing.T) {
	g := newRig(t, "{}", numbered())
	cfg := testkit.Must(config.Load(testkit.WriteFile(t, "f.yaml", "routes: [{path: /*, limit: api}]")))
	if err := g.proxy.apply(cfg, g.node.Catalog); err == nil || !strings.Contains(err.Error(), `"api"`) {
		t.Errorf("got %v", err)
	}
	g.send("GET /").is(200)

	// A server may have it, and if it does not, nothing passes.
	if err := g.proxy.apply(cfg, nil); err != nil {
		t.Fatal(err)
	}
	g.send("GET /").isProblem(problem.Misconfigured)
}
