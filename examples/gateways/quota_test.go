package gateways_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"github.com/penstock-gateway/penstock/clients/go/penstock"
	"github.com/penstock-gateway/penstock/internal/test/envoytest"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
	"github.com/penstock-gateway/penstock/middleware"
)

const (
	freeQuota, proQuota = 200, 400
	appKey, adminKey    = "the-key-of-the-service", "the-key-of-the-operator"
)

// The window is not the calendar's, so that it cannot end during the test.
const quotaConfig = `
policies:
  api:
    limits: [{name: quota, limit: %d, period: 30d}]
    plans: {pro: {quota: %d}}
routes:
  - path: /health
  - {path: /*, tenant: {claim: org}, limit: {policy: api, on_outage: deny, timeout: 1m}}
jwt: {secret_env: JWT_SECRET}
access_keys:
  - {name: gateway, secret_env: GATEWAY_KEY, role: gateway}
  - {name: service, secret_env: APP_KEY}
  - {name: operator, secret_env: ADMIN_KEY, role: admin}
`

// A route sends one request of the tenant, and reports whether it was allowed.
type route func() (bool, error)

func TestOneQuotaThroughEveryProtocol(t *testing.T) {
	for name, secret := range map[string]string{"GATEWAY_KEY": gatewayKey, "JWT_SECRET": jwtSecret, "APP_KEY": appKey, "ADMIN_KEY": adminKey} {
		t.Setenv(name, secret)
	}
	config := testkit.WriteFile(t, "penstock.yaml", fmt.Sprintf(quotaConfig, freeQuota, proQuota))
	server := testkit.Serve(t, "--config", config, "--grpc", "127.0.0.1:0")
	routes := map[string]route{
		"nginx":      httpRoute(nginx.start(t, server.HTTP, startService(t))),
		"gRPC":       grpcRoute(t, server),
		"REST":       restRoute(server),
		"middleware": middlewareRoute(t, server),
	}

	spendExactly(t, routes, freeQuota)
	status, _, err := send(http.MethodPut, server.URL+"/v1/admin/tenants/acme", `{"plan":"pro"}`, "Authorization: Bearer "+adminKey)
	if err != nil || status/100 != 2 {
		t.Fatalf("raising the plan: status %d, error %v", status, err)
	}
	spendExactly(t, routes, proQuota-freeQuota)
}

// spendExactly wants the very next request at each route to pass, the rest of
// left to go to the routes as they race, and then each route to refuse.
func spendExactly(t *testing.T, routes map[string]route, left int) {
	t.Helper()
	each := func(want bool) {
		for name, knock := range routes {
			if allowed, err := knock(); allowed != want || err != nil {
				t.Fatalf("%s: allowed = %t, want %t; error %v", name, allowed, want, err)
			}
		}
	}
	each(true)

	// In each round every route has requests in flight, so that the fastest cannot
	// spend it all. The last allowance goes in the middle of a round.
	const perRoute = 6
	var passed atomic.Int64
	for range left/(perRoute*len(routes)) + 2 {
		var wg sync.WaitGroup
		for name, knock := range routes {
			for range perRoute {
				wg.Go(func() {
					if allowed, err := knock(); err != nil {
						t.Errorf("%s: %v", name, err)
					} else if allowed {
						passed.Add(1)
					}
				})
			}
		}
		wg.Wait()
	}
	if got := int(passed.Load()) + len(routes); got != left {
		t.Errorf("%d requests were allowed, want %d", got, left)
	}
	each(false)
}

func httpRoute(url string) route {
	token := bearer(`{"org":"acme"}`)
	return func() (bool, error) {
		status, body, err := send(http.MethodGet, url+"/orders", "", token, "X-Tenant-Id: acme")
		if err == nil && status != http.StatusOK && status != http.StatusTooManyRequests {
			err = fmt.Errorf("status %d: %s", status, body)
		}
		return status == http.StatusOK, err
	}
}

func grpcRoute(t *testing.T, server *testkit.Server) route {
	conn := envoytest.Dial(t, server.GRPC, nil)
	return func() (bool, error) {
		response, err := envoytest.Call(t.Context(), conn, gatewayKey, envoytest.Request("penstock", "policy=api tenant=acme"))
		return response.GetOverallCode() == rls.RateLimitResponse_OK, err
	}
}

func restRoute(server *testkit.Server) route {
	return func() (bool, error) {
		status, body, err := send(http.MethodPost, server.URL+"/v1/policies/api/check", `{"tenant":"acme"}`, "Authorization: Bearer "+appKey)
		if err != nil || status != http.StatusOK {
			return false, fmt.Errorf("status %d: %s: %w", status, body, err)
		}
		var decision struct{ Allowed bool }
		err = json.Unmarshal(body, &decision)
		return decision.Allowed, err
	}
}

func middlewareRoute(t *testing.T, server *testkit.Server) route {
	store := testkit.Must(penstock.Dial(t.Context(), server.RESP, penstock.WithAccessKey(appKey), penstock.WithTimeout(time.Minute)))
	t.Cleanup(func() { store.Close() })
	limit := middleware.LimitWith(store, middleware.LimitOptions{
		Policy: "api", OnOutage: middleware.Deny, Timeout: time.Minute,
		Identify: func(r *http.Request) (tenant, caller string) { return r.Header.Get("X-Tenant-Id"), "" },
	})
	service := httptest.NewServer(limit(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
	t.Cleanup(service.Close)
	return httpRoute(service.URL)
}

func send(method, url, body string, headers ...string) (status int, reply []byte, err error) {
	request := testkit.Must(http.NewRequest(method, url, strings.NewReader(body)))
	request.Header.Set("Content-Type", "application/json")
	for _, line := range headers {
		name, value, _ := strings.Cut(line, ": ")
		request.Header.Set(name, value)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	reply, err = io.ReadAll(response.Body)
	return response.StatusCode, reply, err
}
