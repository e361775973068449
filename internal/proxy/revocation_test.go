package proxy

import (
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestRevokedTokensGetNoCachedAnswer(t *testing.T) {
	t.Setenv("JWT_SECRET", testkit.JWTSecret)
	g := newRig(t, `
jwt: {secret_env: JWT_SECRET}
routes:
  - {path: /open, token: optional, revocation: true}
  - {path: /*, revocation: true, caller: {claim: sub}, cache: {ttl: 1m, per_caller: true}}
`, numbered())
	bearer := func(id, subject string) string { return "Authorization: Bearer " + testkit.JWT(t, id, subject) }
	g.send("GET /", bearer("1", "ann")).says("1")

	_ = testkit.Must(0, g.options.Store.RevokeToken(t.Context(), "1", time.Time{}))
	g.send("GET /", bearer("1", "ann")).is(401, `WWW-Authenticate: Bearer error="invalid_token"`).isProblem(problem.TokenRevoked)
	g.send("GET /", bearer("2", "ann")).says("1")

	_ = testkit.Must(0, g.options.Store.RevokeSubject(t.Context(), "ann", core.Cutoff{}))
	g.send("GET /", bearer("2", "ann")).isProblem(problem.TokenRevoked)
	g.send("GET /open", bearer("2", "ann")).isProblem(problem.TokenRevoked)

	g.node.Close()
	g.send("GET /", bearer("3", "bob")).isProblem(problem.Unavailable)
	g.send("GET /open").says("2")
}
