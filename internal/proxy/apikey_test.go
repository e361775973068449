package proxy

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func newKeyRig(t *testing.T, file string) (*rig, core.APIKeys) {
	var calls atomic.Int64
	g := newRig(t, file, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, calls.Add(1), r.Header["Penstock-Tenant"], r.Header["Penstock-Caller"])
	})
	return g, g.options.Store.(core.APIKeys)
}

func keyFor(t *testing.T, store core.APIKeys, tenant, caller string, scopes ...string) (key core.APIKey, header string) {
	key = testkit.Must(store.CreateAPIKey(t.Context(), core.NewAPIKey{Tenant: tenant, Caller: caller, Name: "test", Scopes: scopes}))
	return key, "Authorization: Bearer " + key.Secret
}

func TestOnlyAVerifiedKeyNamesTheTenant(t *testing.T) {
	g, store := newKeyRig(t, `
routes:
  - {path: /admin, scopes: [read, admin]}
  - {path: /open, api_key: optional}
  - {path: /chained, tenant: {header: Penstock-Tenant}}
  - {path: /v1/*, api_key: required, limit: {limits: [{name: n, limit: 2, period: 1h}]}}
`)
	key, ann := keyFor(t, store, "acme", "ann", "read")
	_, bob := keyFor(t, store, "acme", "bob", "admin", "read")
	forged := []string{"Penstock-Tenant: other", "Penstock-Caller: root"}

	g.send("GET /v1/a", append(forged, ann, "Connection: Penstock-Tenant")...).says("1 [acme] [ann]")
	g.send("GET /open", "X-Api-Key: "+key.Secret).says("2 [acme] [ann]")
	g.send("GET /open", forged...).says("3 [] []")
	g.send("GET /unrouted", forged...).says("4 [] []")
	g.send("GET /chained", forged...).says("5 [other] []")
	g.send("GET /admin", bob).says("6 [acme] [bob]")
	g.send("GET /v1/a", bob).says("7 [acme] [bob]")
	g.send("OPTIONS /unrouted", append(forged, "Origin: https://app.example", "Access-Control-Request-Method: GET")...).says("8 [] []")
	g.send("GET /v1/a", ann).isProblem(problem.LimitExceeded)

	stored := g.node.Backend.Stats().Keys
	g.send("GET /open", "Penstock_Tenant: other").isProblem(problem.Malformed)
	g.send("GET /v1/a", forged...).is(401, "WWW-Authenticate: Bearer").isProblem(problem.APIKeyMissing)
	g.send("GET /v1/a", ann+"x").isProblem(problem.APIKeyInvalid)
	g.send("GET /open", "X-Api-Key: invented").isProblem(problem.APIKeyInvalid)
	g.send("GET /open", bob, "X-Api-Key: "+key.Secret).isProblem(problem.APIKeyInvalid)
	for _, path := range []string{"/admin", "/Admin", "//admin"} {
		g.send("GET "+path, ann).is(403).isProblem(problem.APIKeyScope)
	}
	if now := g.node.Backend.Stats().Keys; now != stored {
		t.Errorf("the refusals took the store from %d keys to %d", stored, now)
	}
	g.node.Close()
	g.send("GET /open", ann).isProblem(problem.Unavailable)
}

func TestStoredAnswersStayWithTheirKey(t *testing.T) {
	g, store := newKeyRig(t, `
routes:
  - {path: /pay, api_key: required, idempotency: true}
  - {path: /mine, api_key: required, cache: {ttl: 1m, per_caller: true}}
  - {path: /ours, api_key: required, cache: {ttl: 1m, per_tenant: true}}
  - {path: /public, api_key: optional, cache: {ttl: 1m}}
`)
	first, one := keyFor(t, store, "acme", "")
	_, two := keyFor(t, store, "acme", "two")
	_, foreign := keyFor(t, store, "other", "two")
	says := func(call int) string { return fmt.Sprintf("%d [acme] [%s]", call, first.ID) }

	g.send("GET /mine", one).says(says(1))
	g.send("GET /mine", one).says(says(1))
	g.send("GET /mine", two).says("2 [acme] [two]")
	g.send("GET /mine", foreign).says("3 [other] [two]")
	g.send("GET /ours", one).says(says(4))
	g.send("GET /ours", two).says(says(4))
	g.send("GET /ours", foreign).says("5 [other] [two]")
	g.send("GET /public", one).says(says(6))
	g.send("GET /public").says("7 [] []")

	g.send("POST /pay", one, "Idempotency-Key: k").says(says(8))
	g.send("POST /pay", foreign, "Idempotency-Key: k").says("9 [other] [two]")
	next := testkit.Must(store.RotateAPIKey(t.Context(), "acme", first.ID, time.Hour))
	g.send("POST /pay", "X-Api-Key: "+next.Secret, "Idempotency-Key: k").says(says(8))

	testkit.NoError(t, store.RevokeAPIKey(t.Context(), "acme", first.ID))
	g.send("GET /mine", one).isProblem(problem.APIKeyInvalid)
	g.send("POST /pay", one, "Idempotency-Key: k").isProblem(problem.APIKeyInvalid)
}
