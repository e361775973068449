package gateways_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestOnlyPenstockNamesTheTenant(t *testing.T) {
	t.Setenv("GATEWAY_KEY", gatewayKey)
	penstock := testkit.Serve(t, "--memory", "--config", testkit.WriteFile(t, "penstock.yaml", `
access_keys: [{name: gateway, secret_env: GATEWAY_KEY, role: app}]
policies: {prepaid: {limits: [{name: credit, algorithm: balance}]}}
routes: [{path: /paid, api_key: required, limit: prepaid}, {path: /keyed, api_key: required}, {path: /scoped, scopes: admin}, {path: /open, api_key: optional}]`))
	create := testkit.Must(http.NewRequestWithContext(t.Context(), http.MethodPost,
		"http://"+penstock.HTTP+"/v1/admin/tenants/acme/api-keys", strings.NewReader(`{"name": "test", "caller": "ann"}`)))
	create.Header = http.Header{"Authorization": {"Bearer " + gatewayKey}, "Content-Type": {"application/json"}}
	created := testkit.Must(http.DefaultClient.Do(create))
	defer created.Body.Close()
	var key struct{ Secret string }
	testkit.NoError(t, json.NewDecoder(created.Body).Decode(&key))

	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Told", fmt.Sprint(r.Header["Penstock-Tenant"], r.Header["Penstock-Caller"], r.Header["Penstock_tenant"]))
	}))
	defer service.Close()
	for _, g := range []gateway{nginx, caddy, traefik} {
		t.Run(g.program, func(t *testing.T) {
			c := client{t, g.start(t, penstock.HTTP, service.Listener.Addr().String())}
			tells := func(want, target string, headers ...string) {
				t.Helper()
				r := c.expect(200, "GET", target, "", append(headers, "Penstock-Tenant: forged", "Penstock-Caller: forged")...)
				if got := r.Header.Get("Told"); got != want {
					t.Errorf("%s tells the service %s, want %s", target, got, want)
				}
			}
			tells("[acme] [ann] []", "/keyed", "Authorization: Bearer "+key.Secret)
			tells("[acme] [ann] []", "/keyed", "X-Api-Key: "+key.Secret, "Connection: Penstock-Caller")
			tells("[acme] [ann] []", "/keyed", "X-Api-Key: "+key.Secret, "Connection: Upgrade, Penstock-Tenant", "Upgrade: websocket")
			tells("[acme] [ann] []", "/open", "X-Api-Key: "+key.Secret)
			tells("[] [] []", "/open")
			tells("[] [] []", "/unrouted")
			if g.program != "traefik" { // the others drop such headers
				tells("[] [] []", "/unrouted", "Penstock_Tenant: forged")
			} else {
				c.expect(400, "GET", "/unrouted", "", "Penstock_Tenant: forged")
			}
			if g.program != "nginx" {
				c.expect(400, "OPTIONS", "/open", "", "Penstock.Caller: forged", "Origin: https://app.example", "Access-Control-Request-Method: GET")
			}
			if r := c.expect(402, "GET", "/paid", "", "X-Api-Key: "+key.Secret); r.Header.Get("Retry-After") != "" {
				t.Error("an empty balance promises that waiting helps")
			}
			c.expect(401, "GET", "/keyed", "")
			c.expect(401, "GET", "/open", "", "X-Api-Key: invented")
			c.expect(403, "GET", "/scoped", "", "X-Api-Key: "+key.Secret)
		})
	}
}
