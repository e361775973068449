//go:build unix

package billing

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/clients/go/penstock"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
	"github.com/penstock-gateway/penstock/middleware"
)

// No period ends while a test runs.
const quotas = `
policies:
  api:
    limits: [{name: rate, limit: 100, period: 1h}, {name: quota, limit: 1000, period: 720h}]
`

// awaitUse waits until the limits of a subject have that use, as in "[1 3]".
func awaitUse(t *testing.T, admin *penstock.Client, s core.Subject, want string) {
	t.Helper()
	testkit.Eventually(t, fmt.Sprint(s, " to have used ", want), func() bool {
		usage, _ := admin.Usage(t.Context(), s)
		var used []int64
		for _, l := range usage.Limits {
			used = append(used, l.Used)
		}
		return fmt.Sprint(used) == want
	})
}

func TestAnOutageCountsTowardsQuotas(t *testing.T) {
	t.Parallel()
	server := testkit.Serve(t, "--memory", "--config", testkit.WriteFile(t, "server.yaml", quotas))
	relay := testkit.NewRelay(t, server.RESP)
	store, admin := testkit.Must(penstock.Dial(t.Context(), relay.Addr)), testkit.Must(penstock.Dial(t.Context(), server.RESP))
	defer store.Close()
	defer admin.Close()
	inline := []core.Limit{{Name: "own", Limit: 1000, Period: 720 * time.Hour, Per: core.PerCaller}}
	handler := http.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/503" {
			middleware.NotRun(r.Context())
		}
		w.WriteHeader(testkit.Must(strconv.Atoi(r.URL.Path[1:])))
	}))
	for _, options := range []middleware.LimitOptions{{Policy: "api"}, {Policy: "inline", Limits: inline}} {
		options.Timeout = testkit.Timeout
		handler = middleware.LimitWith(store, options)(handler)
	}
	serve := func(tenant string, statuses ...int) {
		for _, status := range statuses {
			ctx := middleware.WithIdentity(t.Context(), tenant, "ann")
			handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprint("/", status), nil))
		}
	}
	serve("acme", 200)
	serve("idle", 200, 200)
	relay.LoseReplyTo("inline")
	serve("lost", 200)
	cut(t, relay, store)
	serve("acme", 200, 401, 404, 200)
	serve("lost", 200)
	serve("idle", 503, 503, 503)
	serve("denied", 401)
	serve("failed", 404, 403)
	relay.Restore()

	awaitUse(t, admin, core.Subject{Policy: "api", Tenant: "acme"}, "[1 4]")
	awaitUse(t, admin, core.Subject{Policy: "inline", Limits: inline, Tenant: "acme", Caller: "ann"}, "[4]")
	awaitUse(t, admin, core.Subject{Policy: "inline", Limits: inline, Tenant: "lost", Caller: "ann"}, "[2]")
	awaitUse(t, admin, core.Subject{Policy: "api", Tenant: "failed"}, "[0 2]")
	awaitUse(t, admin, core.Subject{Policy: "api", Tenant: "denied"}, "[0 0]")
	cli := testkit.Need(t, "redis-cli")
	life := func(tenant string) int {
		out := testkit.Must(exec.Command(cli, "-u", "redis://"+server.RESP, "TTL", "penstock:quota:{"+tenant+"}:api:quota").Output())
		return testkit.Must(strconv.Atoi(strings.TrimSpace(string(out))))
	}
	testkit.Eventually(t, "a quota of errors to be brief", func() bool { return life("failed") <= 3600 })
	awaitUse(t, admin, core.Subject{Policy: "api", Tenant: "idle"}, "[2 2]")
	if seconds := life("idle"); seconds <= 3600 {
		t.Errorf("after refusals that cost nothing, a quota of successes lasts for %d seconds", seconds)
	}
}

func TestAProxyThatStartsInAnOutageChargesQuotasAfterwards(t *testing.T) {
	t.Parallel()
	server := testkit.Serve(t, "--memory", "--config", testkit.WriteFile(t, "server.yaml", quotas))
	service := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer service.Close()
	server.Stop()
	proxy := testkit.Penstock(t, "proxy", "--listen", "127.0.0.1:0", "--upstream", service.URL, "--server", server.RESP,
		"--config", testkit.WriteFile(t, "proxy.yaml", "routes: [{path: /*, tenant: {value: acme}, limit: {policy: api, external: true}}]"))
	front := &testkit.Server{URL: fmt.Sprint("http://", proxy.WaitLog("ready")["listen"])}
	for range 3 {
		ask(t, front, "GET /", "")
	}
	server.Restart()
	admin := testkit.Must(penstock.Dial(t.Context(), server.RESP))
	defer admin.Close()
	awaitUse(t, admin, core.Subject{Policy: "api", Tenant: "acme"}, "[0 3]")
}

func TestAGatewayCheckInAnOutageCountsTowardsQuotas(t *testing.T) {
	t.Parallel()
	relay := testkit.NewRelay(t, testkit.StartValkey(t).Addr)
	node := testkit.Serve(t, "--backend", "valkey://"+relay.Addr, "--config", testkit.WriteFile(t, "node.yaml", quotas+`
routes: [{path: /*, tenant: {value: acme}, limit: api}]`))
	admin := testkit.Must(penstock.Dial(t.Context(), node.RESP))
	defer admin.Close()
	relay.Cut()
	testkit.Eventually(t, "the node to miss Valkey", func() bool { return failsToPing(t, admin) })
	for range 3 {
		forwardAuth(t, node)
	}
	relay.Restore()
	awaitUse(t, admin, core.Subject{Policy: "api", Tenant: "acme"}, "[0 3]")
}

// Its request is reported like the others of an outage.
func TestACheckWhoseReplyComesTooLateLeavesNothingInALimit(t *testing.T) {
	t.Parallel()
	server := testkit.Serve(t, "--memory", "--config", testkit.WriteFile(t, "server.yaml", quotas))
	store, replies := dialHeld(t, server)
	admin := testkit.Must(penstock.Dial(t.Context(), server.RESP))
	defer admin.Close()
	hourly := []core.Limit{{Name: "hourly", Algorithm: core.FixedWindow, Limit: 10, Period: time.Hour}}
	for _, c := range []struct {
		subject       core.Subject
		charged, left string
	}{
		{core.Subject{Policy: "api", Tenant: "acme"}, "[2 2]", "[1 1]"},
		{core.Subject{Policy: "short", Limits: hourly, Tenant: "acme"}, "[2]", "[1]"},
	} {
		testkit.Must(store.Check(t.Context(), c.subject, core.Charge{}))
		replies.Lock()
		ctx, giveUp := context.WithCancel(t.Context())
		var waiting sync.WaitGroup
		waiting.Go(func() { _, _ = store.Check(ctx, c.subject, core.Charge{}) })
		awaitUse(t, admin, c.subject, c.charged)
		giveUp()
		waiting.Wait()
		replies.Unlock()
		awaitUse(t, admin, c.subject, c.left)
	}
}
