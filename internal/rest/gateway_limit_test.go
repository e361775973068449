package rest_test

import (
	"strings"
	"testing"
)

func TestGatewayChargesAListAllOrNone(t *testing.T) {
	for _, outage := range []bool{false, true} {
		g := newGatewayRig(t, `
policies:
  api: {limits: [{name: n, limit: 4, period: 1h}], plans: {free: {n: 0}}}
tenants: {f: {plan: free}}
routes:
  - {path: /login, limit: [api, {limits: [{name: tries, limit: 2, period: 1m, per: address, penalty: 1h}]}]}
  - {path: /*, tenant: {header: X-Tenant}, limit: api}
`)
		g.expect(200, "envoy", "POST /login")
		g.expect(403, "envoy", "GET /", "X-Tenant: f")
		g.down = outage
		g.expect(200, "envoy", "POST /login")
		if wait := g.expect(429, "envoy", "POST /login").Header().Get("Retry-After"); wait != "3600" {
			t.Errorf("Retry-After is %s", wait)
		}
		for _, status := range []int{200, 200, 429} {
			g.expect(status, "envoy", "GET /")
		}
		if body := g.expect(403, "envoy", "GET /", "X-Tenant: f").Body.String(); !strings.Contains(body, "does not include n") {
			t.Errorf("the refusal is %s", body)
		}
	}
}

func TestGatewayWillNotCountSuccessfulLoginsAsFailures(t *testing.T) {
	g := newGatewayRig(t, "routes: [{path: /login, limit: {count_statuses: 401, limits: [{name: n, limit: 2, period: 1m}]}}]")
	body := g.expect(500, "envoy", "POST /login").Body.String()
	if !strings.Contains(body, "count_statuses") || !strings.Contains(g.log.String(), "line 1 has count_statuses") {
		t.Errorf("the refusal is %s, and the log has %s", body, &g.log)
	}
}
