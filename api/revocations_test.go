package api_test

import (
	"strings"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestRevocations(t *testing.T) {
	c := newClient(t)
	c.post("/v1/revocations/token", `{"jti": "t1", "exp": 4102444800}`).is(204)
	c.post("/v1/revocations/subject", `{"sub": "ann", "before": 1000}`).is(204)
	for claims, want := range map[string]string{
		`{"jti": "t1"}`: "true", `{"jti": "t2", "exp": 4102444800}`: "false", `{"jti": "t2", "exp": 0}`: "true",
		`{"sub": "ann", "iat": 999}`: "true", `{"sub": "ann", "iat": 1000}`: "false",
	} {
		c.post("/v1/revocations/check", "%s", claims).is(200, `{"revoked": `+want+`}`)
	}
	c.post("/v1/revocations/token", `{"jti": %q}`, strings.Repeat("x", core.MaxKeySize)).faults("jti")
	c.post("/v1/revocations/token", `{"jti": "t", "exp": 4102444800000}`).faults("exp") // milliseconds
}

func TestGatewayRefusesRevokedTokens(t *testing.T) {
	t.Setenv("JWT_SECRET", testkit.JWTSecret)
	g := newGatewayRig(t, "jwt: {secret_env: JWT_SECRET}\nroutes: [{path: /*, revocation: true}]")
	good, bad := "Authorization: Bearer "+testkit.JWT(t, "good", "ann"), "Authorization: Bearer "+testkit.JWT(t, "bad", "ann")
	noError(t, g.store.RevokeToken(t.Context(), "bad", time.Time{}))
	kinds := []string{"forward-auth", "nginx", "envoy"}
	for _, kind := range kinds {
		g.expect(200, kind, "GET /", good)
		g.expect(401, kind, "GET /")
		if w := g.expect(401, kind, "GET /", bad); !strings.Contains(w.Header().Get("WWW-Authenticate"), "invalid_token") {
			t.Errorf("%s: no challenge in %v", kind, w.Header())
		}
	}
	noError(t, g.node.Close())
	for _, kind := range kinds {
		g.expect(503, kind, "GET /", good)
	}
}
