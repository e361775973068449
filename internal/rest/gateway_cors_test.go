package rest_test

import (
	"strings"
	"testing"
	"testing/synctest"
)

func TestGatewayChecksAndBrowsers(t *testing.T) {
	t.Setenv("JWT_SECRET", strings.Repeat("s", 32))
	const client, app, asks = "X-Forwarded-For: 192.0.2.1", "Origin: https://app.test", "Access-Control-Request-Method: POST"
	synctest.Test(t, func(t *testing.T) {
		g := newGatewayRig(t, `
jwt: {secret_env: JWT_SECRET}
routes:
  - {path: /private, token: required}
  - {path: /once, limit: {limits: [{name: n, limit: 1, period: 1h}]}, cors: {origins: "https://app.test"}}`)
		for _, kind := range []string{"forward-auth", "nginx", "envoy"} {
			g.expect(200, kind, "OPTIONS /private", client, app, asks)
			g.expect(200, kind, "OPTIONS /once", client, app, asks)
			g.expect(403, kind, "OPTIONS /once", client, "Origin: https://other.test", asks)
			for _, extra := range []string{"Content-Type: application/json", "Cookie: a=b", "X-Http-Method-Override: GET"} {
				g.expect(401, kind, "OPTIONS /private", client, app, asks, extra)
			}
		}
		g.expect(200, "forward-auth", "POST /once", client, app)
		refusal := g.expect(429, "forward-auth", "POST /once", client, app).Header()
		if refusal.Get("Access-Control-Allow-Origin") != "https://app.test" || !strings.Contains(refusal.Get("Access-Control-Expose-Headers"), "Retry-After") {
			t.Errorf("a refusal has %v", refusal)
		}

		for range 1200 - 6 {
			g.expect(200, "forward-auth", "OPTIONS /once", client, app, asks)
		}
		g.expect(429, "forward-auth", "OPTIONS /once", client, app, asks)
		g.expect(200, "forward-auth", "OPTIONS /once", "X-Forwarded-For: 192.0.2.2", app, asks)
	})
}
