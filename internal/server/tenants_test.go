package server_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/resptest"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestOnlyAnAdminSeesTheTenantsOfOtherNamespaces(t *testing.T) {
	for _, name := range []string{"OPS", "BILLING", "SHOP", "VIEWER"} {
		t.Setenv(name, name+"-0123456789abcdef")
	}
	server := testkit.Serve(t, "--memory", "--config", testkit.WriteFile(t, "penstock.yaml", `
access_keys:
  - {name: ops, secret_env: OPS, role: admin}
  - {name: billing, secret_env: BILLING, role: admin, namespace: shop}
  - {name: shop, secret_env: SHOP, namespace: shop}
  - {name: viewer, secret_env: VIEWER, role: read, namespace: shop}
policies:
  api: {limits: [{name: monthly, limit: 10, period: month}], plans: {gold: {monthly: 7777}}}
  prepaid: {limits: [{name: credit, algorithm: balance}]}
  metered: {meter: true}
tenants:
  acme: {plan: gold}
  globex: {plan: gold}
  initech: {plan: gold}
`))
	rest := func(key, path string) string {
		req := testkit.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+path, nil))
		req.Header.Set("Authorization", "Bearer "+key+"-0123456789abcdef")
		res := testkit.Must(http.DefaultClient.Do(req))
		defer res.Body.Close()
		return string(testkit.Must(io.ReadAll(res.Body)))
	}
	resp := func(key string, commands ...string) (reply string) {
		client := &resptest.Client{Addr: server.RESP, Timeout: testkit.Timeout}
		defer client.Close()
		for _, command := range append([]string{"AUTH " + key + "-0123456789abcdef"}, commands...) {
			reply = testkit.Must(client.Do(strings.Fields(command)...))
		}
		return reply
	}
	resp("SHOP", "POLICY.CHECK api TENANT acme", "POLICY.CHECK api TENANT initech")
	resp("OPS", "POLICY.CHECK api TENANT globex")

	for _, key := range []string{"OPS", "SHOP", "VIEWER"} {
		for tenant, own := range map[string]bool{"acme": true, "globex": false} {
			usage := "POLICY.USAGE api TENANT " + tenant
			shown := map[string]bool{
				"the list":  strings.Contains(rest(key, "/v1/admin/tenants"), tenant),
				"its entry": strings.Contains(rest(key, "/v1/admin/tenants/"+tenant), "gold"),
			}
			if key != "SHOP" {
				shown["its usage"] = strings.Contains(rest(key, "/v1/policies/api/usage?tenant="+tenant), "7777")
				shown["RESP"] = strings.Contains(resp(key, usage), "gold")
				shown["a transaction"] = strings.Contains(resp(key, "MULTI", usage, "EXEC"), "gold")
			}
			for where, got := range shown {
				if got != (own || key == "OPS") {
					t.Errorf("%s sees %s in %s: %v", key, tenant, where, got)
				}
			}
		}
	}

	// A tenant that has only paid, or only been billed, belongs to the namespace too.
	resp("SHOP", "POLICY.ADJUST metered TENANT billed COST 4321 METERONLY")
	if usage := resp("VIEWER", "POLICY.USAGE metered TENANT billed WITHMETER"); !strings.Contains(usage, ":4321") {
		t.Errorf("the meter is %s", usage)
	}
	resp("BILLING", "POLICY.CREDIT prepaid paid credit 500 invoice")
	if usage := rest("VIEWER", "/v1/policies/prepaid/usage?tenant=paid"); !strings.Contains(usage, `"balance":500`) {
		t.Errorf("the balance is %s", usage)
	}

	if page := rest("VIEWER", "/v1/admin/tenants?page_size=1"); !strings.Contains(page, `"next":"acme"`) {
		t.Errorf("the first page is %s", page)
	}
	if page := rest("VIEWER", "/v1/admin/tenants?after=acme"); !strings.Contains(page, "initech") || strings.Contains(page, "next") {
		t.Errorf("the last page is %s", page)
	}
}
