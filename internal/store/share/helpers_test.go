package share_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/internal/base/stats"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/store/valkeystore"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
	"github.com/penstock-gateway/penstock/middleware"
)

const mib = 1 << 20

var quiet = slog.New(slog.DiscardHandler)

// A store is one node, of either back end.
type store struct {
	*engine.Engine
	node *node.Node
}

func open(t *testing.T, cfg node.Config) store {
	t.Helper()
	cfg.Logger = quiet
	n, err := node.Open(cfg)
	testkit.NoError(t, err)
	t.Cleanup(func() { testkit.NoError(t, n.Close()) })
	e, err := engine.Open("", node.Use(n))
	testkit.NoError(t, err)
	return store{e, n}
}

// startValkey returns a server with so much maxmemory, and the configuration of a node on it.
func startValkey(t *testing.T, memory int64) (*testkit.Valkey, node.Config) {
	t.Helper()
	v := testkit.StartValkey(t, "--maxmemory", strconv.FormatInt(memory, 10))
	return v, node.Config{Connect: valkeystore.At(v.URL + "?timeout=30s")}
}

// onBoth runs a test on each back end. Valkey gets more memory, since it takes some itself.
func onBoth(t *testing.T, memory int64, test func(t *testing.T, s store)) {
	t.Parallel()
	t.Run("embedded", func(t *testing.T) { test(t, open(t, node.Config{MaxMemory: memory})) })
	t.Run("valkey", func(t *testing.T) {
		_, cfg := startValkey(t, memory+6*mib)
		test(t, open(t, cfg))
	})
}

func (s store) pool(name string) stats.Pool {
	for _, p := range s.node.Backend.Stats().Pools {
		if p.Name == name {
			return p
		}
	}
	panic("no pool " + name)
}

var byTenant = middleware.By(middleware.FromHeader("Tenant"), nil)

func (s store) idempotent(handler http.HandlerFunc) http.Handler {
	return middleware.IdempotencyWith(s, middleware.IdempotencyOptions{Identify: byTenant, Logger: quiet})(handler)
}

// post sends a request with headers that are given as names and values in turn.
func post(h http.Handler, path string, headers ...string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(http.MethodPost, path, strings.NewReader("")), httptest.NewRecorder()
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	h.ServeHTTP(w, r)
	return w
}

// wantPaid makes some payments twice, and wants each to be answered and then replayed.
func wantPaid(t *testing.T, h http.Handler, headers ...string) {
	t.Helper()
	for i := range 20 {
		headers := append([]string{"Idempotency-Key", "payment-" + strconv.Itoa(i)}, headers...)
		first, again := post(h, "/pay", headers...), post(h, "/pay", headers...)
		if first.Code != http.StatusOK || again.Code != http.StatusOK || again.Header().Get("Idempotent-Replayed") == "" {
			t.Fatalf("payment %d got %d %s, and its retry %d %v", i, first.Code, first.Body, again.Code, again.Header())
		}
	}
}
