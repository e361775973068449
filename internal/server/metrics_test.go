package server_test

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/penstock-gateway/penstock/clients/go/penstock"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestMetricsCoverEveryProtocol(t *testing.T) {
	server := testkit.Serve(t, "--config", testkit.WriteFile(t, "penstock.yaml", `
policies: {api: {limits: [{name: rate, limit: 2, period: 1h}]}}
routes: [{path: /orders, tenant: {header: X-Tenant}, limit: {policy: api}}]`))
	send := func(method, path, body string) []byte {
		req, _ := http.NewRequest(method, server.URL+path, strings.NewReader(body))
		req.Header = http.Header{"Content-Type": {"application/json"}, "X-Tenant": {"acme"}}
		res, err := http.DefaultClient.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		defer res.Body.Close()
		reply, _ := io.ReadAll(res.Body)
		return reply
	}
	client, err := penstock.Dial(t.Context(), server.RESP)
	if err != nil {
		t.Fatal(err)
	}
	inline := []core.Limit{{Name: "rate", Limit: 1, Period: time.Hour}}
	for _, subject := range []core.Subject{{Policy: "api", Tenant: "acme"}, {Policy: "made-up", Limits: inline}} {
		if _, err := client.Check(t.Context(), subject, core.Charge{}); err != nil {
			t.Fatal(err)
		}
	}
	send(http.MethodPost, "/v1/policies/api/check", `{"tenant": "acme"}`)
	send(http.MethodGet, "/v1/gateway/envoy/orders", "")
	for range 2 {
		send(http.MethodPost, "/v1/limits/check", `{"key": "k", "limit": 1, "period_ms": 3600000}`)
	}

	text := send(http.MethodGet, "/metrics", "")
	for want, present := range map[string]bool{
		`penstock_checks_total{outcome="allowed"} 4`:                     true,
		`penstock_checks_total{outcome="refused"} 2`:                     true,
		`penstock_policy_checks_total{outcome="allowed",policy="api"} 2`: true,
		`penstock_request_duration_seconds_count{door="http"} 3`:         true,
		`penstock_request_duration_seconds_count{door="gateway"} 1`:      true,
		`penstock_store_healthy 1`:                                       true,
		`# TYPE go_goroutines gauge`:                                     true,
		`penstock_request_duration_seconds_count{door="resp"} 0`:         false,
		`penstock_connections{door="resp"} 0`:                            false,
		`penstock_connections{door="http"} 0`:                            false,
		`penstock_memory_bytes 0`:                                        false,
		`policy="made-up"} 1`:                                            false,
	} {
		if bytes.Contains(text, []byte(want+"\n")) != present {
			t.Errorf("%s: want present = %v", want, present)
		}
	}
	if problems, err := promlint.New(bytes.NewReader(text)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("lint: %v %v", problems, err)
	}
	client.Close()
	testkit.Eventually(t, "the RESP connections are gone", func() bool {
		return bytes.Contains(send(http.MethodGet, "/metrics", ""), []byte(`penstock_connections{door="resp"} 0`))
	})
}
