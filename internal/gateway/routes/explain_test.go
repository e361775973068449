package routes

import (
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestExplain(t *testing.T) {
	table := load(t, `policies:
  api:
    limits:
      - {name: rate, algorithm: token_bucket, limit: 20, period: 1s, burst: 40}
      - {name: llm, limit: 9, period: month, unit: tokens, per: caller}
    plans: {pro: {rate: 200}}
tenants:
  acme:
    plan: pro
    overrides:
      - {policy: api, name: rate, limit: 1, expires: 2029-01-01}
      - {policy: api, name: rate, burst: 500, period: 2s, expires: 2031-01-01}
routes:
  - path: /orders/*
    methods: POST
    tenant: {header: X-Tenant}
    limit: {policy: api, units: {tokens: {header: X-Tokens, json: [/in, /out]}}}
    idempotency: {required: true, resolve: /resolve}
  - path: /menu
    caller: {header: X-User, required: true}
    limit: {name: menu, limits: [{name: busy, algorithm: concurrency, limit: 3}], on_outage: deny}
    cache: {ttl: 90s, stale_if_error: 1h, query: {ignore: utm_*, sort: true}, ignore_cookies: [_ga*, _gid], vary: X-Shape}
`)
	for request, want := range map[string]string{
		"POST /x/../orders/1": `
Request      POST "/orders/1"
Route        POST /orders/* (line 14)
Tenant       "acme", from the header X-Tenant
Caller       none
Limits       policy api; cost 1; in an outage: local
             rate: 20 requests per 1s, token_bucket, burst 40, for each tenant
               on plan pro: limit 200
               overridden until 2031-01-01T00:00:00Z: burst 500, period 2s
             llm: 9 tokens per calendar month in UTC, for each caller
             the upstream's X-Tokens header corrects the tokens
             the upstream's JSON or events correct the tokens, by /in + /out (proxy only)
Idempotency  key required, retention 1d, on_unknown hold (proxy only)
             the upstream's /resolve is asked about an unknown outcome, and is closed to clients
`,
		"GET /menu?b=2&utm_x=1&a=1": `
Request  GET "/menu"
Route    any method, /menu (line 19)
Refused  with 400, before any limit. The header X-User, which names the caller, is missing.
Tenant   none
Caller   none found in the header X-User
Limits   inline, counted as menu; cost 1; in an outage: deny
         busy: 3 requests at once, for each address
Cache    as the response says, or else ttl 1m30s, stale_if_error 1h (proxy only)
         the key leaves out the parameters utm_*
         the key leaves out the cookies _ga*, _gid
         the key has the headers X-Shape, X-Tenant
         stored and fetched as "/menu?a=1&b=2", with its parameters sorted
`,
		"GET /orders": `
Request  GET "/orders"
Route    none, so the request passes untouched
         POST /orders/* (line 14) differs only in method, host or case
`,
	} {
		method, target, _ := strings.Cut(request, " ")
		r := httptest.NewRequest(method, target, nil)
		r.Header.Set("X-Tenant", "acme")
		got, err := table.Explain(r, time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))
		if diff := testkit.Diff(want[1:], got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", request, err, diff)
		}
	}
}
