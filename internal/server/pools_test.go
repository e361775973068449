package server_test

import (
	"crypto/rand"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// One tenant floods a server through a proxy. Both must say so, first as a
// warning and then as refusals, and both must stay in the load balancer.
func TestRunningOutOfRoomShowsEverywhere(t *testing.T) {
	t.Parallel()
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 30_000)) }))
	defer upstream.Close()
	server := testkit.Serve(t, "--memory", "--max-memory", "4MiB")
	proxy := testkit.Penstock(t, "proxy", "--listen", "127.0.0.1:0", "--metrics", "127.0.0.1:0", "--upstream", upstream.URL, "--server", server.RESP,
		"--config", testkit.WriteFile(t, "penstock.yaml", "routes: [{path: /*, tenant: {header: X-Tenant}, idempotency: true}]")).WaitLog("ready")
	monitor := "http://" + proxy["metrics"].(string)

	send := func(method, url, tenant string) (int, string) {
		req := testkit.Must(http.NewRequest(method, url, nil))
		req.Header = http.Header{"X-Tenant": {tenant}, "Idempotency-Key": {rand.Text()}}
		res := testkit.Must(http.DefaultClient.Do(req))
		defer res.Body.Close()
		return res.StatusCode, string(testkit.Must(io.ReadAll(res.Body)))
	}
	pay := func(tenant string) bool {
		status, _ := send(http.MethodPost, "http://"+proxy["listen"].(string), tenant)
		return status == http.StatusOK
	}
	shows := func(url string, patterns ...string) {
		t.Helper()
		status, body := send(http.MethodGet, url, "")
		for _, pattern := range patterns {
			if status != http.StatusOK || !regexp.MustCompile(pattern).MatchString(body) {
				t.Errorf("%s lacks %s: %d %s", url, pattern, status, body)
			}
		}
	}

	shows(server.URL+"/readyz", `^\{"status":"ok"\}`)
	shows(monitor+"/readyz", `^\{"status":"ok"\}`)
	warned := false
	for i := 0; pay("noisy"); i++ {
		_, ready := send(http.MethodGet, server.URL+"/readyz", "")
		if warned = warned || strings.Contains(ready, `"records":"low"`); i > 200 {
			t.Fatal("the store takes more than it has room for")
		}
	}
	if !warned || !pay("quiet") {
		t.Errorf("warned before the first refusal: %v; if so, another tenant is refused too", warned)
	}

	shows(server.URL+"/readyz", `"status":"degraded"`, `"records":"refusing"`)
	shows(monitor+"/readyz", `"status":"degraded"`, `"server":"refusing"`)
	shows(server.URL+"/v1/stats", `"name":"records","refused_full":0,"refused_over_share":[1-9]`)
	shows(server.URL+"/metrics", `pool_refusals_total\{elastic="false",pool="records",reason="over_share"\} [1-9]`,
		`pool_used_bytes\{elastic="false",pool="records"\} [1-9]`, `pool_bound_bytes\{elastic="false",pool="counters"\} [1-9]`,
		`pool_bound_bytes\{elastic="true",pool="cache"\}`)
	shows(monitor+"/metrics", `pool_bound_bytes\{elastic="false",pool="spill"\} [1-9]`, `pool_bound_bytes\{elastic="true",pool="bodies"\} [1-9]`)
	if line := server.WaitLog("over its share"); !slices.Equal([]any{line["pool"], line["who"]}, []any{"records", "noisy"}) {
		t.Errorf("the log says %v", line)
	}
}
