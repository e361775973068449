package middleware_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/middleware"
)

func ExampleCache() {
	store, err := engine.Open("")
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()

	catalog := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Println("building the catalog")
		middleware.CacheTag(r.Context(), "products")
		fmt.Fprint(w, "valves, gauges")
	})
	mux := http.NewServeMux()
	mux.Handle("GET /catalog", middleware.Cache(store, 30*time.Second)(catalog))

	get := func() {
		w := httptest.NewRecorder()
		mux.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/catalog", nil))
		fmt.Println(w.Body)
	}
	get()
	get()
	if err := middleware.InvalidateTags(context.Background(), store, "products"); err != nil {
		log.Fatal(err)
	}
	get()
	// Output:
	// building the catalog
	// valves, gauges
	// valves, gauges
	// building the catalog
	// valves, gauges
}

func ExampleCacheWith() {
	store, err := engine.Open("")
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()

	dashboard := middleware.CacheWith(store, middleware.CacheOptions{
		TTL:          time.Minute,
		StaleIfError: time.Hour,
		PerCaller:    true,
	})(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, caller := middleware.Identity(r.Context())
		fmt.Println("building the dashboard of", caller)
	}))

	for _, caller := range []string{"ann", "bob", "ann"} {
		ctx := middleware.WithIdentity(context.Background(), "acme", caller)
		dashboard.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "/dashboard", nil))
	}
	// Output:
	// building the dashboard of ann
	// building the dashboard of bob
}

func ExampleValues_GetOrCreate() {
	store, err := engine.Open("")
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()

	rates := middleware.NewValues[float64](store, middleware.ValueOptions{TTL: time.Minute})
	for range 2 {
		rate, err := rates.GetOrCreate(context.Background(), "rate:EUR", func(context.Context) (float64, error) {
			fmt.Println("asking the bank")
			return 1.25, nil
		})
		fmt.Println(rate, err)
	}
	// Output:
	// asking the bank
	// 1.25 <nil>
	// 1.25 <nil>
}
