//go:build unix

package billing

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/clients/go/penstock"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
	"github.com/penstock-gateway/penstock/middleware"
)

// requestsBilled sums the requests on all the meters of a server.
func requestsBilled(t *testing.T, server *testkit.Server) (sum int64) {
	t.Helper()
	admin := testkit.Must(penstock.Dial(t.Context(), server.RESP))
	defer admin.Close()
	rows, _, _ := admin.Meters(t.Context(), core.MeterQuery{})
	for _, row := range rows {
		sum += row.Amount
	}
	return sum
}

// cut begins an outage that the client knows of, so that no check is in doubt.
func cut(t *testing.T, relay *testkit.Relay, store *penstock.Client) {
	t.Helper()
	relay.Cut()
	testkit.Eventually(t, "the client to miss the server", func() bool { return failsToPing(t, store) })
}

func failsToPing(t *testing.T, store *penstock.Client) bool {
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	return store.Ping(ctx) != nil
}

// limited returns a call that passes one request of acme through the middleware.
func limited(t *testing.T, store core.Limiter, timeout time.Duration) func() {
	handler := middleware.LimitWith(store, middleware.LimitOptions{Policy: "api", Timeout: timeout})(
		http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	return func() {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequestWithContext(middleware.WithIdentity(t.Context(), "acme", ""), http.MethodGet, "/", nil))
		expect(t, http.StatusText(w.Code), "OK")
	}
}

func TestACheckWhoseReplyIsLostIsBilledOnce(t *testing.T) {
	server := testkit.Serve(t, "--memory", "--config", testkit.WriteFile(t, "server.yaml", policies))
	relay := testkit.NewRelay(t, server.RESP)
	store := testkit.Must(penstock.Dial(t.Context(), relay.Addr))
	serve := limited(t, store, testkit.Timeout)
	serve()
	relay.LoseReply()
	serve()
	testkit.NoError(t, store.Close())
	if got := requestsBilled(t, server); got != 2 {
		t.Errorf("2 requests were billed as %d", got)
	}
}

func TestACheckThatIsHeldUpIsBilledWhenItsReplyComes(t *testing.T) {
	server := testkit.Serve(t, "--memory", "--config", testkit.WriteFile(t, "server.yaml", policies))
	relay := testkit.NewRelay(t, server.RESP)
	store := testkit.Must(penstock.Dial(t.Context(), relay.Addr, penstock.WithTimeout(testkit.Timeout)))
	defer store.Close()
	limited(t, store, testkit.Timeout)()
	relay.Stall()
	limited(t, store, 50*time.Millisecond)()
	relay.Restore()
	testkit.Eventually(t, "the report", func() bool { return requestsBilled(t, server) == 2 })
}

func TestACheckWhoseReplyFromValkeyIsLostIsBilledOnce(t *testing.T) {
	valkey := testkit.StartValkey(t)
	config := testkit.WriteFile(t, "node.yaml", policies+`
routes: [{path: /*, tenant: {value: acme}, limit: {policy: api, timeout: 1m}}]`)
	relay := testkit.NewRelay(t, valkey.Addr)
	node := testkit.Serve(t, "--backend", "valkey://"+relay.Addr, "--config", config)
	store := testkit.Must(penstock.Dial(t.Context(), node.RESP))
	var served int64
	for _, serve := range []func(){limited(t, store, testkit.Timeout), func() { forwardAuth(t, node) }} {
		serve()
		relay.LoseReplyTo("penstock:meter:")
		serve()
		served += 2
		testkit.Eventually(t, "the node to be back", func() bool { return store.Ping(t.Context()) == nil })
	}
	testkit.NoError(t, store.Close())
	node.Stop() // which waits for what it owes
	if got := requestsBilled(t, testkit.Serve(t, "--backend", "valkey://"+valkey.Addr)); got != served {
		t.Errorf("%d requests were billed as %d", served, got)
	}
}

func forwardAuth(t *testing.T, node *testkit.Server) {
	t.Helper()
	r := testkit.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, node.URL+"/v1/gateway/forward-auth", nil))
	r.Header = http.Header{"X-Forwarded-Method": {"GET"}, "X-Forwarded-Uri": {"/"}, "X-Forwarded-Host": {"shop.example"}, "X-Forwarded-For": {"203.0.113.7"}}
	answer := testkit.Must(http.DefaultClient.Do(r))
	answer.Body.Close()
	expect(t, answer.Status, "200 OK")
}
