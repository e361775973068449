package routes

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func TestExplainListsEachLimit(t *testing.T) {
	table := load(t, `
policies:
  api:
    limits: [{name: rate, limit: 20, period: 1s}, {name: exports, limit: 5, period: 1h}]
    plans: {odd: {rate: unlimited, exports: 0}}
tenants: {acme: {plan: odd}}
routes:
  - path: /login
    tenant: {value: acme}
    limit: [api, {name: login, count_statuses: [401, 403], limits: [{name: failures, limit: 5, period: 10m, per: address, penalty: 15m}]}]
`)
	const want = `these 2 are charged all or none
		policy api; cost 1; in an outage: local
		rate: 20 requests per 1s, fixed_window, for each tenant
		on plan odd: unlimited
		exports: 5 requests per 1h, fixed_window, for each tenant
		on plan odd: limit 0, so the request is refused with 403
		inline, counted as login; cost 1; in an outage: local
		failures: 5 requests per 10m, fixed_window, for each address, penalty 15m
		only the statuses [401 403] count in the proxy; a gateway check refuses the route`
	got, err := table.Explain(httptest.NewRequest(http.MethodPost, "/login", nil), time.Time{})
	if err != nil || !strings.Contains(strings.Join(strings.Fields(got), " "), strings.Join(strings.Fields(want), " ")) {
		t.Errorf("%v\n%s", err, got)
	}
}
