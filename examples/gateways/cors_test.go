package gateways_test

import (
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestPreflightsThroughGateways(t *testing.T) {
	t.Setenv("GATEWAY_KEY", gatewayKey)
	t.Setenv("JWT_SECRET", jwtSecret)
	penstock := testkit.Serve(t, "--memory", "--config", testkit.WriteFile(t, "penstock.yaml", `
access_keys: [{name: gateway, secret_env: GATEWAY_KEY, role: gateway}]
jwt: {secret_env: JWT_SECRET}
routes: [{path: /a, token: required, cors: {origins: "https://app.test"}}]`))
	const app, asks = "Origin: https://app.test", "Access-Control-Request-Method: PUT"
	for _, g := range []gateway{nginx, caddy, traefik} {
		t.Run(g.program, func(t *testing.T) {
			c := client{t, g.start(t, penstock.HTTP, startService(t))}
			c.expect(200, "OPTIONS", "/a", "", app, asks)
			c.expect(403, "OPTIONS", "/a", "", "Origin: https://other.test", asks)
			c.expect(401, "OPTIONS", "/a", "{}", app, asks, "Content-Type: application/json")
			if r := c.expect(401, "PUT", "/a", "", app); g.program != "nginx" && r.Header.Get("Access-Control-Allow-Origin") != "https://app.test" {
				t.Errorf("the refusal has %v", r.Header)
			}
		})
	}
}
