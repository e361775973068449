package main

import (
	"net/http"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/middleware"
)

func (s *shop) routes() http.Handler {
	cached := middleware.CacheWith(s.store, middleware.CacheOptions{
		TTL:                  30 * time.Second,
		StaleWhileRevalidate: 5 * time.Minute,
		Timeout:              5 * time.Second,
		Tags:                 []string{catalogTag},
	})
	once := middleware.IdempotencyWith(s.store, middleware.IdempotencyOptions{
		Required: true,
		Wait:     5 * time.Second,
	})
	// These limits are inline so that the shop runs against any server. With
	// policies in the server's config, middleware.Limit(store, "shop") is enough.
	rate := s.limit("shop", core.Limit{Name: "rate", Algorithm: core.TokenBucket, Limit: 1000, Period: time.Second, Burst: 2000})
	quota := s.limit("quotes", core.Limit{Name: "daily", Algorithm: core.TokenBucket, Limit: 100, Period: 24 * time.Hour})

	r := chi.NewRouter()
	r.With(cached).Get("/catalog", s.listCatalog)
	r.Group(func(r chi.Router) {
		r.Use(authenticate, rate)
		r.Put("/catalog/{sku}", s.setPrice)
		r.With(once).Post("/orders", s.createOrder)
		r.Get("/orders", s.listOrders)
		r.Get("/orders/{id}", s.getOrder)
		r.With(quota).Get("/quote", s.quote)
	})
	return r
}

func (s *shop) limit(policy string, limits ...core.Limit) func(http.Handler) http.Handler {
	return middleware.LimitWith(s.store, middleware.LimitOptions{Policy: policy, Limits: limits, Timeout: 2 * time.Second})
}

// authenticate believes any token of the form tenant.user. A real service
// verifies the token here, since the identity decides who shares allowances
// and replays.
func authenticate(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token, bearer := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
		tenant, user, _ := strings.Cut(token, ".")
		if !bearer || tenant == "" || user == "" {
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "send Authorization: Bearer <tenant>.<user>", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r.WithContext(middleware.WithIdentity(r.Context(), tenant, user)))
	})
}
