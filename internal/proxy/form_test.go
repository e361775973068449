package proxy

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

const asForm = "Content-Type: " + urlencoded

// echoWhole answers with the body, and fails the test if one that is cut had named DELETE.
func echoWhole(t *testing.T) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil && strings.Contains(string(body), "DELETE") {
			t.Error("the upstream got the method")
		}
		_, _ = w.Write(body)
	}
}

func TestAFormsMethodGetsItsRoutesRules(t *testing.T) {
	t.Setenv("JWT_SECRET", testkit.JWTSecret)
	token := "Authorization: Bearer " + testkit.JWT(t, "1", "ann")
	for _, rest := range []string{"", ", {path: /*}", ", {path: /*, limit: {limits: [{name: all, limit: 99, period: 1h}]}}"} {
		g := newRig(t, `
jwt: {secret_env: JWT_SECRET}
routes: [{path: /posts/*, methods: DELETE, caller: {claim: sub}, limit: {limits: [{name: n, limit: 2, period: 1h, per: caller}]}}`+rest+"]", echoWhole(t))
		g.send("POST /posts/1 _method=delete", asForm).isProblem(problem.TokenMissing)
		g.send("POST /posts/1 _method=delete", "Content-Type: text/plain", "Connection: Content-Type").isProblem(problem.TokenMissing)
		g.send(`POST /posts/1 {"_method":"DELETE"}`, "Content-Type: application/json").isProblem(problem.TokenMissing)
		g.send("POST /posts/1 "+part(named("_method"), "DELETE"), "Content-Type: "+multi).isProblem(problem.TokenMissing)
		g.wantCalls(0)

		g.send("DELETE /posts/1", token).is(200)
		g.send("POST /posts/1 a=1&_method=delete", asForm, token).is(200).says("a=1&_method=delete")
		g.send("POST /posts/1 _method=delete", asForm, token).is(429)
		for _, body := range []string{"a=delete", "_method=patch", "a=" + strings.Repeat("x", 100_000) + "&_method=put"} {
			g.send("POST /posts/1 "+body, asForm).is(200).says(body)
		}
	}
}

func TestAFormsMethodEscapesNoRuleOfPost(t *testing.T) {
	t.Parallel()
	g := newRig(t, `
routes:
  - {path: /a, methods: POST, limit: {limits: [{name: n, limit: 2, period: 1h}]}}
  - {path: /a, methods: DELETE, tenant: {header: X-Tenant}, idempotency: true, limit: {limits: [{name: m, limit: 9, period: 1h}]}}
  - {path: /a, methods: PUT, tenant: {header: X-Tenant}, limit: {limits: [{name: m, limit: 9, period: 1h}]}}`, numbered())
	for range 2 {
		g.send("POST /a _method=delete", "X-Tenant: a", "Idempotency-Key: 1").says("1")
	}
	g.send("POST /a _method=delete", "X-Tenant: b").is(429)
	g.send("POST /a _method=put", "X-Tenant: b").is(429)
}

func TestAPolicyOfBothRoutesOfAFormIsChargedOnce(t *testing.T) {
	t.Parallel()
	g := newRig(t, `
policies:
  api: {limits: [{name: n, limit: 3, period: 1h}]}
  deletes: {limits: [{name: m, limit: 2, period: 1h}]}
routes:
  - {path: /a, methods: POST, limit: api, idempotency: true}
  - {path: /a, methods: DELETE, limit: [api, deletes]}`, numbered())
	for _, status := range []int{200, 200, 429} {
		g.send("POST /a _method=delete", asForm).is(status)
	}
	g.send("POST /a").is(200)
	g.send("POST /a").is(429)
}

func TestAMethodThatComesTooLateNeverArrives(t *testing.T) {
	t.Parallel()
	g := newRig(t, "routes: [{path: /a, methods: DELETE, tenant: {header: A, required: true}}, {path: /a, methods: PUT, idempotency: true}]", echoWhole(t))
	g.send("POST /a _method=PUT&_method=DELETE", asForm).isProblem(problem.Malformed)
	g.wantCalls(0)
	late := "POST /a a=" + strings.Repeat("x", 100_000) + "&_method=DELETE"
	g.send(late, asForm).is(400).isProblem(problem.Malformed)
	g.send(strings.Replace(late, "a=", "_method=PUT&a=", 1), asForm, "Idempotency-Key: 1").is(400)

	unsized := testkit.Must(http.Post("http://"+g.addr+"/a", urlencoded, io.MultiReader(strings.NewReader("_method=DELETE"))))
	if unsized.Body.Close(); unsized.StatusCode != http.StatusBadRequest {
		t.Errorf("a body without a length got %d", unsized.StatusCode)
	}
}

func TestAFormsMethodInvalidates(t *testing.T) {
	t.Parallel()
	g := newRig(t, `
routes:
  - {path: /a, methods: GET, tenant: {header: X-Tenant}, cache: {ttl: 1h, per_tenant: true, timeout: 30s}}
  - {path: /a, methods: DELETE, tenant: {header: X-Tenant, required: true}}`, numbered())
	for i, tenant := range []string{"a", "b"} {
		g.send("GET /a", "X-Tenant: "+tenant).says(fmt.Sprint(i + 1))
	}
	g.send("POST /a _method=delete", asForm, "X-Tenant: a").says("3")
	g.send("GET /a", "X-Tenant: a").says("4")
	g.send("GET /a", "X-Tenant: b").says("2")
}
