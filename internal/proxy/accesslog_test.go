package proxy

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestAccessLog(t *testing.T) {
	t.Parallel()
	p := startProxy(t, numbered(), "--memory", "--config", testkit.WriteFile(t, "f.yaml", `
access_log: true
cors: {origins: "https://app.test"}
upstreams: {pay: `+serve(t, numbered())+`, broken: `+serve(t, func(http.ResponseWriter, *http.Request) { hangUp() })+`}
routes:
  - {path: "/reset/{token}", upstream: broken}
  - path: /pay/{link}
    upstream: pay
    tenant: {header: X-Tenant, required: true}
    caller: {header: X-Api-Key, hash: false}
    limit: {limits: [{name: n, limit: 2, period: 1h}], timeout: 30s}
    idempotency: true
  - {path: /page/*, cache: {ttl: 1h, timeout: 30s}}`))
	payer := []string{"X-Tenant: acme", "X-Api-Key: SECRET", "Cookie: a=SECRET", "Idempotency-Key: SECRET", "Traceparent: " + parent}
	for i, c := range []struct {
		request string
		headers []string
		want    string
	}{
		{"POST /pay/SECRET?a=SECRET SECRET", payer, "method=POST host=shop.example path=/pay/{link} route=/pay/{link} upstream=pay status=200 bytes=1 " +
			fmt.Sprintf("client=127.0.0.1 tenant=acme caller=%x trace_id=%s limit=allowed idempotency=stored", sha256.Sum256([]byte("SECRET")), parent[3:35])},
		{"POST /pay/SECRET?a=SECRET SECRET", payer, "limit=allowed idempotency=replayed"},
		{"GET /pay/SECRET", payer, "status=429 limit=refused"},
		{"GET /pay/SECRET", nil, "status=400 route=/pay/{link} problem=urn:penstock:problem:malformed-request"},
		{"OPTIONS /pay/SECRET", []string{fromApp, asksPost}, "status=204 route=/pay/{link} preflight=allowed"},
		{"GET /reset/SECRET", nil, "status=502 path=/reset/{token}"},
		{"GET /page/1;jsessionid=SECRET", nil, "path=/page/1 route=/page/* cache=miss"},
		{"GET /page/1;jsessionid=SECRET", nil, "cache=hit"},
		{"GET http://u:SECRET@shop.example/other?SECRET", nil, "path=/other route=<nil> status=200"},
	} {
		id := p.send(c.request, c.headers...).header.Get("X-Request-Id")
		testkit.Eventually(t, "the line", func() bool { return len(p.Logs("request")) > i })
		line := p.Logs("request")[i]
		for field := range strings.FieldsSeq(c.want + " request_id=" + id) {
			if name, want, _ := strings.Cut(field, "="); fmt.Sprint(line[name]) != want {
				t.Errorf("%s: want %s in %v", c.request, field, line)
			}
		}
	}
	if strings.Contains(p.Output(), "SECRET") {
		t.Error("the log has a secret")
	}
}
