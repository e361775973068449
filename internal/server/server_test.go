package server_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

const (
	limitCheck  = `{"key": "logins", "limit": 10, "period_ms": 3600000}`
	policyCheck = `{"tenant": "acme"}`
)

func configWithLimit(limit int) string {
	return fmt.Sprintf(`
policies:
  api:
    limits: [{name: rate, limit: %d, period: 1h}]
    plans: {pro: {rate: 1000}}
routes:
  - {path: /orders/*, tenant: {header: X-Tenant-Id}, limit: {policy: api}}
`, limit)
}

func TestCleanStopLosesNothing(t *testing.T) {
	t.Parallel()
	s := testkit.Serve(t, "--durability", "relaxed")
	s.Signal(syscall.SIGHUP) // with no config file it must do nothing
	newRESP(t, s, nil).call("LIMIT logins 10 3600000", ":9")
	newREST(t, s, nil).call(200, "POST /v1/limits/check", limitCheck)
	newRESP(t, s, nil).call("SET k v", "+OK")
	s.Stop()

	s.Restart()
	newRESP(t, s, nil).call("LIMIT logins 10 3600000", ":7")
	newRESP(t, s, nil).call("GET k", "v")
}

// upload starts a request, and returns once its handler asks for the body.
func upload(t *testing.T, s *testkit.Server, path, body string) (send func(), status func() int) {
	t.Helper()
	conn, err := net.Dial("tcp", s.HTTP)
	testkit.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"+
		"Content-Length: %d\r\nExpect: 100-continue\r\n\r\n", path, len(body))
	in := bufio.NewReader(conn)
	status = func() int {
		res, err := http.ReadResponse(in, nil)
		testkit.NoError(t, err)
		defer res.Body.Close()
		return res.StatusCode
	}
	if got := status(); got != http.StatusContinue {
		t.Fatalf("status %d, want 100", got)
	}
	return func() { _, _ = io.WriteString(conn, body) }, status
}

func TestStopFinishesRequestsAndEndsWaits(t *testing.T) {
	t.Parallel()
	s := testkit.Serve(t, "--drain-timeout", "1h")
	resp := newRESP(t, s, nil)
	resp.call("LEASE job 3600000", ":")
	send, waiterStatus := upload(t, s, "/v1/leases/acquire", `{"key": "job", "ttl_ms": 1, "wait_ms": 3600000}`)
	send()
	respWaiter := make(chan string)
	go func(c respClient) {
		reply, _ := c.try("LEASE job 1 WAIT 3600000")
		respWaiter <- reply
	}(newRESP(t, s, nil))
	testkit.Eventually(t, "the RESP client to park", func() bool {
		info, _ := resp.try("INFO clients")
		return strings.Contains(info, "blocked_clients:1")
	})
	send, slowStatus := upload(t, s, "/v1/leases/acquire", `{"key": "slow", "ttl_ms": 3600000}`)

	s.Signal(syscall.SIGTERM)
	if status := waiterStatus(); status != http.StatusServiceUnavailable {
		t.Errorf("the REST waiter got %d, want 503", status)
	}
	if reply := <-respWaiter; !strings.HasPrefix(reply, "-UNAVAILABLE") {
		t.Errorf("the RESP waiter got %q", reply)
	}
	send()
	if status := slowStatus(); status != http.StatusOK {
		t.Errorf("the request in flight got %d, want 200", status)
	}
	if code := s.Wait(); code != 0 {
		t.Errorf("exit code %d", code)
	}
	s.Restart()
	newRESP(t, s, nil).call("LEASE slow 1", "$-1")
}

func TestStopGivesUpOnAStuckClient(t *testing.T) {
	t.Parallel()
	s := testkit.Serve(t, "--memory", "--drain-timeout", "10ms")
	upload(t, s, "/v1/limits/check", limitCheck)
	s.Stop()
	s.WaitLog("connections closed before they finished")
}

func TestStartFailuresNameTheCause(t *testing.T) {
	t.Parallel()
	running := testkit.Serve(t)
	badConfig := testkit.WriteFile(t, "bad.yaml", "polices: {}")
	for cause, args := range map[string][]string{
		running.Dir:  {"--data", running.Dir},
		"--http":     {"--memory", "--http", running.HTTP},
		"polices":    {"--memory", "--config", badConfig},
		"absent.pem": {"--memory", "--tls-cert", "absent.pem", "--tls-key", "absent.key"},
	} {
		p := testkit.Penstock(t, append([]string{"serve", "--resp", "127.0.0.1:0", "--http", "127.0.0.1:0"}, args...)...)
		if code := p.Wait(); code != 1 || !strings.Contains(p.Output(), cause) {
			t.Errorf("%v: exit code %d and %q, want 1 and %q", args, code, p.Output(), cause)
		}
	}
}

func TestReload(t *testing.T) {
	t.Parallel()
	file := testkit.WriteFile(t, "penstock.yaml", configWithLimit(10))
	s := testkit.Serve(t, "--config", file)
	rest := newREST(t, s, nil)
	remaining := func(want int) {
		t.Helper()
		if got := rest.call(200, "POST /v1/policies/api/check", policyCheck).Remaining; got != want {
			t.Fatalf("remaining = %d, want %d", got, want)
		}
	}
	logged := func(msg string, times int) {
		t.Helper()
		testkit.Eventually(t, msg, func() bool { return len(s.Logs(msg)) >= times })
	}
	replace := func(content string) { testkit.NoError(t, os.Rename(testkit.WriteFile(t, "next.yaml", content), file)) }
	remaining(9)
	rest.call(201, "PUT /v1/admin/tenants/zenith", `{"plan": "pro"}`)

	replace(configWithLimit(20))
	logged("config reloaded", 1)
	remaining(18)
	s.Signal(syscall.SIGHUP)
	logged("config reloaded", 2)
	replace(configWithLimit(-1))
	logged("config not reloaded; the previous one stays in force", 1)
	remaining(17)

	replace(configWithLimit(20))
	s.Restart()
	if plan := rest.call(200, "GET /v1/admin/tenants/zenith", "").Plan; plan != "pro" {
		t.Errorf("after reloads and a restart the plan is %q", plan)
	}
}

func TestEveryProtocolSpendsOneQuota(t *testing.T) {
	t.Parallel()
	s := testkit.Serve(t, "--memory", "--config", testkit.WriteFile(t, "penstock.yaml", configWithLimit(3)))
	rest := newREST(t, s, nil)
	gateway := func(want int) {
		t.Helper()
		req, err := http.NewRequest(http.MethodPost, s.URL+"/v1/gateway/envoy//orders/../orders/1", nil)
		testkit.NoError(t, err)
		req.Host = "shop.example"
		req.Header = http.Header{
			"X-Tenant-Id": {"acme"}, "X-Forwarded-For": {"203.0.113.7"},
			"Origin": {"https://app.example"}, "Authorization": {"Bearer of-the-end-user"},
		}
		res, err := rest.client.Do(req)
		testkit.NoError(t, err)
		res.Body.Close()
		if res.StatusCode != want {
			t.Fatalf("the gateway check got %d, want %d", res.StatusCode, want)
		}
	}
	gateway(200)
	newRESP(t, s, nil).call("POLICY.CHECK api TENANT acme", "*")
	if a := rest.call(200, "POST /v1/policies/api/check", policyCheck); !a.Allowed || a.Remaining != 0 {
		t.Errorf("the third request got %+v", a)
	}
	gateway(429)
	rest.call(201, "PUT /v1/admin/tenants/acme", `{"plan": "pro"}`)
	gateway(200)
}
