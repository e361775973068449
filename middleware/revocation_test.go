package middleware_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/middleware"
)

func TestRevocationFailsClosed(t *testing.T) {
	store := newStore(t)
	h := middleware.Revocation(store, func(r *http.Request) (core.TokenClaims, bool) {
		return core.TokenClaims{ID: r.URL.RawQuery}, r.URL.RawQuery != ""
	})(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	if err := store.RevokeToken(t.Context(), "bad", time.Now().Add(time.Hour)); err != nil {
		t.Fatal(err)
	}
	wantStatus(t, send(h, request("GET", "/?good", "")), http.StatusOK)
	refused := send(h, request("GET", "/?bad", ""))
	wantProblem(t, refused, problem.TokenRevoked)
	wantHeader(t, refused, "WWW-Authenticate", `Bearer error="invalid_token"`)

	store.Close()
	wantProblem(t, send(h, request("GET", "/?good", "")), problem.Unavailable)
	wantStatus(t, send(h, request("GET", "/", "")), http.StatusOK)
}
