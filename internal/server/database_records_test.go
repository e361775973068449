package server_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/clients/go/penstock"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestNobodySettlesWhatADatabaseKnows(t *testing.T) {
	ctx, server := t.Context(), testkit.Serve(t, "--memory")
	store := testkit.Must(penstock.Dial(ctx, server.RESP, penstock.WithTimeout(testkit.Timeout)))
	defer store.Close()
	expect := func(method, path, body string, status int, want string) {
		t.Helper()
		req := testkit.Must(http.NewRequestWithContext(ctx, method, server.URL+path, strings.NewReader(body)))
		req.Header.Set("Content-Type", "application/json")
		res := testkit.Must(http.DefaultClient.Do(req))
		defer res.Body.Close()
		if got := string(testkit.Must(io.ReadAll(res.Body))); res.StatusCode != status || !strings.Contains(got, want) {
			t.Errorf("%s %s got %d %s, want %d with %s", path, body, res.StatusCode, got, status, want)
		}
	}

	const key = "penstock:idem:::k"
	claim := testkit.Must(store.Begin(ctx, key, core.Request{Fingerprint: "f", Lock: time.Millisecond, Database: "payments"}))
	testkit.Eventually(t, "the lock to lapse", func() bool { return testkit.Must(store.Inspect(ctx, key)).State == core.Unknown })
	expect("GET", "/metrics", "", 200, "penstock_idempotency_unknown_outcomes 0")
	expect("GET", "/v1/idempotency/records?state=unknown", "", 200, `"records":[]`)
	expect("GET", "/v1/idempotency/records", "", 200, `"database":"payments"`)

	attempt := `{"key":"` + key + `","attempt_id":"` + claim.Token.String() + `",`
	expect("POST", "/v1/idempotency/settle", attempt+`"response":{"status":201}}`, 422, "needs no settling")
	testkit.NoError(t, store.Complete(ctx, key, claim.Token, []byte("paid")))
	expect("POST", "/v1/idempotency/settle", attempt+`"completed":true}`, 422, "would go on replaying")
}
