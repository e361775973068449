package proxy

import (
	"net/http"
	"testing"
)

const listedLimits = `
policies:
  api:
    limits: [{name: hourly, limit: 30, period: 1h}]
    plans: {free: {hourly: 0}, top: {hourly: unlimited}}
tenants: {f: {plan: free}, t: {plan: top}}
routes:
  - path: /search
    limit: [api, {limits: [{name: searches, limit: 8, period: 1h}], cost: 2}]
  - path: /login
    tenant: {header: X-Tenant}
    limit: {count_statuses: 401, limits: [{name: failures, limit: 3, period: 1m, per: address, penalty: 1h}]}
  - {path: /*, tenant: {header: X-Tenant}, limit: api}
`

func TestAListOfLimitsIsChargedAllOrNone(t *testing.T) {
	a := newRig(t, listedLimits, numbered())
	proxies := []*rig{a, a.another(listedLimits)}
	if counts := together(20, proxies, "GET /search"); counts[200] != 4 || counts[429] != 16 {
		t.Errorf("%v, want 4 admitted", counts)
	}
	a.send("GET /other").is(200, `RateLimit: "hourly";r=25;`)
	a.send("GET /other", "X-Tenant: f").is(403, "Retry-After: ")
	a.send("GET /other", "X-Tenant: t").is(200, "RateLimit: ")
}

func TestParallelGuessesDoNotOverrunALockout(t *testing.T) {
	a := newRig(t, listedLimits, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Password") != "right" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	for range 5 {
		a.send("POST /login", "X-Password: right").is(200, `RateLimit: "failures";r=3;`)
	}
	a.send("POST /LOGIN").is(400) // as a login, it would not count towards the limit of /*
	if counts := together(20, []*rig{a, a.another(listedLimits)}, "POST /login"); counts[401] != 3 || counts[429] != 17 {
		t.Errorf("%v, want 3 guesses", counts)
	}
	if wait := a.send("POST /login", "X-Password: right", "X-Tenant: other").is(429).header.Get("Retry-After"); len(wait) != len("3600") {
		t.Errorf("Retry-After is %s, want about an hour", wait)
	}
}
