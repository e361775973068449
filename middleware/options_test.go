package middleware_test

import (
	"context"
	"errors"
	"math"
	"net/http"
	"net/netip"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/middleware"
)

func TestWrongOptionFailsAtConstruction(t *testing.T) {
	store := newStore(t)
	idempotency := func(o idemOptions) func() { return func() { middleware.IdempotencyWith(store, o) } }
	limit := func(o limitOptions) func() { return func() { middleware.LimitWith(store, o) } }
	reserve := func(o middleware.ReserveOptions) func() {
		o.Critical = func(*http.Request) bool { return false }
		return func() { middleware.Reserve(store, o) }
	}
	for _, c := range []struct {
		field     string
		construct func()
	}{
		{"store", func() { middleware.Idempotency(nil) }},
		{"retention", idempotency(idemOptions{Retention: 100 * 24 * time.Hour})},
		{"lock", idempotency(idemOptions{Lock: 30})},
		{"lock", idempotency(idemOptions{Lock: time.Hour, Retention: time.Minute})},
		{"wait", idempotency(idemOptions{Wait: -time.Second})},
		{"on_unknown", idempotency(idemOptions{OnUnknown: "run"})},
		{"methods", idempotency(idemOptions{Methods: []string{"post"}})},
		{"key", idempotency(idemOptions{Key: middleware.KeyFromJSON("id")})},
		{"key", idempotency(idemOptions{Key: middleware.KeyFromJSON("/a~2")})},
		{"key", idempotency(idemOptions{Key: middleware.KeyFromHeader("X Id")})},
		{"key", idempotency(idemOptions{Key: middleware.KeyFromFunc(nil)})},
		{"max_response_size", idempotency(idemOptions{MaxResponseSize: 5 << 20})},
		{"policy", limit(limitOptions{Limits: hourly(1)})},
		{"limits[0].limit", limit(limitOptions{Policy: "api", Limits: hourly(0)})},
		{"fallback[0].limit", limit(limitOptions{Policy: "api", OnOutage: middleware.Local, Fallback: hourly(0)})},
		{"fallback", limit(limitOptions{Policy: "api", OnOutage: middleware.Deny, Fallback: hourly(1)})},
		{"on_outage", limit(limitOptions{Policy: "api", OnOutage: "open"})},
		{"usage_headers", limit(limitOptions{Policy: "api", UsageHeaders: map[string]string{"tokens": ""}})},
		{"trusted_proxies", limit(limitOptions{Policy: "api", TrustedProxies: []netip.Prefix{{}}})},
		{"critical", func() { middleware.Reserve(store, middleware.ReserveOptions{Capacity: 10}) }},
		{"capacity", reserve(middleware.ReserveOptions{Capacity: 1})},
		{"share", reserve(middleware.ReserveOptions{Capacity: 10, Share: math.NaN()})},
		{"capacity", func() { middleware.Shed(0) }},
		{"name", func() { middleware.FromHeader("") }},
	} {
		t.Run(c.field, func(t *testing.T) {
			defer func() {
				err, _ := recover().(error)
				if fault, ok := errors.AsType[*core.InvalidError](err); !ok || fault.Field != c.field {
					t.Errorf("got %v", err)
				}
			}()
			c.construct()
		})
	}
}

func TestIdentitySources(t *testing.T) {
	type userKey struct{}
	r := request("GET", "/", "", "X-Tenant", "victim", "X-Tenant", "acme")
	r = r.WithContext(context.WithValue(r.Context(), userKey{}, 42))
	for want, source := range map[string]middleware.Source{
		"victim, acme": middleware.FromHeader("x-tenant"),
		"42":           middleware.FromContext(userKey{}),
		"":             middleware.FromContext("absent"),
		"192.0.2.1":    middleware.FromAddress(),
	} {
		if got := source(r); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
