package valkeystore_test

import (
	"net/http"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

const gatewayFile = `
policies: {api: {limits: [{name: n, limit: 2, period: 1h}], plans: {pro: {n: 3}}}}
tenants: {pro: {plan: pro}, blocked: {blocked: true}}
routes:
  - {path: /warm, tenant: {header: X-Tenant}, limit: {policy: api, timeout: 1m}}
  - {path: /deny, tenant: {header: X-Tenant}, limit: {policy: api, on_outage: deny, timeout: 50ms}}
  - {path: /*, tenant: {header: X-Tenant}, limit: {policy: api, timeout: 50ms}}
`

func TestAGatewayCheckCountsOnWithoutValkey(t *testing.T) {
	t.Parallel()
	v := testkit.StartValkey(t)
	s := testkit.Serve(t, "--backend", private(v), "--config", testkit.WriteFile(t, "penstock.yaml", gatewayFile))
	expect := func(path, tenant string, statuses ...int) {
		t.Helper()
		for _, status := range statuses {
			r := must(http.NewRequestWithContext(t.Context(), http.MethodGet, s.URL+"/v1/gateway/envoy"+path, nil))(t)
			r.Header.Set("X-Tenant", tenant)
			answer := must(http.DefaultClient.Do(r))(t)
			answer.Body.Close()
			equal(t, "the check of "+path+" for "+tenant, answer.StatusCode, status)
		}
	}
	expect("/warm", "spent", 200, 200)
	expect("/warm", "half", 200)

	v.Kill()
	expect("/", "spent", 429)
	expect("/", "half", 200, 429)
	expect("/deny", "new", 503)

	// The node has never checked these, and knows them from its catalog.
	expect("/", "new", 200, 200, 429)
	expect("/", "pro", 200, 200, 200, 429)
	expect("/", "blocked", 403)
}
