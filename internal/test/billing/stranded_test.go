//go:build unix

package billing

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/clients/go/penstock"
	"github.com/penstock-gateway/penstock/internal/base/retry"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
	"github.com/penstock-gateway/penstock/middleware"
)

func TestAStopDuringAnOutageLogsTheCallsThatBillIt(t *testing.T) {
	server := testkit.Serve(t, "--memory", "--config", testkit.WriteFile(t, "server.yaml", policies))
	relay := testkit.NewRelay(t, server.RESP)
	store := testkit.Must(penstock.Dial(t.Context(), relay.Addr))
	defer store.Close()
	handler := middleware.LimitWith(store, middleware.LimitOptions{Policy: "api", Timeout: testkit.Timeout, Logger: slog.New(slog.DiscardHandler)})(
		http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			cut(t, relay, store)
			middleware.ReportUsage(r.Context(), "tokens", 10)
		}))
	for range 3 { // the first leaves a correction, the others a sum
		handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(middleware.WithIdentity(t.Context(), "acme", ""), http.MethodGet, "/", nil))
	}

	var log bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewJSONHandler(&log, nil)))
	stopped, stop := context.WithCancel(t.Context())
	stop()
	retry.Of(store).Drain(stopped)
	for line := range bytes.Lines(log.Bytes()) {
		var call struct{ Post, Body string }
		testkit.NoError(t, json.Unmarshal(line, &call))
		ask(t, server, "POST "+call.Post, call.Body)
		ask(t, server, "POST "+call.Post, call.Body)
	}
	if csv := ask(t, server, "GET /v1/admin/meters", ""); !strings.Contains(csv, "requests,3\r") || !strings.Contains(csv, "tokens,30\r") {
		t.Errorf("the export is\n%s\nafter\n%s", csv, &log)
	}
}
